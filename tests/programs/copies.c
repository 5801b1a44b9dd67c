// Uses the copies of libraries that are named after the first argument, as Python does with those
// that wheels bring. Copy number n, counted from 1, is used n times. With "reload", each is then
// closed, opened and used again.
#include <dlfcn.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "work.h"

#define CALL(name, ...) ((long (*)(long, ...))dlsym(library, name))((long)__VA_ARGS__)

static void *library;
static char data[1000];
static int fd;

static APART void in_region(__attribute__((unused)) void *argument)
{
    CALL("GOMP_critical_start", 0);
    sleep_ms(20);
    CALL("GOMP_critical_end", 0);
    CALL("GOMP_barrier", 0);
}

static APART void write_by_aio(void)
{
    long context = 0;
    struct iocb block = {.aio_lio_opcode = IOCB_CMD_PWRITE,
                         .aio_fildes = fd,
                         .aio_buf = (long)data,
                         .aio_nbytes = sizeof data},
                *blocks = &block;
    struct io_event event;
    CALL("io_setup", 1, &context);
    CALL("io_submit", context, 1L, &blocks);
    CALL("io_getevents", context, 1L, 1L, &event, NULL);
}

static APART void write_by_uring(void)
{
    struct io_uring ring;
    if ((int)CALL("io_uring_queue_init", 2, &ring, 0) < 0)
        exit(77);
    io_uring_prep_write(_io_uring_get_sqe(&ring), fd, data, sizeof data, 0);
    CALL("io_uring_submit_and_wait", &ring, 1);
    CALL("io_uring_queue_exit", &ring);
}

static APART void use(const char *path, int number)
{
    for (int i = 0; i < number; i++) {
        if (strstr(path, "omp-"))
            CALL("GOMP_parallel", in_region, NULL, 1 + number, 0);
        else if (strstr(path, "libnuma"))
            CALL("numa_free", CALL("numa_alloc", 8192), 8192L);
        else if (strstr(path, "libaio"))
            write_by_aio();
        else if (strstr(path, "liburing"))
            write_by_uring();
        else if (strstr(path, "malloc"))
            CALL("free", CALL("malloc", 12345));
        else
            CALL("PMPI_Barrier", 0);
    }
}

int main(int count, char **words)
{
    fd = open("written", O_WRONLY | O_CREAT, 0644);
    void *libraries[count];
    for (int round = 0; round <= !strcmp(words[1], "reload"); round++) {
        for (int i = 2; i < count; i++) {
            if (round)
                dlclose(libraries[i]);
            if (round && dlopen(words[i], RTLD_NOW | RTLD_NOLOAD))
                return 2;
            if (!(library = libraries[i] = dlopen(words[i], RTLD_NOW)))
                return 1;
        }
        for (int i = 2; i < count; i++) {
            library = libraries[i];
            use(words[i], i - 1);
        }
    }
    return 0;
}

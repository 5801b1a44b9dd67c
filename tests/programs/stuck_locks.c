// Hangs, until its input ends, with a lock that dlopen needs: the loader's, or with "malloc" the
// allocator's. With "kernel" a thread sleeps where no signal reaches it.
#define _GNU_SOURCE
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))

static void hang(void)
{
    char byte;
    if (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 0)
        _exit(1);
}

static int hang_in_loader(UNUSED struct dl_phdr_info *info, UNUSED size_t size, UNUSED void *data)
{
    hang();
    return 1;
}

// malloc_stats prints while it holds the arena's lock.
static ssize_t hang_in_write(UNUSED void *cookie, UNUSED const char *data, size_t size)
{
    static int calls;
    if (!calls++)
        hang();
    return (ssize_t)size;
}

static void *hold(void *mode)
{
    if (strcmp(mode, "malloc") == 0) {
        stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = hang_in_write});
        setbuf(stderr, NULL);
        malloc_stats();
    } else if (strcmp(mode, "loader") == 0) {
        dl_iterate_phdr(hang_in_loader, NULL);
    } else if (!vfork()) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        hang();            // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    return NULL;
}

int main(UNUSED int count, char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, hold, arguments[1]);
    pthread_join(thread, NULL);
    free(malloc(1 << 16));
    puts("done");
}

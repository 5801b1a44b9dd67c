// Is slow for the cause that its first argument names. With a second, it does the same work well.
#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kymo/user.h"
#include "work.h"

#define MEGABYTE (1 << 20)
#define MOST_THREADS 8

static bool is_healthy;
static char data[MEGABYTE];

static void run_threads(int count, void *(*body)(void *))
{
    pthread_t threads[MOST_THREADS];
    static long numbers[MOST_THREADS] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, body, &numbers[i]);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

APART static void compute(long ms)
{
    BURN_MS(ms);
}

APART static void update_table(void)
{
    static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&table_lock); // taken
    compute(is_healthy ? 0 : 5);
    pthread_mutex_unlock(&table_lock);
    compute(is_healthy ? 6 : 1);
}

static void *update_often(void *unused)
{
    for (int i = 0; i < 40; i++)
        update_table();
    return unused;
}

static void contended_lock(void)
{
    run_threads(2, update_often);
}

static int make_file(void)
{
    int fd = open("data", O_RDWR | O_CREAT | O_TRUNC, 0644);
    if (write(fd, data, sizeof data) != sizeof data || lseek(fd, 0, SEEK_SET) != 0)
        abort();
    return fd;
}

APART static void load_settings(void)
{
    int fd = open("data", O_RDONLY);
    if (read(fd, data, sizeof data) != sizeof data || close(fd) != 0)
        abort();
    BURN_MS(5);
}

static void file_reread(void)
{
    make_file();
    for (int i = 0; i < 60; i++) {
        if (!i || !is_healthy)
            load_settings();
        compute(1);
    }
}

static void scratch_file(void)
{
    int fd = make_file();
    for (int i = 0; i < 60; i++) {
        if (pwrite(fd, data, sizeof data, 0) != sizeof data)
            abort();
        load_settings();
    }
}

APART static void tiny_writes(void)
{
    size_t piece = is_healthy ? sizeof data / 8 : 4;
    int fd = make_file();
    for (size_t at = 0; at < sizeof data; at += piece)
        if (write(fd, data, piece) < 0)
            abort();
    compute(50);
}

APART static void tiny_reads(void)
{
    for (int fd = make_file(); read(fd, data, is_healthy ? sizeof data / 8 : 2) > 0;)
        ;
    compute(50);
}

APART static void metadata_storm(void)
{
    char path[64];
    mkdir("shelf", 0755);
    for (int i = 0; i < (is_healthy ? 100 : 200000); i++) {
        snprintf(path, sizeof path, "shelf/%d", i % 500);
        stat(path, &(struct stat){0});
    }
    compute(50);
}

static sem_t ready;

APART static void *decode_items(void *unused)
{
    for (int i = 0; i < 40; i++) {
        BURN_MS(is_healthy ? 1 : 8);
        sem_post(&ready);
    }
    return unused;
}

// Does reliably what work between the kernel's ticks does by chance.
static void block_signals_behind_libc(void)
{
    long all = -1, result = SYS_rt_sigprocmask;
    register long size __asm__("r10") = sizeof all;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(SIG_BLOCK), "S"(&all), "d"(0), "r"(size)
                     : "rcx", "r11", "memory");
}

APART static void starved_consumer(void)
{
    pthread_t worker;
    sem_init(&ready, 0, 0);
    pthread_create(&worker, NULL, decode_items, NULL);
    if (getenv("DODGE_SAMPLES"))
        block_signals_behind_libc();
    for (int i = 0; i < 40; i++) {
        sem_wait(&ready);
        compute(is_healthy ? 8 : 3);
    }
    pthread_join(worker, NULL);
}

APART static void *do_share(void *number)
{
    compute(is_healthy ? 250 : *(long *)number ? 50 : 400);
    return NULL;
}

static void thread_imbalance(void)
{
    run_threads(2, do_share);
}

APART static void region_imbalance(void)
{
#pragma omp parallel for num_threads(2)
    for (long number = 0; number < 2; number++)
        do_share(&number);
}

APART static void prepare(void)
{
    BURN_MS(is_healthy ? 5 : 400);
}

static void *do_equal_share(void *unused)
{
    compute(150);
    return unused;
}

static void serial_section(void)
{
    prepare();
    run_threads(2, do_equal_share);
}

static void serial_between_regions(void)
{
    prepare();
#pragma omp parallel num_threads(2)
    compute(150);
}

static void run_beside_main(void *(*body)(void *))
{
    pthread_t helper;
    pthread_create(&helper, NULL, body, &(long){1});
    body(&(long){0});
    pthread_join(helper, NULL);
}

static void main_does_most(void)
{
    run_beside_main(do_share);
}

static pthread_barrier_t step_done;

static void *take_uneven_steps(void *number)
{
    for (int step = 0; step < 10; step++) {
        compute(is_healthy ? 30 : *(long *)number ? 10 : 50);
        pthread_barrier_wait(&step_done);
    }
    return NULL;
}

static void late_at_barrier(void)
{
    pthread_barrier_init(&step_done, NULL, 2);
    run_beside_main(take_uneven_steps);
}

static void timed_by_openmp(void)
{
    for (long end_us = thread_cpu_us() + 30000; thread_cpu_us() < end_us;)
        for (int i = 0; i < 10000; i++)
            omp_get_wtime();
    late_at_barrier();
}

APART static void check_result(void)
{
    BURN_MS(is_healthy ? 0 : 30);
}

static void *take_checked_steps(void *number)
{
    for (int step = 0; step < 10; step++) {
        compute(20);
        pthread_barrier_wait(&step_done);
        if (*(long *)number)
            check_result();
        pthread_barrier_wait(&step_done);
    }
    return NULL;
}

static void serial_between_barriers(void)
{
    pthread_barrier_init(&step_done, NULL, 2);
    run_threads(2, take_checked_steps);
}

static void oversubscription(void)
{
    run_threads(is_healthy ? 1 : 4, do_equal_share);
}

APART static void growing_memory(void)
{
    for (int i = 0; i < 150; i++) {
        char *volatile block = malloc(MEGABYTE);
        memset(block, 1, MEGABYTE);
        sleep_ms(10);
        if (is_healthy)
            free(block);
    }
}

static void outlier_call(void)
{
    for (int i = 0; i < 50; i++) {
        kymo_region_begin("step");
        sleep_ms(is_healthy ? 10 : i == 30 ? 600 : 2);
        kymo_region_end("step");
    }
}

APART static void hot_function(void)
{
    BURN_MS(is_healthy ? 10 : 400); // hot
    sleep_ms(100);
}

int main(int count, char **words)
{
#define WAY(name)                     \
    if (strcmp(words[1], #name) == 0) \
        name();
    is_healthy = count > 2;
    WAY(contended_lock)
    WAY(file_reread)
    WAY(scratch_file)
    WAY(tiny_writes)
    WAY(tiny_reads)
    WAY(metadata_storm)
    WAY(starved_consumer)
    WAY(thread_imbalance)
    WAY(region_imbalance)
    WAY(serial_section)
    WAY(serial_between_regions)
    WAY(main_does_most)
    WAY(late_at_barrier)
    WAY(timed_by_openmp)
    WAY(serial_between_barriers)
    WAY(oversubscription)
    WAY(growing_memory)
    WAY(outlier_call)
    WAY(hot_function)
    return 0;
}

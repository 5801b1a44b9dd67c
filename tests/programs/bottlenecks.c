// Programs whose gains are known. Usage: bottlenecks SHAPE SECONDS [FUNCTION PERCENT]
//
// The last two really speed a function up. It prints the nanoseconds that one round took.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "steady.h"

#if defined(WITH_COZ)
#include <coz.h>
#define PROGRESS() COZ_PROGRESS_NAMED("round")
#elif defined(UNMARKED)
#define PROGRESS()
#else
#include <kymo/user.h>
#define PROGRESS() kymo_progress("round")
#endif

#define QUEUE_PLACES 4

// Tests need gains that no other load can change; the benchmark needs real work.
#ifndef REAL_WORK
#define SHORTER_UNITS 6
#define OUTSIDE_UNITS 3L
#define NAP_US (10L * STEADY_UNIT_US)
#define WORK(units) STEADY_WORK(scaled(__func__, units))
#else
#define SHORTER_UNITS 7
#define OUTSIDE_UNITS 1L
#define NAP_US 12000
#define STEPS_PER_UNIT 300000
// A chain of multiplications, whose speed hardly depends on what the other processors do. It is
// all on the line where it is used.
#define WORK(units)                                                                              \
    for (unsigned long i_ = (unsigned long)scaled(__func__, (units)*STEPS_PER_UNIT), x_ = 3; i_; \
         i_--)                                                                                   \
    __asm__ volatile("imul %0, %0; imul %0, %0; imul %0, %0" : "+r"(x_))
#endif

static const char *faster = "";
static long percent, rounds, queued;
static double end_ns;
static volatile int is_over;
static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int there[2], back[2];

APART static long scaled(const char *function, long amount)
{
    return strcmp(function, faster) ? amount : amount * (100 - percent) / 100;
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

// A negative time counts rounds instead.
APART static void end_round(void)
{
    PROGRESS();
    long done = __atomic_add_fetch(&rounds, 1, __ATOMIC_RELAXED); // a round is done
    if (end_ns < 0 ? (double)done >= -end_ns : now_ns() > end_ns)
        is_over = 1;
}

APART static void longer(void)
{
    WORK(10); // longer
}

#ifdef WITH_NAMESAKE
void shorter(void);
#else
APART static void shorter(void)
{
    WORK(SHORTER_UNITS); // shorter
}
#endif

APART static void inside(void)
{
    WORK(3 * OUTSIDE_UNITS); // inside
}

APART static void outside(void)
{
    WORK(OUTSIDE_UNITS); // outside
}

APART static void nap(void)
{
    usleep((useconds_t)scaled(__func__, NAP_US)); // nap
    __asm__ volatile("");
}

static inline __attribute__((always_inline)) void meet(int is_first, void (*work)(void))
{
    while (!is_over) {
        work();
        pthread_barrier_wait(&barrier);
        if (is_first)
            end_round();
        pthread_barrier_wait(&barrier);
    }
}

static inline __attribute__((always_inline)) void pass_item(int produces)
{
    pthread_mutex_lock(&mutex);
    while (queued == (produces ? QUEUE_PLACES : 0) && !is_over)
        pthread_cond_wait(&changed, &mutex);
    queued += produces ? 1 : -1;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
}

static const char *shape;

APART static void take_part(int is_first)
{
    char token = 0;
    if (strcmp(shape, "barrier") == 0)
        meet(is_first, is_first ? longer : shorter);
    if (strcmp(shape, "sleep") == 0)
        meet(is_first, is_first ? nap : shorter);
    while (strcmp(shape, "queue") == 0 && !is_over) {
        (is_first ? longer : shorter)();
        if (is_first)
            end_round();
        pass_item(!is_first);
    }
    while (strcmp(shape, "lock") == 0 && !is_over) {
        outside();
        pthread_mutex_lock(&mutex);
        inside();
        pthread_mutex_unlock(&mutex);
        end_round();
    }
    while (strcmp(shape, "pipe") == 0 && is_first && !is_over && write(there[1], &token, 1) > 0) {
        shorter();
        if (read(back[0], &token, 1) > 0)
            end_round();
    }
}

static void *second(void *unused)
{
    take_part(0);
    return unused;
}

int main(int count, char **words)
{
    if (count < 3 || pipe(there) || pipe(back))
        return 2;
    shape = words[1];
    faster = count > 4 ? words[3] : "";
    percent = count > 4 ? strtol(words[4], NULL, 10) : 0;
    double start_ns = now_ns(), length = strtod(words[2], NULL);
    end_ns = length < 0 ? length : start_ns + 1e9 * length;
    if (strcmp(shape, "pipe") == 0 && !fork()) {
        close(there[1]);
        for (char token;
             read(there[0], &token, 1) > 0 && (longer(), write(back[1], &token, 1) > 0);) {
        }
        return 0;
    }
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, second, NULL);
    take_part(1);
    pthread_join(thread, NULL);
    printf("%.0f\n", (now_ns() - start_ns) / (double)rounds);
    return 0;
}

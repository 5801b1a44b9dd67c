// Threads hash keys into one histogram. Unless --fixed is given, they hash while they hold its
// lock.
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { THREADS = 2, KEYS = 2000, ROUNDS = 200000, BUCKETS = 16 };

static pthread_mutex_t histogram_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned histogram[BUCKETS];
static bool is_fixed;

static __attribute__((noinline)) unsigned bucket_of(uint64_t key)
{
    for (int round = 0; round < ROUNDS; round++)
        key = (key ^ (key >> 29)) * 0x9e3779b97f4a7c15 + 1;
    return key % BUCKETS;
}

static __attribute__((noinline)) void count_key(uint64_t key)
{
    unsigned bucket = is_fixed ? bucket_of(key) : 0;
    pthread_mutex_lock(&histogram_lock);
    histogram[is_fixed ? bucket : bucket_of(key)]++;
    pthread_mutex_unlock(&histogram_lock);
}

static void *count_keys(void *first)
{
    for (uint64_t key = 0; key < KEYS; key++)
        count_key(*(uint64_t *)first + key);
    return NULL;
}

int main(int argc, char **argv)
{
    is_fixed = argc > 1 && strcmp(argv[1], "--fixed") == 0;
    pthread_t threads[THREADS];
    uint64_t firsts[THREADS];
    for (uint64_t i = 0; i < THREADS; i++) {
        firsts[i] = i * KEYS;
        pthread_create(&threads[i], NULL, count_keys, &firsts[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("the first bucket has %u keys\n", histogram[0]);
    return 0;
}

// Prints the nanoseconds that one round takes. Usage: calls clock|call|region|read|deep ROUNDS
#include <fcntl.h>
#include <kymo/user.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// Long enough for uftrace to patch.
__attribute__((noinline)) static long traced(long value)
{
    __asm__ volatile("" : "+r"(value));
    return value * 12345 + 6789;
}

// Distinct functions, so that a stack has 32 frames with main's and libc's.
#define LEVEL(name, callee)                                \
    __attribute__((noinline)) static long name(long value) \
    {                                                      \
        volatile long local = callee(value);               \
        return local;                                      \
    }
#define THREE(name, callee) LEVEL(name##1, callee) LEVEL(name##2, name##1) LEVEL(name, name##2)
#define NINE(name, callee) THREE(name##a, callee) THREE(name##b, name##a) THREE(name, name##b)

__attribute__((noinline)) static long spin(long rounds)
{
    for (long i = 0; i < rounds; i++)
        __asm__ volatile("");
    return rounds;
}

NINE(low, spin)
NINE(middle, low)
NINE(deep, middle)

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    long rounds = strtol(words[2], NULL, 10), sum = 0;
    int fd = open("scratch", O_RDWR | O_CREAT, 0644);
    if (ftruncate(fd, rounds) < 0)
        return 1;
    double start_ns = now_ns();
    if (words[1][0] == 'd') {
        sum = deep(rounds);
    } else if (words[1][2] == 'a') {
        for (long i = 0; i < rounds; i++)
            sum += read(fd, &(char){0}, 1);
    } else if (words[1][0] == 'r') {
        for (long i = 0; i < rounds; i++) {
            kymo_region_begin("region");
            kymo_region_end("region");
        }
    } else if (words[1][1] == 'l') {
        for (long i = 0; i < rounds; i++) {
            unsigned long long first = __builtin_ia32_rdtsc();
            sum += (long)(first ^ __builtin_ia32_rdtsc());
        }
    } else {
        for (long i = 0; i < rounds; i++)
            sum += traced(i);
    }
    printf("%.3f\n", (now_ns() - start_ns) / (double)rounds);
    return sum == 1;
}

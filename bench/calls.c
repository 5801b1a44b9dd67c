// Prints the nanoseconds that one round takes. Usage: calls clock|call|region|read ROUNDS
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
    if (words[1][2] == 'a') {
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

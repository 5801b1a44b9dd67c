// Writes noise over the memory that it shares with the recorder, as a wild pointer might.
#include <kymo/user.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

int main(int count, char **words)
{
    unsigned seed = count > 1 ? (unsigned)strtoul(words[1], NULL, 10) : 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned char *arena = NULL;
    for (char line[512]; maps && fgets(line, sizeof line, maps);)
        if (strstr(line, "kymo-arena") && strstr(line, " 00000000 "))
            arena = (unsigned char *)strtoul(line, NULL, 16);
    if (!arena)
        _exit(1);
    for (int i = 0; i < 20000; i++) {
        kymo_region_begin("noise");
        kymo_region_end("noise");
    }
    for (int i = 0; i < 100000; i++)
        arena[rand_r(&seed) % (1 << 20)] = (unsigned char)rand_r(&seed);
    sleep_ms(100);
    _exit(0);
}

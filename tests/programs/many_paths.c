// Looks for so many paths, or begins so many regions, each with a name of its own. Then it takes
// so many MiB, which a limit must still allow.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kymo/user.h"

int main(int argc, char **argv)
{
    for (long i = 0; argc > 3 && i < strtol(argv[2], NULL, 10); i++) {
        char name[256];
        snprintf(name, sizeof name, "/missing/%0200ld", i);
        if (strcmp(argv[1], "paths") == 0) {
            stat(name, &(struct stat){0});
        } else {
            kymo_region_begin(name);
            kymo_region_end(name);
        }
    }
    void *volatile memory = malloc(strtoul(argv[3], NULL, 10) << 20);
    int failed = !memory;
    free(memory);
    return failed;
}

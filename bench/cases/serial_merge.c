// Fresh threads map in parallel, and then one merges alone.
// kind: serial_section
// names: merge_counts
// gain: yes
// build: cc -O2 -g -pthread {src} -o {exe}
#include "planted.h"

#include <pthread.h>

static bool is_fixed;

NAMED void count_words(void)
{
    burn(40);
}
NAMED void merge_counts(double ms)
{
    burn(ms);
}

static void *map(void *unused)
{
    count_words();
    if (is_fixed)
        merge_counts(60);
    return unused;
}

int main(int argc, char **argv)
{
    is_fixed = IS_FIXED;
    for (int round = 0; round < 10; round++) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++)
            pthread_create(&threads[i], NULL, map, NULL);
        for (int i = 0; i < 2; i++)
            pthread_join(threads[i], NULL);
        if (!is_fixed)
            merge_counts(120);
    }
}

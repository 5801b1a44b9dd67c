// A journal is synced under way, again and again, on the thread that does the work.
// kind: slow_io
// names: commit_journal
// gain: yes
// build: cc -O2 -g {src} -o {exe}
#include "planted.h"

#include <fcntl.h>

static char page[1 << 20];

NAMED void apply_changes(void)
{
    burn(50);
}

NAMED void commit_journal(int journal)
{
    struct timespec began, now;
    clock_gettime(CLOCK_MONOTONIC, &began);
    do {
        if (pwrite(journal, page, sizeof page, 0) < 0 || fdatasync(journal))
            exit(1);
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while ((now.tv_sec - began.tv_sec) * 1000 + (now.tv_nsec - began.tv_nsec) / 1000000 < 100);
}

int main(int argc, char **argv)
{
    int journal = open("journal", O_WRONLY | O_CREAT, 0600);
    for (int batch = 0; batch < 12; batch++) {
        apply_changes();
        if (!IS_FIXED)
            commit_journal(journal);
    }
}

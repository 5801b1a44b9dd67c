// Uses each argument as the name of a region, a counter, a thread and a file.
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "kymo/user.h"
#include "work.h"

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        struct kymo_annotation detail = kymo_string(words[i], words[i]);
        prctl(PR_SET_NAME, words[i]);
        kymo_region_begin_with(words[i], &detail, 1);
        kymo_counter(words[i], i);
        close(creat(words[i], 0644));
        BURN_MS(30);
        kymo_region_end(words[i]);
    }
    return 0;
}

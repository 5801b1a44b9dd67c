// Stands where a link to kymo would, since a wheel cannot hold links. A Python or shell script here
// would change the environment and the ignored signals that the profiled program inherits.
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launch/recorder_note.h"

#define FROM_ENVIRONMENT "/../opt/kymo/bin/kymo" // ENVIRONMENT/bin
#define FROM_STAND_IN "/../../../bin/kymo"       // PREFIX/libexec/kymo/omnitrace
#define CANNOT_RUN 127

RECORDER_NOTE;

int main(int count, char **arguments)
{
    (void)count;
    char path[PATH_MAX + sizeof FROM_ENVIRONMENT] = "/proc/self/exe", own[PATH_MAX] = "";
    if (readlink(path, own, sizeof own - 1) > 0) {
        *strrchr(own, '/') = '\0';
        const char *folder = strrchr(own, '/');
        snprintf(path, sizeof path, "%s%s", own,
                 folder && !strcmp(folder, "/omnitrace") ? FROM_STAND_IN : FROM_ENVIRONMENT);
        execv(path, arguments);
    }
    fprintf(stderr, "kymo: cannot run %s: %s\n", path, strerror(errno));
    return CANNOT_RUN;
}

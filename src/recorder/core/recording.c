#include "recorder/core/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/utsname.h>

#include "bare/sys.h"
#include "capture/writer.h"

// The job's id in the name tells its captures from those of an earlier job. A node has several
// captures if some of its ranks start after others have ended.
static struct error *create_capture(struct recording *recording, const char *folder)
{
    struct utsname system;
    uname(&system);
    const char *host = *system.nodename && !strchr(system.nodename, '/') ? system.nodename : "node";
    for (int number = 1;; number++) {
        free(recording->capture_path);
        recording->capture_path =
            !recording->job ? number == 1
                                  ? text_format("%s/%s" CAPTURE_SUFFIX, folder, host)
                                  : text_format("%s/%s.%d" CAPTURE_SUFFIX, folder, host, number)
            : number == 1
                ? text_format("%s/%s.%s" CAPTURE_SUFFIX, folder, host, recording->job)
                : text_format("%s/%s.%d.%s" CAPTURE_SUFFIX, folder, host, number, recording->job);
        // Opened anew, so that the writer's lock ends with the recorder.
        SCOPED_MEMORY char *link = text_format(DESCRIPTOR_LINK "%d", recording->unnamed_fd);
        recording->capture_fd =
            recording->unnamed_fd
                ? open(link, O_RDWR | O_CLOEXEC)
                : open(recording->capture_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (recording->capture_fd >= 0)
            return NULL;
        if (errno != EEXIST || !(recording->job || recording->settings->causal))
            return error_errno("cannot write %s", recording->capture_path);
    }
}

struct error *recording_prepare(struct recording *recording, const struct settings *settings,
                                const char *folder)
{
    recording->settings = settings;
    recording->control_fd = -1;
    if (recording->mode == RECORD_LAUNCHED || recording->mode == RECORD_ATTACHED) {
        recording->listener =
            endpoint_create(&recording->endpoint) ? session_listen(&recording->endpoint) : -errno;
        errno = -recording->listener;
        if (recording->listener < 0)
            return error_errno("cannot make the socket that programs report to");
    }
    TRY(create_capture(recording, folder));
    timebase_begin(&recording->time, settings->clock == USE_CLOCK_AUTO
                                         ? timebase_kernel_trusts_cycles()
                                         : settings->clock == USE_CLOCK_TSC);
    return NULL;
}

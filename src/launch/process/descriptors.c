#include "launch/process/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/escape.h"
#include "base/files.h"
#include "launch/process/signals.h"

static id_vec descriptors_above_standard(void)
{
    id_vec descriptors = {0};
    SCOPED(text_vec_free) text_vec entries = folder_list("/proc/self/fd");
    VEC_EACH (entry, entries) {
        long fd = strtol(text_base_name(*entry), NULL, 10);
        if (fd > STDERR_FILENO)
            VEC_PUSH(descriptors, (uint32_t)fd);
    }
    return descriptors;
}

void close_other_descriptors(const int *kept, size_t count)
{
    id_vec descriptors = descriptors_above_standard();
    VEC_EACH (fd, descriptors) {
        bool keep = false;
        for (size_t i = 0; i < count; i++)
            keep |= (int)*fd == kept[i];
        if (!keep)
            close((int)*fd);
    }
    VEC_FREE(descriptors);
}

void silence_descriptor(int fd)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nowhere >= 0 && nowhere != fd) {
        dup2(nowhere, fd);
        close(nowhere);
    }
}

// A POSIX lock that was taken before kymo's exec does not pass to the program, and a close ends it.
static bool holds_our_lock(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid == getpid();
}

// Hydra kills the job when the PMI descriptor closes, and would report that in place of the rank's
// own status.
static bool leads_to_launcher(int fd)
{
    const char *number = getenv("PMI_FD");
    return number && strtol(number, NULL, 10) == fd;
}

void release_inherited_descriptors(bool keeps_output)
{
    id_vec descriptors = descriptors_above_standard();
    VEC_EACH (entry, descriptors) {
        int fd = (int)*entry;
        // kymo's own descriptors are all close-on-exec.
        if (fcntl(fd, F_GETFD) == 0 && !holds_our_lock(fd) && !leads_to_launcher(fd))
            close(fd);
    }
    VEC_FREE(descriptors);
    silence_descriptor(STDIN_FILENO);
    if (!keeps_output)
        silence_descriptor(STDOUT_FILENO);
}

void print_message(FILE *out, const char *line)
{
    uint64_t mask = signals_before_write();
    print_line(out, line);
    fflush(out);
    signals_after_write(mask);
}

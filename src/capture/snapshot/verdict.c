#include "capture/snapshot/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/units.h"

#define TURN_NAME ".verdict-turn"

static char *path_beside(const char *capture_path, const char *name)
{
    SCOPED_MEMORY char *folder = path_folder(capture_path);
    return text_format("%s/%s", folder, name);
}

// Two nodes may take one turn, which only wastes some time.
bool verdict_turn_take(const char *capture_path, uint64_t period_ns)
{
    SCOPED_MEMORY char *path = path_beside(capture_path, TURN_NAME);
    SCOPED_FD int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    uint64_t last_ns, ns = calendar_now_ns();
    // A node's own turns come a whole period apart, give or take.
    if (fd_read_at(fd, &last_ns, sizeof last_ns, 0) && last_ns + period_ns / 2 > ns &&
        last_ns < ns + period_ns)
        return false;
    (void)!pwrite(fd, &ns, sizeof ns, 0);
    return true;
}

void verdict_turn_remove(const char *capture_path)
{
    SCOPED_MEMORY char *path = path_beside(capture_path, TURN_NAME);
    unlink(path);
}

// A verdict comes at least --hang-after into its hang, so clocks may differ by as much.
char *verdict_write_once(const char *capture_path, const char *text, uint64_t stuck_ns)
{
    for (unsigned number = 1;; number++) {
        SCOPED_MEMORY char *name =
            number > 1 ? text_format("verdict-%u.txt", number) : text_copy("verdict.txt");
        SCOPED_MEMORY char *path = path_beside(capture_path, name);
        SCOPED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        // On a full disk the verdict is still printed.
        if (fd >= 0 || errno != EEXIST) {
            (void)!fd_write_all(fd, text, strlen(text));
            return EXCHANGE(path, NULL);
        }
        struct stat status;
        if (stat(path, &status) < 0 || (uint64_t)status.st_mtim.tv_sec * NS_PER_S +
                                               (uint64_t)status.st_mtim.tv_nsec + stuck_ns >
                                           calendar_now_ns())
            return NULL;
    }
}

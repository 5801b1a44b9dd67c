#include "launch/run_of_pid.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "recorder/process/procfs.h"
#include "recorder/snapshot/system_calls.h"
#include "wire/capture_place.h"

// A process maps the control page of its recorder, which has it open and has written the capture's
// path into it. Neither takes the right to trace a process.
#define CONTROL_PAGE_PATH "/memfd:kymo-control "
// A run that starts in an empty folder makes its own only after 5 seconds.
#define FOLDER_POLL_US 100000
#define MOST_FOLDER_POLLS 60

static id_vec list_processes(void)
{
    SCOPED(text_vec_free) text_vec entries = folder_list("/proc");
    id_vec pids = {0};
    VEC_EACH (entry, entries) {
        uint32_t pid = (uint32_t)strtoul(text_base_name(*entry), NULL, 10);
        if (pid)
            VEC_PUSH(pids, pid);
    }
    return pids;
}

// A process that was attached to several times keeps the pages of earlier recorders.
static void add_control_pages(struct map *inodes, int pid)
{
    SCOPED_BUFFER(scratch);
    for (char *rest = file_text(&scratch, "/proc/%d/maps", pid), *line;
         (line = strsep(&rest, "\n"));) {
        char *path = strstr(line, CONTROL_PAGE_PATH);
        while (path && path > line && path[-1] == ' ')
            *--path = '\0';
        const char *inode = path ? strrchr(line, ' ') : NULL;
        if (inode)
            map_put(inodes, strtoull(inode, NULL, 10), 1);
    }
}

static bool is_kymo(int pid)
{
    SCOPED_MEMORY char *link = text_format("/proc/%d/exe", pid);
    char path[PATH_MAX] = "";
    return readlink(link, path, sizeof path - 1) > 0 && text_after(text_base_name(path), "kymo");
}

static char *folder_recorded_by(int pid, const struct map *inodes)
{
    SCOPED_MEMORY char *descriptors = text_format("/proc/%d/fd", pid);
    SCOPED(text_vec_free) text_vec links = folder_list(descriptors);
    VEC_EACH (link, links) {
        SCOPED_MEMORY char *name =
            descriptor_name(pid, (int)strtol(text_base_name(*link), NULL, 10));
        SCOPED_FD int fd =
            name && text_after(name, CONTROL_PAGE_PATH) ? open(*link, O_RDONLY | O_CLOEXEC) : -1;
        struct stat status;
        struct capture_place place;
        if (fd >= 0 && fstat(fd, &status) == 0 && map_get(inodes, status.st_ino) &&
            fd_read_at(fd, &place, sizeof place, CAPTURE_PLACE_OFFSET)) {
            place.path[sizeof place.path - 1] = '\0';
            return path_folder(place.path);
        }
    }
    return NULL;
}

char *run_folder_of_pid(int pid)
{
    SCOPED(map_free) struct map inodes = {0};
    add_control_pages(&inodes, pid);
    bool stands_in = !inodes.count && is_kymo(pid);
    id_vec pids = inodes.count || stands_in ? list_processes() : (id_vec){0};
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    VEC_EACH (other, pids)
        if (stands_in && proc_read_stat(&scratch, (int)*other, 0, &stat) && stat.parent == pid)
            add_control_pages(&inodes, (int)*other);
    char *folder = NULL;
    for (size_t i = 0; i < pids.count && inodes.count && !folder; i++)
        if (is_kymo((int)pids.items[i]))
            folder = folder_recorded_by((int)pids.items[i], &inodes);
    VEC_FREE(pids);
    for (int polls = 0; folder && access(folder, F_OK) < 0 && polls < MOST_FOLDER_POLLS; polls++)
        usleep(FOLDER_POLL_US);
    return folder;
}

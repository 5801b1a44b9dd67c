#include "sources/io/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/state.h"
#include "bare/hash.h"
#include "sources/io/channel_waits.h"
#include "sources/io/other_files.h"

// Together, the kernel's default for fs.nr_open.
#define PAGE_DESCRIPTORS 1024
#define DESCRIPTOR_PAGES 1024

// The end of a stream with a higher descriptor is put down to the last process that has exited.
#define CLOSED_AT_EXIT 64

#define DELETED_MARK " (deleted)"
#define PATH_BUFFERS 3
#define REAL_FOLDERS 256

// There are several buffers, since a signal handler may do I/O too.
struct thread_paths {
    unsigned depth;
    uint64_t candidate; // of the file that was last looked up; see other_files.h
    char buffers[PATH_BUFFERS][PATH_MAX];
    uint64_t real_folders[REAL_FOLDERS]; // hashes of paths that have no symbolic link in them
};

THREAD_STATE(struct thread_paths, paths_of);

struct descriptor_table {
    uint32_t epoch; // an entry with another is stale. It is even, so that an odd one always is
    void *pages[DESCRIPTOR_PAGES];
};

PROCESS_FIELD(struct descriptor_table, descriptor_table);
DEFINE_FIELD(may_be_vfork_child);

void descriptors_forget_all(void)
{
    FETCH_ADD(descriptor_table()->epoch, 2);
}
ON(descriptors_changed, descriptors_forget_all, IN_EVERY_SESSION);

static NOINLINE void expect_vfork_child(void)
{
    if (thread_own())
        *may_be_vfork_child(this_thread) = true;
    descriptors_forget_all();
}
ON(before_vfork, expect_vfork_child, IN_EVERY_SESSION);

// vfork returns twice, so this must leave by a tail jump.
HOOK(pid_t, vfork, (void), IN_LIBC, .wanted = &agent.options.io)
{
    expect_vfork_child();
    return ((pid_t(*)(void))hook_vfork.original)();
}

static ALWAYS_INLINE uint32_t renames_so_far(void)
{
    return LOAD(agent.control->renames);
}

struct thread *io_thread_slowly(void)
{
    struct thread *thread = thread_current();
    if (!thread || !*may_be_vfork_child(thread))
        return thread;
    if (in_vfork_child())
        return NULL;
    *may_be_vfork_child(thread) = false;
    return thread;
}

static char *buffer_take(struct thread *thread)
{
    struct thread_paths *paths = paths_of(thread);
    return paths ? paths->buffers[paths->depth++ % PATH_BUFFERS] : NULL;
}

static void buffer_release(struct thread *thread)
{
    paths_of_if_made(thread)->depth--;
}

static struct wire_tally *buffer_to_file(struct thread *thread, char *path)
{
    struct wire_tally *file = *path ? file_row(path, &paths_of_if_made(thread)->candidate) : NULL;
    buffer_release(thread);
    return file;
}

static uint64_t *last_candidate(const struct thread *thread)
{
    return &paths_of_if_made(thread)->candidate;
}

static ALWAYS_INLINE struct descriptor *descriptor_slot(int fd, bool makes)
{
    if ((unsigned)fd / PAGE_DESCRIPTORS >= DESCRIPTOR_PAGES)
        return NULL;
    void **place = &descriptor_table()->pages[fd / PAGE_DESCRIPTORS];
    struct descriptor *page =
        makes ? memory_get_or_map(place, PAGE_DESCRIPTORS * sizeof *page) : LOAD(*place);
    return page ? &page[fd % PAGE_DESCRIPTORS] : NULL;
}

// Pipes and sockets are named by their kind, since their inode numbers never repeat. False if the
// file has been removed, or never had a name.
static bool read_link(int fd, char *path)
{
    char link[sizeof DESCRIPTOR_LINK + 10];
    text_append_number(text_append(link, link + sizeof link, DESCRIPTOR_LINK), (unsigned)fd);
    long size = SYS(readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    path[size = MAX(size, 0)] = '\0';
    bool is_deleted = size > (long)sizeof DELETED_MARK &&
                      text_equal(path + size + 1 - sizeof DELETED_MARK, DELETED_MARK);
    if (is_deleted)
        path[size + 1 - (long)sizeof DELETED_MARK] = '\0';
    for (char *at = path; *path != '/' && *at; at++)
        if (*at == ':')
            at[0] = at[1] = '\0';
    return !is_deleted;
}

// Takes out empty, "." and ".." steps, in place.
static void normalize(char *path)
{
    char *to = path;
    for (const char *from = path; *from;) {
        size_t size = 1;
        while (from[size] && from[size] != '/')
            size++;
        bool is_dots = size <= 3 && (size < 2 || from[1] == '.') && (size < 3 || from[2] == '.');
        while (is_dots && size == 3 && to > path && *--to != '/') {
        }
        for (size_t i = 0; !is_dots && i < size; i++)
            *to++ = from[i];
        from += size;
    }
    to += to == path;
    *to = '\0';
}

static void make_absolute(char *whole, int dir_fd, const char *path)
{
    char *limit = whole + PATH_MAX;
    *whole = '\0';
    if (*path != '/' && dir_fd == AT_FDCWD)
        SYS(getcwd, whole, PATH_MAX);
    else if (*path != '/')
        read_link(dir_fd, whole);
    if (*path == '/' || *whole == '/') {
        text_append(text_append(whole + text_length(whole), limit, "/"), limit, path);
        normalize(whole);
    }
}

static uint64_t *real_folder_slot(struct thread *thread, const char *path, uint64_t *hash)
{
    // A rename may have put a link in a folder's place.
    *hash =
        (hash_bytes(path, (size_t)(text_base_name(path) - path)) + UINT64_C(2) * renames_so_far()) |
        1;
    return &paths_of_if_made(thread)->real_folders[*hash / 2 % REAL_FOLDERS];
}

// Looking in /proc costs more than most opens. A path in a folder that is known to be real needs
// none, unless it is a link itself.
static bool make_absolute_if_real(struct thread *thread, char *whole, const char *given)
{
    for (const char *at = given; *at; at++)
        if (at[0] == '.' && at[1] == '.')
            return false;
    make_absolute(whole, AT_FDCWD, given);
    uint64_t hash;
    return *real_folder_slot(thread, whole, &hash) == hash &&
           SYS(readlinkat, AT_FDCWD, given, &(char){0}, 1) == -EINVAL;
}

static void find_path(struct thread *thread, int fd, const char *given, char *path,
                      struct stat *status)
{
    *path = '\0';
    if (given ? make_absolute_if_real(thread, path, given) : SYS(fstat, fd, status) < 0)
        return;
    if (S_ISSOCK(status->st_mode)) {
        text_append(path, path + PATH_MAX, "socket");
        return;
    }
    read_link(fd, path);
    uint64_t hash, *place = real_folder_slot(thread, path, &hash);
    *place = hash;
    // Without /proc it is at least counted.
    if (!*path)
        text_append(path, path + PATH_MAX, "unknown");
}

static NOINLINE struct descriptor *descriptor_look_up(struct thread *thread, int fd,
                                                      const char *given, bool is_shared)
{
    struct descriptor *descriptor = descriptor_slot(fd, true);
    char *path = descriptor ? buffer_take(thread) : NULL;
    if (!path)
        return NULL;
    uint32_t epoch = LOAD(descriptor_table()->epoch), renames = renames_so_far();
    struct stat status = {0};
    find_path(thread, fd, given, path, &status);
    struct channel channel = given ? (struct channel){0} : descriptor->channel;
    if (!given)
        channel_identify(&channel, fd, &status);
    long position = *path != '/' ? -1 : is_shared ? SYS(lseek, fd, 0, SEEK_CUR) : 0;
    struct wire_tally *file = buffer_to_file(thread, path);
    *descriptor = (struct descriptor){.file = file,
                                      .candidate = *last_candidate(thread),
                                      .epoch = epoch,
                                      .renames = renames,
                                      .has_position = position >= 0,
                                      .is_shared = is_shared,
                                      .position = (uint64_t)position,
                                      .transferred_to = (uint64_t)position,
                                      .channel = channel};
    return descriptor->file ? descriptor : NULL;
}

static void descriptor_move(struct thread *thread, struct descriptor *descriptor,
                            struct wire_tally *file)
{
    if (!file)
        return;
    descriptor->file = file;
    descriptor->candidate = *last_candidate(thread);
}

// The kernel knows where the file is now, whichever folder above it was moved.
static NOINLINE void read_path_again(struct thread *thread, struct descriptor *descriptor, int fd)
{
    descriptor->renames = renames_so_far();
    char *path = descriptor->has_position || descriptor->candidate ? buffer_take(thread) : NULL;
    if (!path)
        return;
    if ((read_link(fd, path) || descriptor->candidate) && *path == '/')
        descriptor_move(thread, descriptor, buffer_to_file(thread, path));
    else
        buffer_release(thread);
}

static NOINLINE void follow_candidate(struct thread *thread, struct descriptor *descriptor, int fd)
{
    if (!paths_of(thread))
        return;
    if (!other_file_stays(descriptor->file, descriptor->candidate))
        read_path_again(thread, descriptor, fd);
    *last_candidate(thread) = descriptor->candidate;
}

struct descriptor *descriptor_find(struct thread *thread, int fd)
{
    struct descriptor *descriptor = descriptor_slot(fd, false);
    if (UNLIKELY(!descriptor || !descriptor->file ||
                 descriptor->epoch != descriptor_table()->epoch))
        return descriptor_look_up(thread, fd, NULL, true);
    if (UNLIKELY(descriptor->renames != renames_so_far()))
        read_path_again(thread, descriptor, fd);
    else if (UNLIKELY(descriptor->candidate))
        follow_candidate(thread, descriptor, fd);
    return descriptor;
}

struct channel *channel_find(int fd)
{
    struct thread *thread = agent.options.io ? io_thread() : NULL;
    struct descriptor *descriptor = thread ? descriptor_find(thread, fd) : NULL;
    return descriptor ? &descriptor->channel : NULL;
}

struct channel *channel_if_known(int fd)
{
    struct descriptor *descriptor = io_thread() ? descriptor_slot(fd, false) : NULL;
    return descriptor && descriptor->file && descriptor->epoch % 2 == 0 ? &descriptor->channel
                                                                        : NULL;
}

// An exit closes them all. Somebody often waits for the output to end, even if there was none.
static void stamp_at_exit(void)
{
    for (int fd = 0; fd < CLOSED_AT_EXIT; fd++) {
        struct channel output = {0}, *channel = channel_if_known(fd);
        if (!channel && fd == STDOUT_FILENO)
            channel_look_at(channel = &output, fd);
        if (channel)
            channel_stamp_close(channel);
    }
}
ON(process_exit, stamp_at_exit, &agent.options.io);

void descriptors_note_rename(void)
{
    FETCH_ADD(agent.control->renames, 1);
}

// /proc goes on calling a file from O_TMPFILE deleted, even after it has been linked.
void descriptor_note_link(struct thread *thread, int fd, int dir_fd, const char *path)
{
    struct descriptor *descriptor = descriptor_find(thread, fd);
    char *present = descriptor ? buffer_take(thread) : NULL;
    if (!present)
        return;
    bool has_name = read_link(fd, present);
    buffer_release(thread);
    if (!has_name)
        descriptor_move(thread, descriptor, file_at(thread, dir_fd, path));
}

struct descriptor *descriptor_opened(struct thread *thread, int fd, const char *given, bool appends)
{
    return descriptor_look_up(thread, fd, given, appends);
}

// The file is left in place for a thread that is still in a call on it.
void descriptor_forget(int fd)
{
    struct descriptor *descriptor = descriptor_slot(fd, false);
    if (descriptor)
        descriptor->epoch = LOAD(descriptor_table()->epoch) - 1;
}

uint64_t descriptor_position(struct descriptor *descriptor, int fd)
{
    long position =
        descriptor->is_shared && descriptor->has_position ? SYS(lseek, fd, 0, SEEK_CUR) : -1;
    if (position >= 0)
        descriptor->position = (uint64_t)position;
    return descriptor->position;
}

struct wire_tally *file_at(struct thread *thread, int dir_fd, const char *path)
{
    char *whole = buffer_take(thread);
    if (!whole)
        return NULL;
    make_absolute(whole, dir_fd, path);
    return buffer_to_file(thread, whole);
}

uint64_t file_last_candidate(void)
{
    const struct thread *thread = thread_recorded();
    return thread && paths_of_if_made(thread) ? *last_candidate(thread) : 0;
}

#include "sources/io/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/hash.h"

#define PAGE_DESCRIPTORS 1024
#define DELETED_MARK " (deleted)"
#define PATH_BUFFERS 3
#define REAL_FOLDERS 256

// Several, since a signal handler may do I/O too.
struct thread_paths {
    unsigned depth;
    char buffers[PATH_BUFFERS][PATH_MAX];
    uint64_t real_folders[REAL_FOLDERS]; // hashes of paths that have no symbolic link in them
};

struct thread *io_thread_slowly(void)
{
    struct thread *thread = thread_current();
    if (!thread || !thread->may_be_lent)
        return thread;
    if (session_is_borrowed())
        return NULL;
    thread->may_be_lent = false;
    return thread;
}

static char *buffer_take(struct thread *thread)
{
    struct thread_paths *paths = THREAD_STATE(thread, STATE_PATHS, struct thread_paths);
    return paths ? paths->buffers[paths->depth++ % PATH_BUFFERS] : NULL;
}

static struct wire_tally *buffer_to_file(struct thread *thread, const char *path)
{
    arena_ref name = *path ? name_intern(NAME_PLAIN, path) : 0;
    ((struct thread_paths *)thread->lanes->states[STATE_PATHS])->depth--;
    return name ? tally_for(TALLY_FILE, name, 0) : NULL;
}

static struct descriptor *descriptor_place(int fd, bool makes)
{
    if ((unsigned)fd / PAGE_DESCRIPTORS >= DESCRIPTOR_PAGES)
        return NULL;
    struct descriptor **place = &agent.session->descriptor_pages[fd / PAGE_DESCRIPTORS];
    struct descriptor *page = LOAD(*place), *fresh;
    if (UNLIKELY(!page) && makes &&
        (fresh = memory_wiped_on_fork(PAGE_DESCRIPTORS * sizeof *page))) {
        if (COMPARE_SWAP(*place, page, fresh))
            page = fresh;
        else
            sys_unmap(fresh, PAGE_DESCRIPTORS * sizeof *page);
    }
    return page ? &page[fd % PAGE_DESCRIPTORS] : NULL;
}

// Pipes and sockets go by their kind, since their numbers never repeat.
static void read_link(int fd, char *path)
{
    char link[sizeof DESCRIPTOR_LINK + 10];
    text_append_number(text_append(link, link + sizeof link, DESCRIPTOR_LINK), (unsigned)fd);
    long size = SYS(readlink, link, path, PATH_MAX - 1);
    path[size = MAX(size, 0)] = '\0';
    if (size > (long)sizeof DELETED_MARK &&
        text_equal(path + size + 1 - sizeof DELETED_MARK, DELETED_MARK))
        path[size + 1 - (long)sizeof DELETED_MARK] = '\0';
    for (char *at = path; *path != '/' && *at; at++)
        if (*at == ':')
            at[0] = at[1] = '\0';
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

static void spell_out(char *whole, int dir_fd, const char *path)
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

static uint64_t *real_folder_place(struct thread *thread, const char *path, uint64_t *hash)
{
    *hash = hash_bytes(path, (size_t)(text_base_name(path) - path)) | 1;
    return &((struct thread_paths *)thread->lanes->states[STATE_PATHS])
                ->real_folders[*hash / 2 % REAL_FOLDERS];
}

// Looking in /proc costs more than most opens. A path in a folder that is known to be real needs
// none, unless it is a link itself.
static bool spell_out_real(struct thread *thread, char *whole, const char *given)
{
    for (const char *at = given; *at; at++)
        if (at[0] == '.' && at[1] == '.')
            return false;
    spell_out(whole, AT_FDCWD, given);
    uint64_t hash;
    return *real_folder_place(thread, whole, &hash) == hash &&
           SYS(readlink, given, &(char){0}, 1) == -EINVAL;
}

static void find_path(struct thread *thread, int fd, const char *given, char *path)
{
    struct stat status = {0};
    *path = '\0';
    if (given ? spell_out_real(thread, path, given) : SYS(fstat, fd, &status) < 0)
        return;
    if (S_ISSOCK(status.st_mode)) {
        text_append(path, path + PATH_MAX, "socket");
        return;
    }
    read_link(fd, path);
    uint64_t hash, *place = real_folder_place(thread, path, &hash);
    *place = hash;
    // Without /proc it is at least counted.
    if (!*path)
        text_append(path, path + PATH_MAX, "unknown");
}

static NOINLINE struct descriptor *descriptor_look_up(struct thread *thread, int fd,
                                                      const char *given, bool is_shared)
{
    struct descriptor *descriptor = descriptor_place(fd, true);
    char *path = descriptor ? buffer_take(thread) : NULL;
    if (!path)
        return NULL;
    uint32_t epoch = LOAD(agent.session->descriptor_epoch);
    find_path(thread, fd, given, path);
    long position = *path != '/' ? -1 : is_shared ? SYS(lseek, fd, 0, SEEK_CUR) : 0;
    *descriptor = (struct descriptor){buffer_to_file(thread, path),
                                      epoch,
                                      position >= 0,
                                      is_shared,
                                      (uint64_t)position,
                                      (uint64_t)position};
    return descriptor->file ? descriptor : NULL;
}

struct descriptor *descriptor_find(struct thread *thread, int fd)
{
    struct descriptor *descriptor = descriptor_place(fd, false);
    if (LIKELY(descriptor && descriptor->file &&
               descriptor->epoch == agent.session->descriptor_epoch))
        return descriptor;
    return descriptor_look_up(thread, fd, NULL, true);
}

struct descriptor *descriptor_opened(struct thread *thread, int fd, const char *given, bool appends)
{
    return descriptor_look_up(thread, fd, given, appends);
}

// The file is left in place for a thread that is still in a call on it.
void descriptor_forget(int fd)
{
    struct descriptor *descriptor = descriptor_place(fd, false);
    if (descriptor)
        descriptor->epoch = LOAD(agent.session->descriptor_epoch) - 1;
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
    spell_out(whole, dir_fd, path);
    return buffer_to_file(thread, whole);
}

// A file remembers two sites. Others wear down the cheaper one, until one of them takes its place.
static void note_site(uint64_t *sites, uint64_t *times, uint64_t site, uint64_t ticks)
{
    unsigned slot = sites[0] == site ? 0 : sites[1] == site ? 1 : times[1] < times[0];
    if (sites[slot] == site) {
        times[slot] += ticks;
    } else if (ticks < times[slot]) {
        times[slot] -= ticks;
    } else {
        sites[slot] = site;
        times[slot] = ticks;
    }
}

static void charge_time(const struct io_charge *charge, unsigned timed_as)
{
    FETCH_ADD(charge->site->values[SITE_CALLS], 1);
    tally_add(charge->site, SITE_TIME, charge->ticks);
    if (!charge->file)
        return;
    uint64_t *values = charge->file->values;
    note_site(values + FILE_SITES, values + FILE_SITE_TIMES, charge->site->self, charge->ticks);
    if (charge->failed)
        FETCH_ADD(values[FILE_ERRORS], 1);
    tally_add(charge->file, timed_as, charge->ticks);
}

void charge_metadata(const struct io_charge *charge, unsigned counted_as, unsigned timed_as)
{
    if (charge->file)
        FETCH_ADD(charge->file->values[counted_as], 1);
    charge_time(charge, timed_as);
}

void charge_transfer(const struct io_charge *charge, struct descriptor *descriptor, bool writes,
                     int64_t offset, uint64_t bytes)
{
    FETCH_ADD(charge->site->values[writes ? SITE_WRITTEN_BYTES : SITE_READ_BYTES], bytes);
    if (charge->file) {
        uint64_t *values = charge->file->values, end = (uint64_t)offset + bytes;
        FETCH_ADD(values[(writes ? FILE_WRITES : FILE_READS)], 1);
        FETCH_ADD(values[writes ? FILE_WRITTEN_BYTES : FILE_READ_BYTES], bytes);
        if (bytes)
            FETCH_ADD(values[FILE_SIZES + file_size_class(bytes)], 1);
        if (bytes && offset >= 0 && descriptor) {
            if ((uint64_t)offset != descriptor->transferred_to)
                FETCH_ADD(values[FILE_JUMPS], 1);
            descriptor->transferred_to = end;
            if (!writes && end > values[FILE_READ_EXTENT])
                values[FILE_READ_EXTENT] = end;
        }
    }
    charge_time(charge, writes ? FILE_WRITE_TIME : FILE_READ_TIME);
}

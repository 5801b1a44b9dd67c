#include "capture/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/files.h"
#include "base/parallel.h"
#include "base/progress_meter.h"
#include "capture/duplicate_names.h"
#include "capture/epochs/opening.h"

struct damage {
    pthread_mutex_t lock;
    struct map offsets;
};

void capture_report_damage(const struct capture *capture, const struct map *offsets)
{
    pthread_mutex_lock(&capture->damage->lock);
    for (size_t i = 0; i < offsets->capacity; i++)
        if (offsets->entries[i].value)
            map_put(&capture->damage->offsets, offsets->entries[i].key, 1);
    pthread_mutex_unlock(&capture->damage->lock);
}

void capture_verify(const struct capture *capture)
{
    SCOPED(map_free) struct map damaged = {0};
    SCOPED_BUFFER(packed);
    struct chunk chunk;
    for (uint64_t offset = capture->first_chunk; offset < capture->readable_end;
         offset = chunk_end(&chunk)) {
        bool has_header =
            chunk_read_header(capture->fd, offset, capture->readable_end, &chunk) == CHUNK_WHOLE;
        if (!has_header ||
            (chunk.kind != CHUNK_SLOT && !chunk_read_packed(capture->fd, &chunk, &packed)))
            map_put(&damaged, offset, 1);
        if (!has_header)
            break;
    }
    capture_report_damage(capture, &damaged);
}

static uint64_t chunks_left_out(const struct capture *capture)
{
    pthread_mutex_lock(&capture->damage->lock);
    uint64_t count = capture->damage->offsets.count;
    pthread_mutex_unlock(&capture->damage->lock);
    return count;
}

uint64_t capture_damaged_chunks(const struct capture *capture)
{
    return MAX(chunks_left_out(capture), capture->ends_in_damage);
}

char *capture_damage_note(const struct capture *capture)
{
    uint64_t count = chunks_left_out(capture);
    return count ? text_format("%s is damaged: %" PRIu64 " of its chunks cannot be read",
                               capture->path, count)
                 : NULL;
}

static bool has_magic(int fd, uint64_t offset, const char *magic, uint64_t *version)
{
    uint8_t header[CAPTURE_HEADER_BYTES];
    if (!fd_read_at(fd, header, sizeof header, offset) ||
        memcmp(header, magic, CAPTURE_MAGIC_BYTES) != 0)
        return false;
    struct cursor in = cursor_over((struct bytes){header + CAPTURE_MAGIC_BYTES, 4});
    *version = cursor_fixed(&in, 4);
    return true;
}

static struct error *check_version(const char *path, uint64_t version)
{
    if (version > CAPTURE_VERSION)
        return error_new("%s is from a newer version of kymo: it has format %" PRIu64
                         ", and this kymo reads up to %u",
                         path, version, CAPTURE_VERSION);
    return NULL;
}

// The capture lies between the two offsets of its file. An end of 0 is the file's.
static struct error *read_capture(struct capture *capture, uint64_t start, uint64_t end)
{
    const char *path = capture->path;
    uint64_t version;
    if (!has_magic(capture->fd, start, CAPTURE_MAGIC, &version))
        return error_new("%s is not a kymo capture", path);
    TRY(check_version(path, version));
    capture->first_chunk = start + CAPTURE_HEADER_BYTES;
    struct catalog *catalog = &capture->catalog;
    enum chunk_state state = capture_read_contents(capture, end);
    capture->being_recorded &= !capture->complete;
    capture->start_ns = fact_value(catalog, FACT_START_NS);
    capture->end_ns = MAX(capture->end_ns, capture->start_ns);
    if (state == CHUNK_DAMAGED) {
        capture->ends_in_damage = true;
        catalog_note(catalog, "%s is damaged at byte %" PRIu64 ", and is read only that far", path,
                     capture->readable_end);
    } else if (capture->being_recorded) {
        catalog_note(catalog, "processes of this run are still being recorded");
    } else if (!capture->complete && !fact_value(catalog, FACT_REDUCED)) {
        catalog_note(catalog,
                     "the capture is cut short: its recorder was killed, or could not write");
    }
    return NULL;
}

static void capture_begin(struct capture *capture, const char *path, int fd, bool owns_fd)
{
    *capture = (struct capture){
        .path = text_copy(path), .fd = fd, .owns_fd = owns_fd, .damage = NEW(struct damage)};
    pthread_mutex_init(&capture->damage->lock, NULL);
    catalog_init(&capture->catalog);
}

#define RESULTS_ATTRIBUTE "user.kymo.results_ns"

void capture_store_results_cost(const struct capture *capture, uint64_t cpu_ns)
{
    fsetxattr(capture->fd, RESULTS_ATTRIBUTE, &cpu_ns, sizeof cpu_ns, 0);
}

struct error *capture_open(struct capture *capture, const char *path)
{
    capture_begin(capture, path, -1, true);
    if ((capture->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return error_errno("cannot open %s", path);
    capture->being_recorded = flock(capture->fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    flock(capture->fd, LOCK_UN);
    TRY(read_capture(capture, 0, 0));
    uint64_t cpu_ns;
    if (fgetxattr(capture->fd, RESULTS_ATTRIBUTE, &cpu_ns, sizeof cpu_ns) == sizeof cpu_ns)
        fact_set(&capture->catalog, FACT_MEASURED_RESULTS_NS, cpu_ns);
    return NULL;
}

void capture_close(struct capture *capture)
{
    if (capture->owns_fd)
        close_fd_at(&capture->fd);
    catalog_free(&capture->catalog);
    VEC_FREE(capture->corrections);
    VEC_FREE(capture->epochs);
    VEC_FREE(capture->catalog_chunks);
    buffer_free(&capture->draft);
    buffer_free(&capture->summed.coded);
    map_free(&capture->event_bytes);
    map_free(&capture->damage->offsets);
    free(capture->damage);
    free(capture->path);
}

// Its first capture owns the descriptor.
static struct error *open_bundle(capture_vec *run, const char *path, int fd)
{
    uint64_t end = (uint64_t)lseek(fd, 0, SEEK_END), offset = CAPTURE_HEADER_BYTES;
    do {
        uint8_t bytes[BUNDLE_SIZE_BYTES] = {0};
        struct cursor in = cursor_over((struct bytes){bytes, sizeof bytes});
        capture_begin(VEC_ADD(*run), path, fd, offset == CAPTURE_HEADER_BYTES);
        uint64_t size =
            fd_read_at(fd, bytes, sizeof bytes, offset) ? cursor_fixed(&in, sizeof bytes) : 0;
        offset += sizeof bytes;
        if (!size || size > excess(end, offset))
            return error_new("%s is cut short; merge its runs again", path);
        TRY(read_capture(&VEC_LAST(*run), offset, offset + size));
        offset += size;
    } while (offset < end);
    return NULL;
}

struct error *run_add_file(capture_vec *run, const char *path)
{
    uint64_t version;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_bundle = fd >= 0 && has_magic(fd, 0, BUNDLE_MAGIC, &version);
    if (is_bundle && version <= CAPTURE_VERSION)
        return open_bundle(run, path, fd);
    close_fd_at(&fd);
    return is_bundle ? check_version(path, version) : capture_open(VEC_ADD(*run), path);
}

struct error *run_list_files(const char *path, text_vec *files)
{
    struct stat status;
    if (stat(path, &status) < 0 || (S_ISDIR(status.st_mode) && access(path, R_OK | X_OK) < 0))
        return error_errno("cannot open %s", path);
    if (!S_ISDIR(status.st_mode)) {
        VEC_PUSH(*files, text_copy(path));
        return NULL;
    }
    size_t before = files->count;
    SCOPED(text_vec_free) text_vec entries = folder_list(path);
    VEC_EACH (entry, entries)
        if (text_ends_with(*entry, CAPTURE_SUFFIX))
            VEC_PUSH(*files, text_copy(*entry));
    return files->count > before ? NULL
                                 : error_new("%s holds no capture (*" CAPTURE_SUFFIX ")", path);
}

static uint64_t calendar_ns(const struct capture *capture)
{
    return fact_value(&capture->catalog, FACT_CALENDAR_NS);
}

uint32_t unnamed_frame_add(struct catalog *catalog, struct location_item location)
{
    SCOPED_MEMORY char *name =
        location.module
            ? text_format("%s+0x%" PRIx64,
                          catalog_text(catalog, module_at(catalog, location.module)->name),
                          location.address)
            : text_copy("[unknown]");
    return frame_add(
        catalog, (struct frame_item){
                     .function = catalog_function(catalog, name, location.module, FUNCTION_CODE)});
}

static void complete_frames(struct catalog *catalog)
{
    for (uint32_t id = 1; id < location_count(catalog); id++) {
        struct location_item location = *location_at(catalog, id);
        if (location.frame)
            continue;
        uint32_t frame = unnamed_frame_add(catalog, location);
        location_edit(catalog, id)->frame = frame;
    }
}

void run_settle(capture_vec *run)
{
    const struct capture *earliest = run->items;
    VEC_EACH (capture, *run)
        earliest = calendar_ns(capture) < calendar_ns(earliest) ? capture : earliest;
    VEC_EACH (capture, *run)
        capture->shift_ns = capture->calendar_shift_ns =
            calendar_ns(capture) - capture->start_ns - (calendar_ns(earliest) - earliest->start_ns);
    disambiguate_function_names(run);
    VEC_EACH (capture, *run) {
        complete_frames(&capture->catalog);
        catalog_string(&capture->catalog, BLOCKED_FRAME_NAME);
    }
}

struct opened_file {
    const char *path;
    capture_vec captures;
    struct error *error;
};

static void open_file(void *context, size_t index)
{
    struct opened_file *file = (struct opened_file *)context + index;
    SCOPED_PROGRESS(progress, "opening captures", 1);
    file->error = run_add_file(&file->captures, file->path);
}

struct error *run_add(capture_vec *run, const char *path)
{
    SCOPED(text_vec_free) text_vec files = {0};
    TRY(run_list_files(path, &files));
    // Each stays open, and there may be one for each of thousands of nodes.
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && run->count + files.count > limit.rlim_cur / 2)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    SCOPED_MEMORY struct opened_file *opened = NEW_ARRAY(struct opened_file, files.count);
    for (size_t i = 0; i < files.count; i++)
        opened[i].path = files.items[i];
    parallel_for(files.count, open_file, opened);
    struct error *error = NULL;
    for (struct opened_file *file = opened; file < opened + files.count; file++) {
        VEC_EACH (capture, file->captures)
            VEC_PUSH(*run, *capture);
        VEC_FREE(file->captures);
        if (error)
            error_free(file->error);
        else
            error = file->error;
    }
    return error;
}

struct error *run_open(capture_vec *run, const char *path)
{
    TRY(run_add(run, path));
    run_settle(run);
    return NULL;
}

void run_close(capture_vec *run)
{
    VEC_EACH (capture, *run)
        capture_close(capture);
    VEC_FREE(*run);
}

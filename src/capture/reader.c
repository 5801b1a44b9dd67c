#include "capture/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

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

static enum chunk_state read_catalog(struct capture *capture, uint64_t file_bytes)
{
    SCOPED_BUFFER(content);
    ZSTD_DCtx *unpacker = ZSTD_createDCtx();
    struct chunk chunk;
    enum chunk_state state;
    capture->readable_end = capture->first_chunk;
    while ((state = chunk_read_header(capture->fd, capture->readable_end, file_bytes, &chunk)) ==
           CHUNK_WHOLE) {
        if (chunk.kind == CHUNK_CATALOG &&
            !(chunk_read_content(capture->fd, &chunk, unpacker, &content) &&
              catalog_decode(&capture->catalog, buffer_bytes(&content)))) {
            state = CHUNK_DAMAGED;
            break;
        }
        if (chunk.kind <= CHUNK_END)
            capture->end_ns = MAX(capture->end_ns, chunk.last_ns);
        capture->complete |= chunk.kind == CHUNK_END;
        capture->readable_end = chunk_end(&chunk);
    }
    ZSTD_freeDCtx(unpacker);
    catalog_settle(&capture->catalog);
    return state;
}

// The capture lies between the two offsets of its file.
static struct error *read_capture(struct capture *capture, uint64_t start, uint64_t end)
{
    const char *path = capture->path;
    uint64_t version;
    if (!has_magic(capture->fd, start, CAPTURE_MAGIC, &version))
        return error_new("%s is not a kymo capture", path);
    TRY(check_version(path, version));
    capture->first_chunk = start + CAPTURE_HEADER_BYTES;
    struct catalog *catalog = &capture->catalog;
    enum chunk_state state = read_catalog(capture, end);
    capture->being_recorded &= !capture->complete;
    capture->start_ns = fact_value(catalog, FACT_START_NS);
    capture->end_ns = MAX(capture->end_ns, capture->start_ns);
    if (state == CHUNK_DAMAGED) {
        capture->damaged_chunks = 1;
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
    *capture = (struct capture){.path = text_copy(path), .fd = fd, .owns_fd = owns_fd};
    catalog_init(&capture->catalog);
}

struct error *capture_open(struct capture *capture, const char *path)
{
    capture_begin(capture, path, -1, true);
    if ((capture->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return error_errno("cannot open %s", path);
    capture->being_recorded = flock(capture->fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    flock(capture->fd, LOCK_UN);
    struct stat file;
    if (fstat(capture->fd, &file) < 0)
        return error_errno("cannot open %s", path);
    return read_capture(capture, 0, (uint64_t)file.st_size);
}

void capture_close(struct capture *capture)
{
    if (capture->owns_fd)
        close_fd_at(&capture->fd);
    catalog_free(&capture->catalog);
    VEC_FREE(capture->corrections);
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

void run_shift_by_calendar(capture_vec *run)
{
    const struct capture *earliest = run->items;
    VEC_EACH (capture, *run)
        earliest = calendar_ns(capture) < calendar_ns(earliest) ? capture : earliest;
    VEC_EACH (capture, *run)
        capture->shift_ns =
            calendar_ns(capture) - capture->start_ns - (calendar_ns(earliest) - earliest->start_ns);
}

struct error *run_open(capture_vec *run, const char *path)
{
    SCOPED(text_vec_free) text_vec files = {0};
    TRY(run_list_files(path, &files));
    // Each stays open, and there may be one for each of thousands of nodes.
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && run->count + files.count > limit.rlim_cur / 2)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    VEC_EACH (file, files)
        TRY(run_add_file(run, *file));
    run_shift_by_calendar(run);
    return NULL;
}

void run_close(capture_vec *run)
{
    VEC_EACH (capture, *run)
        capture_close(capture);
    VEC_FREE(*run);
}

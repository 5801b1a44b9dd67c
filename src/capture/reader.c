#include "capture/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

static struct error *check_header(const struct capture *capture)
{
    uint8_t header[CAPTURE_HEADER_BYTES];
    if (!fd_read_at(capture->fd, header, sizeof header, 0) ||
        memcmp(header, CAPTURE_MAGIC, strlen(CAPTURE_MAGIC)) != 0)
        return error_new("%s is not a kymo capture", capture->path);
    struct cursor in = cursor_over((struct bytes){header + strlen(CAPTURE_MAGIC), 4});
    uint64_t version = cursor_fixed(&in, 4);
    if (version > CAPTURE_VERSION)
        return error_new("%s is from a newer version of kymo: it has format %" PRIu64
                         ", and this kymo reads up to %u",
                         capture->path, version, CAPTURE_VERSION);
    return NULL;
}

static enum chunk_state read_catalog(struct capture *capture, uint64_t file_bytes)
{
    SCOPED_BUFFER(content);
    ZSTD_DCtx *unpacker = ZSTD_createDCtx();
    struct chunk chunk;
    enum chunk_state state;
    capture->readable_bytes = CAPTURE_HEADER_BYTES;
    while ((state = chunk_read_header(capture->fd, capture->readable_bytes, file_bytes, &chunk)) ==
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
        capture->readable_bytes = chunk_end(&chunk);
    }
    ZSTD_freeDCtx(unpacker);
    catalog_settle(&capture->catalog);
    return state;
}

struct error *capture_open(struct capture *capture, const char *path)
{
    *capture = (struct capture){.path = text_copy(path),
                                .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    catalog_init(&capture->catalog);
    if (capture->fd < 0)
        return error_errno("cannot open %s", path);
    capture->being_recorded = flock(capture->fd, LOCK_SH | LOCK_NB) < 0;
    flock(capture->fd, LOCK_UN);
    struct stat file;
    if (fstat(capture->fd, &file) < 0)
        return error_errno("cannot open %s", path);
    TRY(check_header(capture));

    struct catalog *catalog = &capture->catalog;
    enum chunk_state state = read_catalog(capture, (uint64_t)file.st_size);
    capture->being_recorded &= !capture->complete;
    capture->start_ns = fact_value(catalog, FACT_START_NS);
    capture->end_ns = MAX(capture->end_ns, capture->start_ns);
    if (state == CHUNK_DAMAGED) {
        capture->damaged_chunks = 1;
        catalog_note(catalog, "%s is damaged at byte %" PRIu64 ", and is read only that far", path,
                     capture->readable_bytes);
    } else if (capture->being_recorded) {
        catalog_note(catalog, "processes of this run are still being recorded");
    } else if (!capture->complete) {
        catalog_note(catalog,
                     "the capture is cut short: its recorder was killed, or could not write");
    }
    return NULL;
}

void capture_close(struct capture *capture)
{
    close_fd_at(&capture->fd);
    catalog_free(&capture->catalog);
    free(capture->path);
}

struct kept_events {
    struct event_sink sink;
    uint64_t from_ns;
};

// Tracks lose their past in whole chunks; this cuts them all at the same moment.
static void take_kept(void *context, const struct event *event)
{
    const struct kept_events *kept = context;
    if (event->ns >= kept->from_ns || event->kind == EVENT_SWITCH || event->kind == EVENT_DEMOTED)
        kept->sink.take(kept->sink.context, event);
}

void capture_replay(struct capture *capture, struct event_sink sink)
{
    struct kept_events kept = {sink, fact_value(&capture->catalog, FACT_KEPT_FROM_NS)};
    struct merger merger = {
        .catalog = &capture->catalog,
        .sink = kept.from_ns ? (struct event_sink){take_kept, &kept} : sink,
        .fd = capture->fd,
        .unpacker = ZSTD_createDCtx(),
    };
    struct chunk chunk;
    for (uint64_t offset = CAPTURE_HEADER_BYTES;
         chunk_read_header(capture->fd, offset, capture->readable_bytes, &chunk) == CHUNK_WHOLE;
         offset = chunk_end(&chunk)) {
        if (chunk.kind == CHUNK_EVENTS)
            merger_add(&merger, &chunk, NULL);
        else if (chunk.kind == CHUNK_MARK)
            merger_run(&merger, chunk.last_ns);
    }
    merger_run(&merger, UINT64_MAX);
    if (merger.damaged_chunks) {
        capture->damaged_chunks = MAX(capture->damaged_chunks, merger.damaged_chunks);
        catalog_note(&capture->catalog,
                     "%s is damaged: the events of %" PRIu64 " chunks are left out", capture->path,
                     merger.damaged_chunks);
    }
    ZSTD_freeDCtx(merger.unpacker);
    merger_free(&merger);
}

struct error *run_open(capture_vec *run, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || (S_ISDIR(status.st_mode) && access(path, R_OK | X_OK) < 0))
        return error_errno("cannot open %s", path);
    if (!S_ISDIR(status.st_mode))
        return capture_open(VEC_ADD(*run), path);

    SCOPED(text_vec_free) text_vec entries = folder_list(path);
    VEC_EACH (entry, entries)
        if (text_ends_with(*entry, CAPTURE_SUFFIX))
            TRY(capture_open(VEC_ADD(*run), *entry));
    return run->count ? NULL : error_new("%s holds no capture (*" CAPTURE_SUFFIX ")", path);
}

void run_close(capture_vec *run)
{
    VEC_EACH (capture, *run)
        capture_close(capture);
    VEC_FREE(*run);
}

static uint64_t calendar_offset(const struct capture *capture)
{
    return fact_value(&capture->catalog, FACT_CALENDAR_NS) - capture->start_ns;
}

uint64_t run_clock_shift(const capture_vec *run, const struct capture *capture)
{
    const struct capture *earliest = run->items;
    VEC_EACH (other, *run)
        if (fact_value(&other->catalog, FACT_CALENDAR_NS) <
            fact_value(&earliest->catalog, FACT_CALENDAR_NS))
            earliest = other;
    return calendar_offset(capture) - calendar_offset(earliest);
}

#include "capture/writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/units.h"

#define CATALOG_CHUNK_BYTES MIB
#define PROBE_CHUNK_BYTES (192 * KIB)
// A reader holds one for each of thousands of ranks.
#define OTHER_CHUNK_BYTES (48 * KIB)
#define SMALL_FILE_BYTES (32 * KIB)

static bool is_flight_recorder(const struct writer *writer)
{
    return writer->limits.keep_ns || writer->limits.keep_bytes;
}

static void write_bytes(struct writer *writer, const void *data, size_t size)
{
    if (!writer->error && !fd_write_all(writer->fd, data, size))
        writer->error = error_errno("cannot write %s", writer->path);
    writer->size_bytes += size;
}

static void write_header(struct writer *writer)
{
    uint8_t header[CAPTURE_HEADER_BYTES] = CAPTURE_MAGIC;
    fixed_write(header + strlen(CAPTURE_MAGIC), CAPTURE_VERSION, 4);
    flock(writer->fd, LOCK_EX);
    writer->size_bytes = 0;
    write_bytes(writer, header, sizeof header);
}

static void write_packed(struct writer *writer, struct chunk chunk)
{
    chunk.offset = writer->size_bytes;
    if (is_flight_recorder(writer) && chunk.kind != CHUNK_CATALOG)
        VEC_PUSH(writer->history, chunk);
    write_bytes(writer, writer->packed.items, writer->packed.count);
}

static void write_catalog(struct writer *writer)
{
    while (catalog_encode(&writer->catalog, &writer->content, CATALOG_CHUNK_BYTES)) {
        struct chunk chunk = {.kind = CHUNK_CATALOG};
        chunk_pack(writer->packer, &chunk, buffer_bytes(&writer->content), 0, &writer->packed);
        write_packed(writer, chunk);
    }
}

static void write_mark(struct writer *writer, enum chunk_kind kind, uint64_t ns)
{
    struct chunk chunk = {
        .kind = kind, .first_ns = calendar_now_ns() - (now_ns() - ns), .last_ns = ns};
    chunk_pack(writer->packer, &chunk, (struct bytes){0}, 0, &writer->packed);
    write_packed(writer, chunk);
}

void writer_open(struct writer *writer, int fd, const char *path, struct writer_limits limits)
{
    *writer = (struct writer){
        .path = text_copy(path), .fd = fd, .limits = limits, .packer = ZSTD_createCCtx()};
    ZSTD_CCtx_setParameter(writer->packer, ZSTD_c_compressionLevel, 1);
    catalog_init(&writer->catalog);
    fact_set(&writer->catalog, FACT_SUMMARY_ONLY, limits.summary_only);
    totals_begin(&writer->totals, &writer->catalog, 0, UINT64_MAX);
    writer->merger =
        (struct merger){.catalog = &writer->catalog, .sink = totals_sink(&writer->totals)};
    write_header(writer);
}

// Room is left for the names and notes that are written at the end.
static bool has_room(struct writer *writer, uint64_t bytes)
{
    uint64_t limit = writer->limits.max_bytes;
    if (limit && !writer->full && writer->size_bytes + bytes + limit / 16 + 4 * KIB > limit) {
        writer->full = true;
        catalog_note(
            &writer->catalog,
            "recording stopped after %s, when the capture reached --max-size (%s)",
            format_ns((double)(now_ns() - fact_value(&writer->catalog, FACT_START_NS))).text,
            format_bytes((double)limit).text);
    }
    return !writer->full;
}

static void write_events(struct writer *writer, struct stream *stream)
{
    struct event_encoder *encoder = &stream->encoder;
    struct chunk chunk = {.kind = CHUNK_EVENTS,
                          .track = stream->track,
                          .first_ns = encoder->first_ns,
                          .last_ns = encoder->last_ns};
    uint32_t count = encoder->count;
    if (!writer->limits.summary_only && !writer->full)
        write_catalog(writer);
    size_t split = event_encoder_take(encoder, &writer->content);
    if (writer->limits.summary_only) {
        merger_add(&writer->merger, &chunk, &writer->content);
    } else {
        chunk_pack(writer->packer, &chunk, buffer_bytes(&writer->content), split, &writer->packed);
        if (!has_room(writer, writer->packed.count)) {
            writer->lost_events += count;
            return;
        }
        write_packed(writer, chunk);
    }
}

struct stream *stream_open(uint32_t track)
{
    struct stream *stream = NEW(struct stream);
    stream->track = track;
    return stream;
}

static void stream_free(struct stream *stream)
{
    buffer_free(&stream->encoder.shapes);
    buffer_free(&stream->encoder.numbers);
    free(stream);
}

static void settle(struct writer *writer, struct stream *stream, uint64_t chunk_bytes)
{
    // Small files need small chunks, since they gain and lose events a chunk at a time.
    if (writer->limits.keep_bytes)
        chunk_bytes = MIN(chunk_bytes, writer->limits.keep_bytes / 8);
    if (writer->limits.max_bytes)
        chunk_bytes = MIN(chunk_bytes, writer->limits.max_bytes / 8);
    if (stream->encoder.shapes.count > chunk_bytes)
        write_events(writer, stream);
    if (stream->encoder.count && !stream->listed) {
        stream->listed = true;
        VEC_PUSH(writer->streams, stream);
    }
}

void stream_settle(struct writer *writer, struct stream *stream)
{
    settle(writer, stream, PROBE_CHUNK_BYTES);
}

void stream_emit(struct writer *writer, struct stream *stream, const struct event *event)
{
    writer->events++;
    event_encode(&stream->encoder, event);
    settle(writer, stream, OTHER_CHUNK_BYTES);
}

void stream_release(struct stream *stream)
{
    if (stream && stream->listed)
        stream->released = true;
    else if (stream)
        stream_free(stream);
}

// The first chunk of the history that a flight recorder keeps, given `spare_bytes` for them.
static size_t first_kept(const struct writer *writer, uint64_t ns, uint64_t spare_bytes,
                         uint64_t *from_ns)
{
    *from_ns = writer->limits.keep_ns ? excess(ns, writer->limits.keep_ns) : 0;
    size_t first = writer->history.count;
    for (uint64_t bytes = 0; first; first--) {
        const struct chunk *chunk = &writer->history.items[first - 1];
        bytes += CHUNK_HEADER_BYTES + chunk->packed_bytes;
        if (writer->limits.keep_bytes && bytes > spare_bytes)
            break;
    }
    for (size_t i = 0; i < first; i++)
        *from_ns = MAX(*from_ns, writer->history.items[i].last_ns);
    return first;
}

static void copy_history(struct writer *writer, int old_fd, size_t first, uint64_t from_ns)
{
    size_t count = writer->history.count;
    writer->history.count = 0;
    for (size_t i = first; i < count && !writer->error; i++) {
        struct chunk chunk = writer->history.items[i];
        if (chunk.last_ns < from_ns)
            continue;
        writer->packed.count = 0;
        size_t size = CHUNK_HEADER_BYTES + chunk.packed_bytes;
        if (!fd_read_at(old_fd, buffer_room(&writer->packed, size), size, chunk.offset))
            writer->error = error_errno("cannot read %s back", writer->path);
        writer->packed.count = size;
        write_packed(writer, chunk);
    }
}

static void compact(struct writer *writer, uint64_t ns)
{
    SCOPED_MEMORY char *draft = text_format("%s.part", writer->path);
    int fd = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0) {
        writer->error = error_errno("cannot write %s", draft);
        return;
    }
    SCOPED_FD int old_fd = writer->fd;
    writer->fd = fd;
    write_header(writer);
    catalog_forget_saved(&writer->catalog);
    write_catalog(writer);

    uint64_t from_ns;
    size_t first = first_kept(
        writer, ns, excess(writer->limits.keep_bytes, writer->size_bytes + KIB), &from_ns);
    if (from_ns > MAX(fact_value(&writer->catalog, FACT_START_NS),
                      fact_value(&writer->catalog, FACT_KEPT_FROM_NS)))
        fact_set(&writer->catalog, FACT_KEPT_FROM_NS, from_ns);
    write_catalog(writer);
    copy_history(writer, old_fd, first, from_ns);

    if (!writer->error && rename(draft, writer->path) < 0)
        writer->error = error_errno("cannot replace %s", writer->path);
    if (writer->error)
        unlink(draft);
    writer->compacted_bytes = writer->size_bytes;
}

// Waiting until the file has doubled keeps the copying in proportion to the writing.
static bool wants_compacting(const struct writer *writer)
{
    uint64_t keep_bytes = writer->limits.keep_bytes;
    if (writer->error || !(writer->limits.summary_only || is_flight_recorder(writer)))
        return false;
    uint64_t threshold = MAX(2 * writer->compacted_bytes, SMALL_FILE_BYTES);
    return writer->size_bytes > (keep_bytes && !writer->limits.keep_ns
                                     ? MAX(keep_bytes, writer->compacted_bytes) * 3 / 2
                                     : threshold);
}

static void flush_streams(struct writer *writer, uint64_t settled_ns)
{
    VEC_EACH (stream, writer->streams) {
        if ((*stream)->encoder.count)
            write_events(writer, *stream);
        (*stream)->listed = false;
        if ((*stream)->released)
            stream_free(*stream);
    }
    writer->streams.count = 0;
    writer->totals.nesting.probe_cost_ps = fact_value(&writer->catalog, FACT_PROBE_COST_PS);
    merger_run(&writer->merger, settled_ns);
    fact_set(&writer->catalog, FACT_EVENTS, writer->events);
    fact_set(&writer->catalog, FACT_LOST_EVENTS, writer->lost_events);
}

void writer_flush(struct writer *writer, uint64_t settled_ns)
{
    bool was_full = writer->full;
    flush_streams(writer, settled_ns);
    if (was_full)
        return;
    write_catalog(writer);
    if (wants_compacting(writer))
        compact(writer, settled_ns);
    write_mark(writer, CHUNK_MARK, settled_ns);
}

// If its name is gone, what the descriptor still reaches is put there again.
static void restore_if_removed(struct writer *writer)
{
    struct stat status;
    if (writer->error || fstat(writer->fd, &status) < 0 || status.st_nlink ||
        access(writer->path, F_OK) == 0)
        return;
    SCOPED_MEMORY char *folder = path_folder(writer->path);
    SCOPED_FD int removed = writer->fd;
    struct bytes content = file_map(removed);
    writer->fd = folder_create(folder)
                     ? open(writer->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                     : -1;
    if (writer->fd < 0 || !content.size)
        writer->error =
            error_errno("%s was removed during the run, and cannot be written again", writer->path);
    writer->size_bytes = 0;
    write_bytes(writer, content.data, content.size);
    file_unmap(content);
    catalog_note(&writer->catalog,
                 "the capture was removed during the run, and has been written again");
}

struct error *writer_close(struct writer *writer, uint64_t end_ns)
{
    restore_if_removed(writer);
    flush_streams(writer, UINT64_MAX);
    totals_end(&writer->totals, end_ns);
    if (!writer->error && (writer->limits.summary_only || is_flight_recorder(writer)))
        compact(writer, end_ns);
    write_catalog(writer);
    write_mark(writer, CHUNK_END, end_ns);
    if (close(writer->fd) < 0 && !writer->error)
        writer->error = error_errno("cannot write %s", writer->path);

    merger_free(&writer->merger);
    catalog_free(&writer->catalog);
    ZSTD_freeCCtx(writer->packer);
    buffer_free(&writer->content);
    buffer_free(&writer->packed);
    VEC_FREE(writer->streams);
    VEC_FREE(writer->history);
    free(writer->path);
    return writer->error;
}

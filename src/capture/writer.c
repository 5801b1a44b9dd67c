#include "capture/writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/files.h"
#include "base/units.h"

#define CATALOG_CHUNK_BYTES MIB
#define PROBE_CHUNK_BYTES (192 * KIB)
// A reader holds one for each of thousands of ranks.
#define OTHER_CHUNK_BYTES (48 * KIB)
#define SMALL_FILE_BYTES (32 * KIB)
// The detail takes at most one such part of the free space, and leaves the rest to the job.
#define FREE_SPACE_PARTS 10
#define SPACE_CHECK_BYTES (4 * MIB)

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

uint64_t writer_append_packed(struct writer *writer, struct chunk chunk)
{
    chunk.offset = writer->size_bytes;
    if (!is_flight_recorder(writer))
        writer_list_chunk(writer, &chunk);
    else if (chunk.kind != CHUNK_CATALOG)
        VEC_PUSH(writer->history, chunk);
    write_bytes(writer, writer->packed.items, writer->packed.count);
    return chunk.offset;
}

// A failure ends the capture with the last whole chunk, as a full disk does.
void writer_pack(struct writer *writer, struct chunk *chunk, struct bytes content, size_t split)
{
    struct error *error = chunk_pack(writer->packer, chunk, content, split, &writer->packed);
    if (writer->error)
        error_free(error);
    else
        writer->error = error_wrap(error, "cannot write %s", writer->path);
}

static void write_items(struct writer *writer,
                        bool (*encode)(struct catalog *, struct buffer *, size_t))
{
    while (encode(&writer->catalog, &writer->content, CATALOG_CHUNK_BYTES)) {
        struct chunk chunk = {.kind = CHUNK_CATALOG};
        writer_pack(writer, &chunk, buffer_bytes(&writer->content), 0);
        writer_append_packed(writer, chunk);
    }
}

void writer_write_catalog(struct writer *writer)
{
    write_items(writer, catalog_encode);
}

// Items such as tallies change all the time. Once epochs grow, they are appended only with those,
// and go into the draft in between.
static bool defers_changes(const struct writer *writer)
{
    return !is_flight_recorder(writer) && !writer->limits.max_bytes &&
           excess(writer->settled_ns, fact_value(&writer->catalog, FACT_START_NS)) >
               2 * SHORTEST_EPOCH_NS * EPOCHS_PER_DOUBLING;
}

static void write_due_items(struct writer *writer)
{
    write_items(writer, defers_changes(writer) ? catalog_encode_new : catalog_encode);
}

static void write_mark(struct writer *writer, enum chunk_kind kind, uint64_t ns)
{
    struct chunk chunk = {
        .kind = kind, .first_ns = calendar_now_ns() - (now_ns() - ns), .last_ns = ns};
    writer_pack(writer, &chunk, (struct bytes){0}, 0);
    writer_append_packed(writer, chunk);
    writer->marked_bytes = writer->size_bytes;
}

// Room is left for the names and notes that are written at the end.
static bool has_room(struct writer *writer, uint64_t bytes)
{
    uint64_t limit = writer->limits.max_bytes;
    if (limit && !writer->full && writer->size_bytes + bytes + limit / 16 + 4 * KIB > limit) {
        writer->full = true;
        fact_set(&writer->catalog, FACT_WRITING_ENDED, 1);
        catalog_note(
            &writer->catalog,
            "recording stopped after %s, when the capture reached --max-size (%s)",
            format_ns((double)(now_ns() - fact_value(&writer->catalog, FACT_START_NS))).text,
            format_bytes((double)limit).text);
    }
    return !writer->full;
}

static struct chunk chunk_of(uint32_t track, const struct event_encoder *encoder)
{
    return (struct chunk){.kind = CHUNK_EVENTS,
                          .track = track,
                          .first_ns = encoder->first_ns,
                          .last_ns = encoder->last_ns};
}

// Gives it an offset, unless there is no room.
static void append_events(struct writer *writer, struct chunk *chunk, size_t split)
{
    if (!writer->full)
        write_due_items(writer);
    writer_pack(writer, chunk, buffer_bytes(&writer->events_content), split);
    if (!has_room(writer, writer->packed.count))
        return;
    chunk->offset = writer_append_packed(writer, *chunk);
    detail_budget_charge(&writer->detail, writer->events_content.count, writer->packed.count);
}

static void write_thinned(void *context, uint32_t track, struct event_encoder *encoder)
{
    struct writer *writer = context;
    struct chunk chunk = chunk_of(track, encoder);
    append_events(writer, &chunk, event_encoder_take(encoder, &writer->events_content));
}

static void write_events(struct writer *writer, struct stream *stream)
{
    struct chunk chunk = chunk_of(stream->track, &stream->encoder);
    uint32_t count = stream->encoder.count;
    size_t split = event_encoder_take(&stream->encoder, &writer->events_content);
    if (!writer->limits.summary_only &&
        !detail_budget_holds(&writer->detail, &chunk, buffer_bytes(&writer->events_content))) {
        append_events(writer, &chunk, split);
        if (!chunk.offset) {
            writer->lost_events += count;
            return;
        }
    }
    if (!is_flight_recorder(writer))
        epochs_add_chunk(&writer->epochs, &chunk, count, &writer->events_content);
}

// Others fill the disk too, such as the job's other nodes, so it is looked at again and again.
static void keep_to_free_space(struct writer *writer)
{
    struct statvfs disk;
    if (writer->detail.limit_bytes == UINT64_MAX || fstatvfs(writer->fd, &disk) < 0 ||
        !disk.f_blocks)
        return;
    writer->space_checked_bytes = writer->size_bytes;
    writer->detail.limit_bytes =
        MIN(writer->limits.detail_bytes,
            (disk.f_bavail * disk.f_frsize + writer->size_bytes) / FREE_SPACE_PARTS);
}

void writer_open(struct writer *writer, int fd, const char *path, struct writer_limits limits)
{
    *writer = (struct writer){
        .path = text_copy(path), .fd = fd, .limits = limits, .packer = ZSTD_createCCtx()};
    if (writer->packer)
        ZSTD_CCtx_setParameter(writer->packer, ZSTD_c_compressionLevel, 1);
    catalog_init(&writer->catalog);
    fact_set(&writer->catalog, FACT_SUMMARY_ONLY, limits.summary_only);
    write_header(writer);
    detail_budget_open(&writer->detail, &writer->catalog,
                       limits.detail_bytes && !is_flight_recorder(writer) ? limits.detail_bytes
                                                                          : UINT64_MAX,
                       (struct chunk_output){.write = write_thinned, .context = writer});
    keep_to_free_space(writer);
    if (!is_flight_recorder(writer))
        writer_begin_epochs(writer);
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
    if (stream->encoder.shapes.count > chunk_bytes) {
        uint32_t count = stream->encoder.count;
        write_events(writer, stream);
        writer_sum_some(writer, count);
    }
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
        writer_append_packed(writer, chunk);
    }
}

static void compact(struct writer *writer, uint64_t ns)
{
    SCOPED_MEMORY char *draft = text_format("%s.part", writer->path);
    // The folder may have been removed, or not be made yet.
    SCOPED_MEMORY char *folder = path_folder(writer->path);
    int fd = !folder_create(folder)
                 ? -1
                 : open(draft, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0) {
        writer->error = error_errno("cannot write %s", draft);
        return;
    }
    SCOPED_FD int old_fd = writer->fd;
    writer->fd = fd;
    write_header(writer);
    catalog_forget_saved(&writer->catalog);
    writer_write_catalog(writer);

    uint64_t from_ns;
    size_t first = first_kept(
        writer, ns, excess(writer->limits.keep_bytes, writer->size_bytes + KIB), &from_ns);
    if (from_ns > MAX(fact_value(&writer->catalog, FACT_START_NS),
                      fact_value(&writer->catalog, FACT_KEPT_FROM_NS)))
        fact_set(&writer->catalog, FACT_KEPT_FROM_NS, from_ns);
    writer_write_catalog(writer);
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
    if (writer->error || !is_flight_recorder(writer))
        return false;
    uint64_t threshold = MAX(2 * writer->compacted_bytes, SMALL_FILE_BYTES);
    return writer->size_bytes > (keep_bytes && !writer->limits.keep_ns
                                     ? MAX(keep_bytes, writer->compacted_bytes) * 3 / 2
                                     : threshold);
}

static void flush_streams(struct writer *writer)
{
    VEC_EACH (stream, writer->streams) {
        if ((*stream)->encoder.count)
            write_events(writer, *stream);
        (*stream)->listed = false;
        if ((*stream)->released)
            stream_free(*stream);
    }
    writer->streams.count = 0;
    fact_set(&writer->catalog, FACT_EVENTS, writer->events);
    fact_set(&writer->catalog, FACT_LOST_EVENTS, writer->lost_events);
}

static void flush(struct writer *writer, uint64_t settled_ns, enum release_cause cause)
{
    bool was_full = writer->full, has_draft = false;
    writer->settled_ns = settled_ns;
    flush_streams(writer);
    if (was_full)
        return;
    if (writer->size_bytes > writer->space_checked_bytes + SPACE_CHECK_BYTES)
        keep_to_free_space(writer);
    uint64_t written_ns = detail_budget_release(&writer->detail, cause, settled_ns);
    write_due_items(writer);
    if (wants_compacting(writer))
        compact(writer, settled_ns);
    if (!is_flight_recorder(writer)) {
        writer_write_epochs(writer, settled_ns, cause != RELEASE_FOR_ROOM);
        has_draft = writer_write_draft(writer, settled_ns, cause != RELEASE_FOR_ROOM);
    }
    // A draft has the time too, and takes no room.
    if (!has_draft || writer->size_bytes > writer->marked_bytes)
        write_mark(writer, CHUNK_MARK, written_ns);
}

void writer_flush(struct writer *writer, uint64_t settled_ns)
{
    flush(writer, settled_ns, RELEASE_FOR_ROOM);
}

void writer_flush_for_reader(struct writer *writer, uint64_t settled_ns)
{
    flush(writer, settled_ns, RELEASE_FOR_READER);
}

void writer_flush_for_result(struct writer *writer, uint64_t settled_ns)
{
    flush(writer, settled_ns, RELEASE_FOR_RESULT);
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
    flush_streams(writer);
    detail_budget_release(&writer->detail, RELEASE_AT_END, end_ns);
    if (writer->detail.is_holding && writer->detail.limit_bytes < writer->limits.detail_bytes)
        catalog_note(&writer->catalog,
                     "--detail-budget was lowered to %s, a tenth of the free space",
                     format_bytes((double)writer->detail.limit_bytes).text);
    if (!is_flight_recorder(writer))
        writer_end_epochs(writer, end_ns);
    else if (!writer->error)
        compact(writer, end_ns);
    writer_write_catalog(writer);
    write_mark(writer, CHUNK_END, end_ns);
    if (close(writer->fd) < 0 && !writer->error)
        writer->error = error_errno("cannot write %s", writer->path);

    writer_free_epochs(writer);
    detail_budget_free(&writer->detail);
    buffer_free(&writer->events_content);
    catalog_free(&writer->catalog);
    ZSTD_freeCCtx(writer->packer);
    buffer_free(&writer->content);
    buffer_free(&writer->packed);
    VEC_FREE(writer->streams);
    VEC_FREE(writer->history);
    free(writer->path);
    return writer->error;
}

#include "capture/epochs/opening.h"

#include <unistd.h>

#include "capture/epochs/slots.h"

struct opening {
    struct capture *capture;
    uint64_t end;
    uint64_t last_index; // its offset in the file
    ZSTD_DCtx *unpacker;
    struct buffer content;
};

static bool read_catalog_chunk(struct opening *work, const struct chunk *chunk)
{
    struct capture *capture = work->capture;
    VEC_PUSH(capture->catalog_chunks, chunk->offset);
    return chunk_read_content(capture->fd, chunk, work->unpacker, &work->content) &&
           catalog_decode(&capture->catalog, buffer_bytes(&work->content));
}

static void count_event_bytes(struct capture *capture, uint64_t track, uint64_t bytes)
{
    uint64_t sum = map_get(&capture->event_bytes, track) + bytes;
    if (sum)
        map_put(&capture->event_bytes, track, sum);
}

static bool add_epoch(struct capture *capture, struct epoch epoch)
{
    if (capture->epochs.count && VEC_LAST(capture->epochs).end_ns != epoch.start_ns)
        return false;
    epoch.catalog_chunks = capture->catalog_chunks.count;
    VEC_PUSH(capture->epochs, epoch);
    capture->end_ns = MAX(capture->end_ns, epoch.end_ns - 1);
    return true;
}

// Gives the offset behind it, or 0. The caller frees the entry in any case.
static uint64_t read_entry(struct opening *work, uint64_t offset, struct index_entry *entry)
{
    uint64_t end =
        long_content_read(work->capture->fd, offset, work->end, CHUNK_INDEX, &work->content);
    *entry = (struct index_entry){0};
    return end && index_entry_decode(entry, buffer_bytes(&work->content)) ? end : 0;
}

static bool take_entry(struct opening *work, const struct index_entry *entry)
{
    struct capture *capture = work->capture;
    VEC_EACH (offset, entry->catalog_chunks) {
        struct chunk chunk;
        if (*offset >= work->end ||
            chunk_read_header(capture->fd, capture_offset(capture, *offset), work->end, &chunk) !=
                CHUNK_WHOLE ||
            chunk.kind != CHUNK_CATALOG || !read_catalog_chunk(work, &chunk))
            return false;
    }
    VEC_EACH (track, entry->event_bytes)
        count_event_bytes(capture, track->track, track->bytes);
    capture->end_ns = MAX(capture->end_ns, entry->latest_ns);
    return add_epoch(capture, entry->epoch);
}

static bool follow_index(struct opening *work, uint64_t newest)
{
    struct capture *capture = work->capture;
    VEC(struct index_entry) entries = {0};
    bool is_sound = true;
    for (uint64_t offset = newest; offset && is_sound; offset = VEC_LAST(entries).previous) {
        uint64_t end = read_entry(work, capture_offset(capture, offset), VEC_ADD(entries));
        is_sound = end && VEC_LAST(entries).previous < offset;
        capture->readable_end = MAX(capture->readable_end, end);
    }
    for (size_t i = entries.count; i--;) {
        is_sound = is_sound && take_entry(work, &entries.items[i]);
        index_entry_free(&entries.items[i]);
    }
    VEC_FREE(entries);
    work->last_index = newest ? capture_offset(capture, newest) : 0;
    return is_sound;
}

static void forget_all(struct opening *work)
{
    struct capture *capture = work->capture;
    catalog_free(&capture->catalog);
    catalog_init(&capture->catalog);
    map_free(&capture->event_bytes);
    capture->epochs.count = capture->catalog_chunks.count = 0;
    capture->readable_end = capture->first_chunk;
    capture->end_ns = work->last_index = 0;
}

static enum chunk_state take_index_chunk(struct opening *work, const struct chunk *chunk)
{
    SCOPED(index_entry_free) struct index_entry entry;
    uint64_t end = read_entry(work, chunk->offset, &entry);
    if (!end || !add_epoch(work->capture, entry.epoch))
        return !end && chunk->track ? CHUNK_UNFINISHED : CHUNK_DAMAGED;
    work->last_index = chunk->offset;
    work->capture->readable_end = end;
    return CHUNK_WHOLE;
}

static enum chunk_state visit_chunks(struct opening *work)
{
    struct capture *capture = work->capture;
    struct chunk chunk;
    enum chunk_state state;
    while ((state = chunk_read_header(capture->fd, capture->readable_end, work->end, &chunk)) ==
           CHUNK_WHOLE) {
        if (chunk.kind == CHUNK_CATALOG && !read_catalog_chunk(work, &chunk))
            return CHUNK_DAMAGED;
        if (chunk.kind == CHUNK_INDEX && (state = take_index_chunk(work, &chunk)) != CHUNK_WHOLE)
            return state;
        if (chunk.kind == CHUNK_EVENTS)
            count_event_bytes(capture, chunk.track, chunk.content_bytes);
        if (chunk.kind <= CHUNK_END)
            capture->end_ns = MAX(capture->end_ns, chunk.last_ns);
        capture->complete |= chunk.kind == CHUNK_END;
        capture->readable_end = MAX(capture->readable_end, chunk_end(&chunk));
    }
    return state;
}

// A draft holds from the chunks that it was written behind until the next epoch is closed.
static void take_draft(struct opening *work, struct draft *draft)
{
    struct capture *capture = work->capture;
    uint64_t written_at = capture_offset(capture, draft->size_bytes);
    struct cursor in = cursor_over(buffer_bytes(&draft->content));
    capture->draft = draft->content;
    if (capture->complete || written_at <= work->last_index || written_at > capture->readable_end ||
        !catalog_decode(&capture->catalog, cursor_sized(&in)))
        return;
    capture->end_ns = MAX(capture->end_ns, draft->settled_ns);
    capture->draft_totals = cursor_sized(&in);
    capture->draft_edges = cursor_sized(&in);
    struct epoch epoch;
    epoch_decode(&epoch, &in);
    if (!in.failed)
        add_epoch(capture, epoch);
}

enum chunk_state capture_read_contents(struct capture *capture, uint64_t end)
{
    // In this order, nothing that a recorder is writing can lead beyond the end.
    struct root root = root_read(capture->fd, capture_offset(capture, 0));
    struct draft draft = draft_read(capture->fd, capture_offset(capture, 0), &root);
    off_t file_bytes = lseek(capture->fd, 0, SEEK_END);
    struct opening work = {.capture = capture,
                           .end = end ? end : (uint64_t)MAX(file_bytes, 0),
                           .unpacker = ZSTD_createDCtx()};
    capture->readable_end = capture->first_chunk;
    if (!follow_index(&work, root.index))
        forget_all(&work);
    enum chunk_state state = visit_chunks(&work);
    take_draft(&work, &draft);
    ZSTD_freeDCtx(work.unpacker);
    buffer_free(&work.content);
    catalog_settle(&capture->catalog);
    return state;
}

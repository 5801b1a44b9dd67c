#include "capture/epochs/writing.h"

#include <unistd.h>

#include "capture/epochs/coded_totals.h"
#include "capture/epochs/edges.h"
#include "capture/writer.h"

// A reader of a run that is cut short, or still goes on, merges at most this many epochs.
#define EPOCHS_PER_SUM 64
// So few are merged faster than their sum is worth its room.
#define FEW_EPOCHS 8
// A byte of a draft takes some 20 ns to make, so this holds drafts to 1% of a core.
#define DRAFT_PAUSE_NS_PER_BYTE 2000
// A program fills its buffer in a few ms, and then waits. These take one.
#define EVENTS_SUMMED_AT_ONCE 250000
// Summing goes this part faster than the events come, until it has caught up.
#define CATCH_UP_PARTS 8

static void overwrite(struct writer *writer, uint64_t offset, const void *data, size_t size)
{
    if (!writer->error && pwrite(writer->fd, data, size, (off_t)offset) != (ssize_t)size)
        writer->error = error_errno("cannot write %s", writer->path);
}

static void write_root(struct writer *writer)
{
    uint8_t bytes[ROOT_BYTES];
    root_encode(&writer->index.root, bytes);
    overwrite(writer, CAPTURE_HEADER_BYTES + CHUNK_HEADER_BYTES, bytes, sizeof bytes);
}

static uint64_t append_slot(struct writer *writer, size_t bytes)
{
    struct chunk chunk = {.kind = CHUNK_SLOT, .packed_bytes = (uint32_t)bytes};
    chunk_write_header(&chunk, &writer->packed);
    VEC_REACH(writer->packed, CHUNK_HEADER_BYTES + bytes - 1);
    return writer_append_packed(writer, chunk);
}

void writer_begin_epochs(struct writer *writer)
{
    epochs_begin(&writer->epochs, &writer->catalog);
    writer->epochs.is_by_time = writer->limits.summary_only;
    append_slot(writer, ROOT_BYTES);
}

void writer_list_chunk(struct writer *writer, const struct chunk *chunk)
{
    struct epoch_writing *index = &writer->index;
    if (chunk->kind == CHUNK_CATALOG)
        VEC_PUSH(index->entry.catalog_chunks, chunk->offset);
    if (chunk->kind == CHUNK_EVENTS)
        map_put(&index->event_bytes, chunk->track,
                map_get(&index->event_bytes, chunk->track) + chunk->content_bytes);
    if (chunk->kind <= CHUNK_END)
        index->entry.latest_ns = MAX(index->entry.latest_ns, chunk->last_ns);
}

static uint64_t append_long(struct writer *writer, enum chunk_kind kind,
                            const struct buffer *content)
{
    uint64_t offset = writer->size_bytes;
    for (size_t at = 0; at < content->count; at += LONG_CONTENT_PART_BYTES) {
        size_t left = content->count - at;
        struct chunk chunk = {.kind = kind,
                              .track = (uint32_t)((left - 1) / LONG_CONTENT_PART_BYTES)};
        writer_pack(writer, &chunk,
                    (struct bytes){content->items + at, MIN(left, LONG_CONTENT_PART_BYTES)}, 0);
        writer_append_packed(writer, chunk);
    }
    return offset;
}

struct coded_epoch {
    struct edges edges;
    struct totals totals;
    struct buffer totals_bytes, edges_bytes;
};

static void coded_epoch_make(struct coded_epoch *coded, const struct accumulator *sums,
                             uint64_t end_ns)
{
    *coded = (struct coded_epoch){0};
    edges_take(&coded->edges, sums, end_ns);
    edges_encode(&coded->edges, end_ns, &coded->edges_bytes);
    totals_copy_used(&coded->totals, &sums->totals);
    totals_encode(&coded->totals, &coded->totals_bytes);
}

static void coded_epoch_free(struct coded_epoch *coded)
{
    edges_free(&coded->edges);
    totals_free(&coded->totals);
    buffer_free(&coded->totals_bytes);
    buffer_free(&coded->edges_bytes);
}

static uint64_t coded_bytes(const struct coded_epoch *coded)
{
    return coded->totals_bytes.count + coded->edges_bytes.count;
}

static struct epoch_chunks append_coded(struct writer *writer, const struct coded_epoch *coded)
{
    uint64_t totals = append_long(writer, CHUNK_TOTALS, &coded->totals_bytes);
    return (struct epoch_chunks){.totals = totals,
                                 .edges = append_long(writer, CHUNK_EDGES, &coded->edges_bytes)};
}

static struct epoch open_epoch(const struct writer *writer, const struct edges *edges)
{
    struct epoch epoch = writer->epochs.open;
    epoch.has_detail &= !writer_leaves_events_out(writer);
    epoch.reach_ns = edges->crossings.reach_ns;
    epoch.catalog_ns = MAX(writer->settled_ns, epoch.end_ns - 1);
    epoch.is_split = edges->is_split;
    epoch.closed_at = writer->size_bytes;
    epoch.later_events = MIN(grouped_merger_least_offset(&writer->epochs.merger), epoch.closed_at);
    return epoch;
}

static void append_index(struct writer *writer, struct epoch epoch)
{
    struct epoch_writing *index = &writer->index;
    struct index_entry *entry = &index->entry;
    entry->epoch = epoch;
    entry->previous = index->root.index;
    for (size_t i = 0; i < index->event_bytes.capacity; i++)
        if (index->event_bytes.entries[i].value)
            VEC_PUSH(entry->event_bytes, {.track = index->event_bytes.entries[i].key,
                                          .bytes = index->event_bytes.entries[i].value});
    SCOPED_BUFFER(content);
    index_entry_encode(entry, &content);
    index->root.index = append_long(writer, CHUNK_INDEX, &content);
    write_root(writer);
    entry->catalog_chunks.count = entry->event_bytes.count = 0;
    map_free(&index->event_bytes);
}

// Under --max-size, half of the file is left to the events.
static bool has_room_for(const struct writer *writer, uint64_t bytes)
{
    return !writer->limits.max_bytes || writer->size_bytes + bytes < writer->limits.max_bytes / 2;
}

static void close_epoch(struct writer *writer, bool is_last)
{
    struct epoch_summing *epochs = &writer->epochs;
    struct epoch_writing *index = &writer->index;
    SCOPED(coded_epoch_free) struct coded_epoch coded;
    coded_epoch_make(&coded, &epochs->sums, epochs->open.end_ns);
    struct epoch epoch = open_epoch(writer, &coded.edges);
    index->is_out_of_room |= !has_room_for(writer, coded_bytes(&coded));
    if (index->is_out_of_room && (!is_last || epoch.has_detail))
        return;
    writer_write_catalog(writer);
    epoch.own = append_coded(writer, &coded);
    epochs_advance(epochs, &coded.edges, &coded.totals, coded_bytes(&coded));
    index->count++;
    if (!writer->limits.max_bytes &&
        (is_last ? index->count > FEW_EPOCHS : index->count % EPOCHS_PER_SUM == 0)) {
        SCOPED(coded_epoch_free) struct coded_epoch so_far;
        coded_epoch_make(&so_far, &epochs->whole, epoch.end_ns);
        epoch.so_far = append_coded(writer, &so_far);
    }
    append_index(writer, epoch);
}

static void sum_until(struct writer *writer, uint64_t settled_ns)
{
    while (!writer->index.is_out_of_room && epochs_sum_until(&writer->epochs, settled_ns))
        close_epoch(writer, false);
    if (writer->index.is_out_of_room)
        epochs_sum_on(&writer->epochs, settled_ns);
}

void writer_sum_some(struct writer *writer, uint64_t events)
{
    struct epoch_writing *index = &writer->index;
    if (writer->epochs.open.end_ns >= index->summable_ns)
        return;
    index->spare_events += events + events / CATCH_UP_PARTS;
    uint64_t ns = epochs_time_for(&writer->epochs, &index->spare_events);
    if (ns)
        sum_until(writer, MIN(ns, index->summable_ns));
}

void writer_write_epochs(struct writer *writer, uint64_t settled_ns, bool is_awaited)
{
    struct epoch_writing *index = &writer->index;
    sum_until(writer, is_awaited ? settled_ns : index->summable_ns);
    index->summable_ns = settled_ns;
    index->spare_events = 0;
    writer_sum_some(writer, EVENTS_SUMMED_AT_ONCE);
}

// The changed items of the catalog, and then the open epoch, unless its events tell it.
static void encode_draft(struct writer *writer, struct buffer *out)
{
    SCOPED_BUFFER(changes);
    catalog_encode_changed(&writer->catalog, &changes);
    const struct epoch *open = &writer->epochs.open;
    bool has_epoch =
        (!open->has_detail || writer_leaves_events_out(writer)) && open->end_ns > open->start_ns;
    if (changes.count || has_epoch)
        buffer_sized(out, changes.items, changes.count);
    if (!has_epoch)
        return;
    SCOPED(coded_epoch_free) struct coded_epoch coded;
    coded_epoch_make(&coded, &writer->epochs.sums, open->end_ns);
    struct epoch epoch = open_epoch(writer, &coded.edges);
    buffer_sized(out, coded.totals_bytes.items, coded.totals_bytes.count);
    buffer_sized(out, coded.edges_bytes.items, coded.edges_bytes.count);
    epoch_encode(&epoch, out);
}

bool writer_write_draft(struct writer *writer, uint64_t settled_ns, bool is_awaited)
{
    struct epoch_writing *index = &writer->index;
    if (!is_awaited && settled_ns < index->draft_due_ns)
        return false;
    SCOPED_BUFFER(content);
    encode_draft(writer, &content);
    index->draft_due_ns = settled_ns + content.count * DRAFT_PAUSE_NS_PER_BYTE;
    if (!content.count || content.count > CHUNK_MAX_BYTES)
        return false;
    struct chunk chunk = {
        .kind = CHUNK_SLOT, .first_ns = writer->size_bytes, .last_ns = settled_ns};
    writer_pack(writer, &chunk, buffer_bytes(&content), 0);
    SCOPED(buffer_free) struct buffer packed = writer->packed;
    writer->packed = (struct buffer){0};

    size_t slot = index->next_slot;
    bool is_new = packed.count > index->slot_bytes[slot];
    if (is_new) {
        // The slots that a growing draft leaves behind are twice its size in all.
        size_t bytes = packed.count + packed.count / 2;
        if (!has_room_for(writer, bytes))
            return false;
        index->root.drafts[slot] = append_slot(writer, index->slot_bytes[slot] = bytes);
    }
    overwrite(writer, index->root.drafts[slot] + CHUNK_HEADER_BYTES, packed.items, packed.count);
    if (is_new)
        write_root(writer);
    index->next_slot = (slot + 1) % DRAFT_SLOTS;
    return true;
}

void writer_end_epochs(struct writer *writer, uint64_t end_ns)
{
    struct epoch_writing *index = &writer->index;
    writer->settled_ns = index->entry.latest_ns = end_ns = MAX(end_ns, index->entry.latest_ns);
    sum_until(writer, end_ns);
    epochs_sum_rest(&writer->epochs, MIN(end_ns, UINT64_MAX - 1) + 1);
    close_epoch(writer, true);
}

void writer_free_epochs(struct writer *writer)
{
    epochs_free(&writer->epochs);
    index_entry_free(&writer->index.entry);
    map_free(&writer->index.event_bytes);
}

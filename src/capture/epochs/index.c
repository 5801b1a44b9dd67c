#include "capture/epochs/index.h"

#include "capture/epochs/coding.h"

// clang-format off
#define EPOCH_ROW(F) \
    F(start_ns) F(end_ns) F(reach_ns) F(events) F(has_detail) F(is_split) F(is_inexact) \
    F(own.totals) F(own.edges) F(so_far.totals) F(so_far.edges) F(closed_at) F(later_events) \
    F(catalog_ns)
// clang-format on

void epoch_encode(const struct epoch *epoch, struct buffer *out)
{
    const struct epoch *row = epoch;
    EPOCH_ROW(PUT_FIELD);
}

void epoch_decode(struct epoch *epoch, struct cursor *in)
{
    struct epoch *row = epoch;
    *row = (struct epoch){0};
    EPOCH_ROW(GET_FIELD);
    require(in, row->start_ns < row->end_ns);
}

void index_entry_encode(const struct index_entry *entry, struct buffer *out)
{
    buffer_varint(out, entry->previous);
    buffer_varint(out, entry->latest_ns);
    PUT_EACH (entry->catalog_chunks)
        buffer_varint(out, *row);
    PUT_EACH (entry->event_bytes) {
        PUT_FIELD(track);
        PUT_FIELD(bytes);
    }
    epoch_encode(&entry->epoch, out);
}

bool index_entry_decode(struct index_entry *entry, struct bytes encoded)
{
    struct cursor cursor = cursor_over(encoded), *in = &cursor;
    *entry = (struct index_entry){.previous = cursor_varint(in)};
    entry->latest_ns = cursor_varint(in);
    GET_EACH (entry->catalog_chunks)
        *row = cursor_varint(in);
    GET_EACH (entry->event_bytes) {
        GET_FIELD(track);
        GET_FIELD(bytes);
    }
    epoch_decode(&entry->epoch, in);
    return !in->failed;
}

void index_entry_free(struct index_entry *entry)
{
    VEC_FREE(entry->catalog_chunks);
    VEC_FREE(entry->event_bytes);
}

uint64_t long_content_read(int fd, uint64_t offset, uint64_t file_bytes, enum chunk_kind kind,
                           struct buffer *content)
{
    SCOPED_BUFFER(part);
    struct chunk chunk;
    content->count = 0;
    do {
        struct buffer *into = content->count ? &part : content;
        if (offset >= file_bytes ||
            chunk_read_header(fd, offset, file_bytes, &chunk) != CHUNK_WHOLE ||
            chunk.kind != kind || !chunk_read_content(fd, &chunk, NULL, into))
            return 0;
        if (into == &part)
            buffer_append(content, part.items, part.count);
        offset = chunk_end(&chunk);
    } while (chunk.track);
    return offset;
}

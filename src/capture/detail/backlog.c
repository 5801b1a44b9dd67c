#include "capture/detail/backlog.h"

// What a chunk takes besides its content, in memory and about as much in the file.
#define CHUNK_OVERHEAD_BYTES 200

void backlog_add(struct backlog *backlog, const struct chunk *chunk, struct bytes content)
{
    SCOPED_BUFFER(copy);
    buffer_append(&copy, content.data, content.size);
    merger_add(&backlog->merger, chunk, &copy, 0);
    VEC_PUSH(backlog->chunks, {.first_ns = chunk->first_ns,
                               .last_ns = chunk->last_ns,
                               .bytes = content.size + CHUNK_OVERHEAD_BYTES});
    backlog->bytes += VEC_LAST(backlog->chunks).bytes;
}

double backlog_bytes_between(const struct backlog *backlog, uint64_t from_ns, uint64_t to_ns)
{
    double bytes = 0;
    VEC_EACH (chunk, backlog->chunks) {
        uint64_t ns = excess(MIN(chunk->last_ns + 1, to_ns), MAX(chunk->first_ns, from_ns));
        if (ns)
            bytes +=
                (double)chunk->bytes * (double)ns / (double)(chunk->last_ns + 1 - chunk->first_ns);
    }
    return bytes;
}

uint64_t backlog_start_of_last(const struct backlog *backlog, double bytes, uint64_t from_ns,
                               uint64_t to_ns)
{
    if (backlog_bytes_between(backlog, from_ns, to_ns) <= bytes)
        return from_ns;
    uint64_t fitting_ns = to_ns;
    while (from_ns + NS_PER_US < fitting_ns) {
        uint64_t middle_ns = from_ns + (fitting_ns - from_ns) / 2;
        *(backlog_bytes_between(backlog, middle_ns, to_ns) <= bytes ? &fitting_ns : &from_ns) =
            middle_ns;
    }
    return fitting_ns;
}

void backlog_forget_before(struct backlog *backlog, uint64_t ns)
{
    size_t count = 0;
    VEC_EACH (chunk, backlog->chunks) {
        if (chunk->last_ns >= ns)
            backlog->chunks.items[count++] = *chunk;
        else
            backlog->bytes -= chunk->bytes;
    }
    backlog->chunks.count = count;
}

void backlog_free(struct backlog *backlog)
{
    merger_free(&backlog->merger);
    VEC_FREE(backlog->chunks);
}

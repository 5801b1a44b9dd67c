#include "capture/bundle.h"

#include "base/files.h"
#include "capture/sums/pass.h"
#include "capture/sums/stored_totals.h"

#define CATALOG_CHUNK_BYTES MIB
#define COPY_BYTES MIB

static void add_header(struct buffer *out, const char *magic)
{
    buffer_append(out, magic, CAPTURE_MAGIC_BYTES);
    buffer_fixed(out, CAPTURE_VERSION, 4);
}

bool bundle_write_header(int fd)
{
    SCOPED_BUFFER(header);
    add_header(&header, BUNDLE_MAGIC);
    return fd_write_all(fd, header.items, header.count);
}

static void store_totals(struct capture *capture)
{
    struct catalog *catalog = &capture->catalog;
    if (fact_value(catalog, FACT_REDUCED) || fact_value(catalog, FACT_SUMMARY_ONLY))
        return;
    SCOPED(totals_free) struct totals totals;
    totals_load(&totals, catalog);
    struct pass_part part = {.totals = &totals,
                             .from_ns =
                                 MAX(capture->start_ns, fact_value(catalog, FACT_KEPT_FROM_NS)),
                             .to_ns = UINT64_MAX};
    run_pass(&(struct run){.items = capture, .count = 1}, (struct pass){.parts = &part});
    totals_store_final(&totals, catalog, part.from_ns, capture->end_ns);
    SCOPED_MEMORY char *damage = capture_damage_note(capture);
    if (damage)
        catalog_note(catalog, "%s", damage);
}

static struct error *add_catalog(struct buffer *out, struct catalog *catalog)
{
    SCOPED_BUFFER(content);
    SCOPED_BUFFER(packed);
    ZSTD_CCtx *packer = ZSTD_createCCtx();
    catalog_forget_saved(catalog);
    struct error *error = NULL;
    while (!error && catalog_encode(catalog, &content, CATALOG_CHUNK_BYTES)) {
        error = chunk_pack(packer, &(struct chunk){.kind = CHUNK_CATALOG}, buffer_bytes(&content),
                           0, &packed);
        buffer_append(out, packed.items, packed.count);
    }
    ZSTD_freeCCtx(packer);
    return error;
}

static void copy(struct bundle_member *member, uint64_t start, uint64_t end)
{
    if (!member->copied.count || VEC_LAST(member->copied).end != start)
        VEC_PUSH(member->copied, {.start = start});
    VEC_LAST(member->copied).end = end;
    member->bytes += end - start;
}

static struct error *add_with_totals(struct bundle_member *member, struct capture *capture)
{
    store_totals(capture);
    fact_set(&capture->catalog, FACT_REDUCED, 1);
    add_header(&member->head, CAPTURE_MAGIC);
    struct chunk chunk;
    for (uint64_t offset = capture->first_chunk;
         chunk_read_header(capture->fd, offset, capture->readable_end, &chunk) == CHUNK_WHOLE;
         offset = chunk_end(&chunk))
        if (chunk.kind != CHUNK_CATALOG && chunk.kind <= CHUNK_END)
            copy(member, offset, chunk_end(&chunk));
    return add_catalog(&member->head, &capture->catalog);
}

struct error *bundle_member_make(struct bundle_member *member, struct capture *capture)
{
    *member = (struct bundle_member){.capture = capture};
    buffer_fixed(&member->head, 0, BUNDLE_SIZE_BYTES);
    // The index holds wherever its capture lies.
    if (capture->epochs.count)
        copy(member, capture_offset(capture, 0), capture->readable_end);
    else
        TRY(add_with_totals(member, capture));
    member->bytes += member->head.count;
    fixed_write(member->head.items, member->bytes - BUNDLE_SIZE_BYTES, BUNDLE_SIZE_BYTES);
    return NULL;
}

struct error *bundle_member_write(const struct bundle_member *member, int fd, const char *path,
                                  struct progress_meter *progress)
{
    if (!fd_write_all(fd, member->head.items, member->head.count))
        return error_errno("cannot write %s", path);
    meter_advance(progress, member->head.count);
    SCOPED_BUFFER(bytes);
    VEC_EACH (range, member->copied) {
        for (uint64_t offset = range->start; offset < range->end; offset += COPY_BYTES) {
            size_t size = MIN(range->end - offset, COPY_BYTES);
            if (!fd_read_at(member->capture->fd, buffer_room(&bytes, size), size, offset))
                return error_errno("cannot read %s", member->capture->path);
            if (!fd_write_all(fd, bytes.items, size))
                return error_errno("cannot write %s", path);
            meter_advance(progress, size);
        }
    }
    return NULL;
}

void bundle_member_free(struct bundle_member *member)
{
    buffer_free(&member->head);
    VEC_FREE(member->copied);
}

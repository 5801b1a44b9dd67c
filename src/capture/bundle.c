#include "capture/bundle.h"

#include "base/files.h"
#include "capture/replay.h"
#include "capture/totals.h"

#define CATALOG_CHUNK_BYTES MIB

static void write_header(FILE *out, const char *magic)
{
    uint8_t header[CAPTURE_HEADER_BYTES];
    memcpy(header, magic, CAPTURE_MAGIC_BYTES); // NOLINT(bugprone-not-null-terminated-result)
    fixed_write(header + CAPTURE_MAGIC_BYTES, CAPTURE_VERSION, 4);
    fwrite(header, sizeof header, 1, out);
}

void bundle_write_header(FILE *out)
{
    write_header(out, BUNDLE_MAGIC);
}

static void reduce(struct capture *capture)
{
    struct catalog *catalog = &capture->catalog;
    if (fact_value(catalog, FACT_REDUCED))
        return;
    struct totals totals;
    totals_begin(&totals, catalog, MAX(capture->start_ns, fact_value(catalog, FACT_KEPT_FROM_NS)),
                 UINT64_MAX);
    capture_replay(capture, totals_sink(&totals));
    totals_end(&totals, capture->end_ns);
    fact_set(catalog, FACT_REDUCED, 1);
}

static void write_catalog(FILE *out, struct catalog *catalog)
{
    SCOPED_BUFFER(content);
    SCOPED_BUFFER(packed);
    ZSTD_CCtx *packer = ZSTD_createCCtx();
    catalog_forget_saved(catalog);
    while (catalog_encode(catalog, &content, CATALOG_CHUNK_BYTES)) {
        chunk_pack(packer, &(struct chunk){.kind = CHUNK_CATALOG}, buffer_bytes(&content), 0,
                   &packed);
        fwrite(packed.items, 1, packed.count, out);
    }
    ZSTD_freeCCtx(packer);
}

static struct error *copy_other_chunks(FILE *out, const struct capture *capture)
{
    SCOPED_BUFFER(bytes);
    struct chunk chunk;
    for (uint64_t offset = capture->first_chunk;
         chunk_read_header(capture->fd, offset, capture->readable_end, &chunk) == CHUNK_WHOLE;
         offset = chunk_end(&chunk)) {
        size_t size = chunk.kind == CHUNK_CATALOG ? 0 : chunk_end(&chunk) - offset;
        if (size && !fd_read_at(capture->fd, buffer_room(&bytes, size), size, offset))
            return error_errno("cannot read %s", capture->path);
        if (size)
            fwrite(bytes.items, 1, size, out);
    }
    return NULL;
}

struct error *bundle_add(FILE *out, struct capture *capture)
{
    reduce(capture);
    uint8_t size[BUNDLE_SIZE_BYTES] = {0};
    long start = ftell(out);
    fwrite(size, sizeof size, 1, out);
    write_header(out, CAPTURE_MAGIC);
    write_catalog(out, &capture->catalog);
    TRY(copy_other_chunks(out, capture));
    fixed_write(size, (uint64_t)(ftell(out) - start) - sizeof size, sizeof size);
    if (start < 0 || fseek(out, start, SEEK_SET) < 0)
        return error_errno("cannot write the merged run");
    fwrite(size, sizeof size, 1, out);
    fseek(out, 0, SEEK_END);
    return NULL;
}

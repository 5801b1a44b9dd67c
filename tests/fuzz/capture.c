// Reads a capture, and makes every view and export of it. Unless the input begins as a file does,
// it is a row of chunks that are not packed yet, so that no checksum stops a mutation: for each a
// kind and a track of one byte, two times of eight, a size of two, and the content.
#include "analysis/views/views.h"
#include "export/exporters.h"
#include "export/text/summary.h"
#include "fuzz.h"
#include "omnitrace/stand_in.h"

static void pack(struct cursor in, struct buffer *file)
{
    static ZSTD_CCtx *packer;
    packer = packer ? packer : ZSTD_createCCtx();
    SCOPED_BUFFER(packed);
    buffer_append(file, CAPTURE_MAGIC, CAPTURE_MAGIC_BYTES);
    buffer_fixed(file, CAPTURE_VERSION, 4);
    while (cursor_left(&in)) {
        struct chunk chunk = {cursor_u8(&in)};
        chunk.track = cursor_u8(&in);
        chunk.first_ns = cursor_fixed(&in, 8);
        chunk.last_ns = cursor_fixed(&in, 8);
        error_free(chunk_pack(packer, &chunk, cursor_bytes(&in, cursor_fixed(&in, 2)), 0, &packed));
        buffer_append(file, packed.items, packed.count);
    }
}

static void read_all(struct export_request *request)
{
    const struct profile *profile;
    struct error *error = export_request_profile(request, &profile);
    error_free(error);
    if (error)
        return;
    summary_print(request->out, profile);
    // The report has every view. OTF2 needs a folder, and walks the events as rocpd does.
    for (const struct exporter *exporter = exporters; exporter->name; exporter++) {
        if (exporter->write != export_sqlite && exporter->write != export_lcov &&
            exporter->write != export_otf2)
            error_free(exporter->write(request));
        free(EXCHANGE(request->remark, NULL));
    }
}

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerInitialize(UNUSED int *count, UNUSED char ***arguments)
{
    stand_in_register_exporters();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER(file);
    if (size >= 4 && memcmp(data, CAPTURE_MAGIC, 4) == 0)
        buffer_append(&file, data, size);
    else
        pack(cursor_over((struct bytes){data, size}), &file);
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    SCOPED(run_close) capture_vec captures = {0};
    struct error *error = run_open(&captures, file_of(buffer_bytes(&file)));
    const struct run run = run_of(&captures);
    SCOPED(export_request_free)
    struct export_request request = {
        .run = &run, .settings = &settings, .out = fopen("/dev/null", "w")};
    if (!error)
        read_all(&request);
    error_free(error);
    fclose(request.out);
    return 0;
}

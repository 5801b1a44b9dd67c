// Reads a capture, and makes every view and export of it. Unless the input begins as a file does,
// it is a row of chunks that are not packed yet, so that no checksum stops a mutation: for each a
// kind and a track of one byte, two times of eight, a size of two, and the content.
#include "analysis/views.h"
#include "export/exporters.h"
#include "export/summary.h"
#include "fuzz.h"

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
        chunk_pack(packer, &chunk, cursor_bytes(&in, cursor_fixed(&in, 2)), 0, &packed);
        buffer_append(file, packed.items, packed.count);
    }
}

static void read_all(struct export_job *job)
{
    const struct profile *profile;
    struct error *error = export_job_profile(job, &profile);
    error_free(error);
    if (error)
        return;
    summary_print(job->out, profile);
    // The report has every view.
    for (const struct exporter *exporter = exporters; exporter->name; exporter++) {
        if (exporter->write != export_sqlite && exporter->write != export_lcov)
            error_free(exporter->write(job));
        free(EXCHANGE(job->remark, NULL));
    }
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
    SCOPED(run_close) capture_vec run = {0};
    SCOPED(export_job_free) struct export_job job = {&run, &settings, fopen("/dev/null", "w")};
    struct error *error = run_open(&run, file_of(buffer_bytes(&file)));
    if (!error)
        read_all(&job);
    error_free(error);
    fclose(job.out);
    return 0;
}

#include "export/exporters.h"

#include "base/files.h"
#include "base/spelling.h"

#define EXPORTER_ENTRY(name, file_name, description) {#name, file_name, description, export_##name},
const struct exporter exporters[] = {EXPORTERS(EXPORTER_ENTRY){0}};

struct error *exporter_find(const char *name, const struct exporter **exporter)
{
    struct nearest nearest = {.typed = name};
    for (*exporter = exporters; (*exporter)->name; ++*exporter) {
        if (strcmp((*exporter)->name, name) == 0)
            return NULL;
        nearest_consider(&nearest, (*exporter)->name);
    }
    return error_usage("unknown export format %s; did you mean %s?", name, nearest.name);
}

struct error *exporter_write(const struct exporter *exporter, struct export_job *job,
                             const char *path)
{
    struct output output;
    TRY(output_open(&output, path, 0666));
    job->out = output.file;
    return output_close(&output, exporter->write(job));
}

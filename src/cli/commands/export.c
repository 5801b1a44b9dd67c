#include <signal.h>
#include <sys/stat.h>

#include "analysis/waits/clocks.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "export/exporters.h"

// The format whose usual file has the same ending, or else the first.
static const struct exporter *exporter_by_ending(const char *path)
{
    const char *ending = strrchr(path, '.');
    for (const struct exporter *exporter = exporters; ending && exporter->name; exporter++)
        if (exporter->file_name && text_ends_with(exporter->file_name, ending))
            return exporter;
    return exporters;
}

struct error *command_export(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    const struct exporter *exporter = exporter_by_ending(settings->output);
    if (*settings->format)
        TRY(exporter_find(settings->format, &exporter));
    if (!*settings->output)
        return error_usage("name the file to write with -o; - is standard output");
    SCOPED(run_close) capture_vec captures = {0};
    TRY(runs_open(&captures, &invocation->line.operands));
    if (exporter_needs_aligned_clocks(exporter))
        clocks_align(&captures);
    const struct run run = run_of(&captures);
    struct stat output, input;
    VEC_EACH (capture, run)
        if (stat(settings->output, &output) == 0 && fstat(capture->fd, &input) == 0 &&
            output.st_ino == input.st_ino && output.st_dev == input.st_dev)
            return error_usage("%s is the capture itself; choose another output", settings->output);

    signal(SIGXFSZ, SIG_IGN);
    SCOPED(export_request_free) struct export_request request = {.run = &run, .settings = settings};
    TRY(exporter_write(exporter, &request, settings->output));
    if (!*settings->format)
        log_message("%s has the format %s; --format chooses another", settings->output,
                    exporter->name);
    if (request.remark)
        log_message("%s: %s", settings->output, request.remark);
    free(request.remark);
    VEC_EACH (capture, run) {
        for (uint32_t id = 1; id < note_count(&capture->catalog); id++)
            log_message("note: %s",
                        catalog_text(&capture->catalog, note_at(&capture->catalog, id)->text));
        SCOPED_MEMORY char *damage = capture_damage_note(capture);
        if (damage)
            log_message("note: %s", damage);
    }
    return NULL;
}

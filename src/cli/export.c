#include <signal.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/runs.h"
#include "export/exporters.h"

struct error *command_export(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    const struct exporter *exporter;
    TRY(exporter_find(*settings->format ? settings->format : exporters[0].name, &exporter));
    if (!*settings->output)
        return error_usage("name the file to write with -o; - is standard output");
    SCOPED(run_close) capture_vec run = {0};
    TRY(runs_open(&run, &invocation->line.operands));
    struct stat output, input;
    VEC_EACH (capture, run)
        if (stat(settings->output, &output) == 0 && fstat(capture->fd, &input) == 0 &&
            output.st_ino == input.st_ino && output.st_dev == input.st_dev)
            return error_usage("%s is the capture itself; choose another output", settings->output);

    signal(SIGXFSZ, SIG_IGN);
    SCOPED(export_job_free) struct export_job job = {&run, settings};
    TRY(exporter_write(exporter, &job, settings->output));
    if (job.remark)
        complain("%s: %s", settings->output, job.remark);
    free(job.remark);
    VEC_EACH (capture, run)
        for (uint32_t id = 1; id < note_count(&capture->catalog); id++)
            complain("note: %s",
                     catalog_text(&capture->catalog, note_at(&capture->catalog, id)->text));
    return NULL;
}

#include "export/exporters.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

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

struct error *export_job_profile(struct export_job *job, const struct profile **profile)
{
    struct error *error =
        job->profile ? NULL
                     : profile_load(job->profile = NEW(struct profile), job->run, job->settings);
    if (error)
        export_job_free(job);
    *profile = job->profile;
    return error;
}

void export_job_free(struct export_job *job)
{
    if (job->profile)
        profile_free(job->profile);
    free(EXCHANGE(job->profile, NULL));
}

struct error *exporter_write(const struct exporter *exporter, struct export_job *job,
                             const char *path)
{
    struct output output;
    TRY(output_open(&output, path, 0666));
    job->out = output.file;
    return output_close(&output, exporter->write(job));
}

struct error *exporter_append(const struct exporter *exporter, struct export_job *job,
                              const char *path)
{
    static off_t start, end = -1;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || !(job->out = fdopen(fd, "a")))
        return error_errno("cannot write %s", path);
    flock(fd, LOCK_EX);
    off_t size = lseek(fd, 0, SEEK_END);
    start = size == end && ftruncate(fd, start) == 0 ? start : size;
    struct error *error = exporter->write(job);
    if ((fflush(job->out) != 0 || ferror(job->out)) && !error)
        error = error_errno("cannot write %s", path);
    end = lseek(fd, 0, SEEK_END);
    fclose(job->out);
    return error;
}

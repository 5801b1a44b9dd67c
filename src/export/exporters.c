#include "export/exporters.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "analysis/summaries/io_times.h"
#include "base/files.h"
#include "base/spelling.h"

#define EXPORTER_ENTRY(name, file_name, description) {#name, file_name, description, export_##name},
#define EXPORTER_NUMBER(name, ...) EXPORTER_NUMBER_##name,
enum { EXPORTERS(EXPORTER_NUMBER) BUILT_IN_EXPORTERS };
// Room for the few formats that are registered.
#define MOST_EXPORTERS (BUILT_IN_EXPORTERS + 4)

static struct exporter table[MOST_EXPORTERS + 1] = {EXPORTERS(EXPORTER_ENTRY)};
static size_t table_count = BUILT_IN_EXPORTERS;
const struct exporter *const exporters = table;

void exporter_register(struct exporter exporter)
{
    if (table_count == MOST_EXPORTERS)
        abort();
    table[table_count++] = exporter;
}

struct error *exporter_find(const char *name, const struct exporter **exporter)
{
    struct nearest nearest = {.typed = name};
    for (*exporter = exporters; (*exporter)->name; ++*exporter) {
        if (strcmp((*exporter)->name, name) == 0)
            return NULL;
        nearest_consider(&nearest, (*exporter)->name);
    }
    return error_unknown("export format", &nearest, "kymo export --help lists them");
}

bool exporter_shows_all_views(const struct exporter *exporter)
{
    return exporter->write == export_html || exporter->write == export_sqlite;
}

struct error *exporters_chosen(const struct settings *settings, exporter_vec *list)
{
    SCOPED_MEMORY char *names = text_copy(settings->export_formats);
    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, ",");
        if (*name && strcmp(name, "none") != 0)
            TRY(error_wrap(exporter_find(name, VEC_ADD(*list)), "--export"));
    }
    return NULL;
}

bool exporter_needs_aligned_clocks(const struct exporter *exporter)
{
    return exporter_shows_all_views(exporter) || exporter->write == export_perfetto ||
           exporter->write == export_rocpd || exporter->write == export_otf2 ||
           exporter->compares_nodes;
}

struct error *export_request_profile(struct export_request *request, const struct profile **profile)
{
    struct error *error =
        request->profile ? NULL
                         : profile_load_with(request->profile = NEW(struct profile), request->run,
                                             request->settings,
                                             request->shows_all_views ? io_times_consumer : NULL);
    if (error)
        export_request_free(request);
    *profile = request->profile;
    return error;
}

void export_request_free(struct export_request *request)
{
    if (request->profile)
        profile_free(request->profile);
    free(EXCHANGE(request->profile, NULL));
}

struct error *exporter_write(const struct exporter *exporter, struct export_request *request,
                             const char *path)
{
    struct output output = {0};
    bool is_one_file = exporter->write != export_otf2;
    if (is_one_file)
        TRY(output_open(&output, path, 0666));
    request->out = output.file;
    request->path = is_one_file ? output.temporary_path : path;
    request->shows_all_views |= exporter_shows_all_views(exporter);
    struct error *error = exporter->write(request);
    request->path = NULL;
    return output_close(&output, error);
}

struct error *export_through_path(struct export_request *request,
                                  struct error *(*write)(struct export_request *request,
                                                         const char *path))
{
    if (request->path)
        return write(request, request->path);
    SCOPED_MEMORY char *path = NULL;
    SCOPED_FD int fd = file_make_temporary(&path);
    if (fd < 0)
        return error_errno("cannot create %s", path);
    struct error *error = write(request, path);
    unlink(path);
    char block[64 * KIB];
    for (ssize_t size; !error && (size = read(fd, block, sizeof block));)
        error = size < 0 || !fwrite(block, (size_t)size, 1, request->out)
                    ? error_errno("cannot write the export")
                    : NULL;
    return error;
}

struct error *exporter_append(const struct exporter *exporter, struct export_request *request,
                              const char *path)
{
    static off_t start, end = -1;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || !(request->out = fdopen(fd, "a")))
        return error_errno("cannot write %s", path);
    flock(fd, LOCK_EX);
    off_t size = lseek(fd, 0, SEEK_END);
    start = size == end && ftruncate(fd, start) == 0 ? start : size;
    struct error *error = exporter->write(request);
    if ((fflush(request->out) != 0 || ferror(request->out)) && !error)
        error = error_errno("cannot write %s", path);
    end = lseek(fd, 0, SEEK_END);
    fclose(request->out);
    return error;
}

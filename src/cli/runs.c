#include "cli/runs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/files.h"
#include "base/units.h"
#include "cli/progress.h"
#include "recorder/recorder.h"

#define DEFAULT_PARENT "kymo-output"
#define AWAIT_NS (10 * NS_PER_S)
#define AWAIT_POLL_US 5000

// When its newest capture was written; 0 if it has none.
static uint64_t captured_ns(const char *folder, const char *ignored_job)
{
    SCOPED_MEMORY char *ignored =
        ignored_job ? text_format(".%s" CAPTURE_SUFFIX, ignored_job) : NULL;
    SCOPED(text_vec_free) text_vec entries = folder_list(folder);
    uint64_t latest_ns = 0;
    struct stat status;
    VEC_EACH (entry, entries)
        if (text_ends_with(*entry, CAPTURE_SUFFIX) &&
            !(ignored && text_ends_with(*entry, ignored)) && stat(*entry, &status) == 0)
            latest_ns = MAX(latest_ns, timespec_to_ns(status.st_mtim) + 1);
    return latest_ns;
}

static struct error *make_default_folder(struct run_folder *folder, const char *program)
{
    char stamp[32];
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime(&now));
    const char *name = text_base_name(program);
    if (!folder_create(DEFAULT_PARENT))
        return error_errno("cannot create " DEFAULT_PARENT " here (choose a folder with -o)");
    for (int attempt = 1;; attempt++) {
        folder->path =
            text_format(attempt > 1 ? DEFAULT_PARENT "/%.64s-%s-%d" : DEFAULT_PARENT "/%.64s-%s",
                        name + strspn(name, "."), stamp, attempt);
        if ((folder->is_new = mkdir(folder->path, 0777) == 0))
            return NULL;
        if (errno != EEXIST)
            return error_errno("cannot create %s", folder->path);
        free(folder->path);
    }
}

char *run_folder_of_job(const struct settings *settings, const char *job)
{
    return *settings->output ? text_copy(settings->output)
                             : text_format(DEFAULT_PARENT "/job-%s", job);
}

struct error *run_folder_make(struct run_folder *folder, const struct settings *settings,
                              const char *program, const char *job)
{
    *folder = (struct run_folder){0};
    if (!*settings->output && !job)
        return make_default_folder(folder, program);
    folder->path = run_folder_of_job(settings, job);
    folder->is_new = access(folder->path, F_OK) < 0;
    if (!folder_create(folder->path))
        return error_errno("cannot create %s", folder->path);
    return !settings->causal && captured_ns(folder->path, job)
               ? error_usage("%s already holds a run; remove it, or choose another folder",
                             folder->path)
               : NULL;
}

struct error *run_folder_make_temporary(struct run_folder *folder)
{
    const char *parent = getenv("TMPDIR");
    *folder = (struct run_folder){
        text_format("%s/kymo-XXXXXX", parent && *parent ? parent : "/tmp"), true};
    return mkdtemp(folder->path) ? NULL : error_errno("cannot create %s", folder->path);
}

void run_folder_discard(const struct run_folder *folder, const char *capture_path)
{
    if (capture_path)
        unlink(capture_path);
    if (folder->is_new && rmdir(folder->path) == 0 && text_after(folder->path, DEFAULT_PARENT "/"))
        rmdir(DEFAULT_PARENT);
}

// By its last chunk, since locks do not reach across the nodes of every file system.
static bool is_complete(const char *path)
{
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t size = fd < 0 ? 0 : (uint64_t)lseek(fd, 0, SEEK_END);
    struct chunk last;
    return chunk_read_header(fd, excess(size, CHUNK_HEADER_BYTES), size, &last) == CHUNK_WHOLE &&
           last.kind == CHUNK_END;
}

bool run_folder_await(const char *folder)
{
    SCOPED(text_vec_free) text_vec files = {0};
    error_free(run_list_files(folder, &files));
    uint64_t deadline_ns = now_ns() + AWAIT_NS;
    VEC_EACH (file, files)
        while (!is_complete(*file) && now_ns() < deadline_ns)
            usleep(AWAIT_POLL_US);
    return files.count;
}

static struct error *open_flushed(capture_vec *run, const char *path)
{
    size_t first = run->count;
    TRY(run_open(run, path));
    for (struct capture *capture = run->items + first; capture < run->items + run->count;
         capture++) {
        if (!capture->being_recorded)
            continue;
        SCOPED_MEMORY char *capture_path = text_copy(capture->path);
        recorder_request_flush(fact_text(&capture->catalog, FACT_SOCKET));
        capture_close(capture);
        TRY(capture_open(capture, capture_path));
    }
    run_shift_by_calendar(run);
    return NULL;
}

struct error *runs_open(capture_vec *run, const text_vec *paths)
{
    progress_show_on_terminal();
    VEC_EACH (path, *paths)
        TRY(open_flushed(run, *path));
    if (paths->count)
        return NULL;
    SCOPED(text_vec_free) text_vec folders = folder_list(DEFAULT_PARENT);
    const char *latest = NULL;
    uint64_t latest_ns = 0;
    VEC_EACH (folder, folders) {
        uint64_t ns = captured_ns(*folder, NULL);
        latest = ns && ns >= latest_ns ? *folder : latest;
        latest_ns = MAX(latest_ns, ns);
    }
    return latest ? open_flushed(run, latest)
                  : error_new("there is no run under " DEFAULT_PARENT
                              "/; name one, or record one with kymo run");
}

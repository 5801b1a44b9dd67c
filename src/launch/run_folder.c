#include "launch/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bare/sys.h"
#include "bare/text.h"
#include "base/files.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/reader.h"
#include "launch/process/signals.h"

#define IGNORE_FILE DEFAULT_PARENT "/.gitignore"
// How long other nodes get to complete their captures, and how often a file server is asked.
#define AWAIT_NS (10 * NS_PER_S)
#define AWAIT_POLL_US 5000
// Recorders write twice a second. The rest allows for a file server's caches and clock.
#define SILENCE_NS (10 * NS_PER_S)
// How long after the first a launcher may start a rank.
#define LAUNCH_SPREAD_NS (60 * NS_PER_S)
// Time for a command to start and look at its folder. A node that crashes before loses the capture.
#define MOST_DEFERRAL_NS (5 * NS_PER_S)

static text_vec list_captures(const char *path)
{
    text_vec files = {0};
    error_free(run_list_files(path, &files));
    return files;
}

static uint64_t written_ns(const char *file)
{
    struct stat status;
    return stat(file, &status) == 0 ? timespec_to_ns(status.st_mtim) + 1 : 0;
}

uint64_t run_folder_written_ns(const char *path)
{
    SCOPED(text_vec_free) text_vec entries = folder_list(path);
    uint64_t latest_ns = 0;
    VEC_EACH (entry, entries)
        if (text_ends_with(*entry, CAPTURE_SUFFIX))
            latest_ns = MAX(latest_ns, written_ns(*entry));
    return latest_ns;
}

bool run_folder_has_one_capture(const char *path)
{
    SCOPED(text_vec_free) text_vec files = list_captures(path);
    return files.count == 1;
}

// A capture's last chunk tells, since locks do not reach across the nodes of every file system.
static bool is_complete(const char *file)
{
    SCOPED_FD int fd = open(file, O_RDONLY | O_CLOEXEC);
    uint64_t size = fd < 0 ? 0 : (uint64_t)lseek(fd, 0, SEEK_END);
    struct chunk last;
    return chunk_read_header(fd, excess(size, CHUNK_HEADER_BYTES), size, &last) == CHUNK_WHOLE &&
           last.kind == CHUNK_END;
}

bool run_folder_is_being_recorded(const char *path)
{
    SCOPED(text_vec_free) text_vec files = list_captures(path);
    VEC_EACH (file, files)
        if (!is_complete(*file) && written_ns(*file) + SILENCE_NS > sys_clock_ns(CLOCK_REALTIME))
            return true;
    return false;
}

bool run_folder_await(const char *path)
{
    return run_folder_await_for(path, AWAIT_NS);
}

bool run_folder_await_for(const char *path, uint64_t most_ns)
{
    SCOPED(text_vec_free) text_vec files = list_captures(path);
    uint64_t deadline_ns = now_ns() + most_ns;
    VEC_EACH (file, files)
        while (!is_complete(*file) && now_ns() < deadline_ns)
            usleep(AWAIT_POLL_US);
    return files.count;
}

// Captures hold command lines and are large, so they stay out of version control.
static void write_ignore_file(void)
{
    SCOPED_FD int fd = open(IGNORE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    uint64_t mask = signals_before_write();
    // On a full disk, the recorder says what matters.
    if (fd >= 0 && !fd_write_all(fd, "*\n", 2))
        unlink(IGNORE_FILE);
    signals_after_write(mask);
}

static struct error *make_default_parent(struct run_folder *folder)
{
    if (!(folder->has_new_parent = mkdir(DEFAULT_PARENT, 0777) == 0))
        return errno == EEXIST
                   ? NULL
                   : error_errno("cannot create " DEFAULT_PARENT " here (choose a folder with -o)");
    write_ignore_file();
    return NULL;
}

// A `number` above 1 tells apart the runs of one second.
static char *dated_path(const char *parent, const char *program, int number)
{
    char stamp[32];
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime(&now));
    const char *name = text_base_name(program);
    return text_format(number > 1 ? "%s/%.64s-%s-%d" : "%s/%.64s-%s", parent,
                       name + strspn(name, "."), stamp, number);
}

static struct error *make_dated(struct run_folder *folder, const char *parent, const char *program)
{
    for (int attempt = 1;; attempt++) {
        free(folder->path);
        folder->path = dated_path(parent, program, attempt);
        if ((folder->is_new = mkdir(folder->path, 0777) == 0))
            return NULL;
        if (errno != EEXIST)
            return error_errno("cannot create %s", folder->path);
    }
}

static struct error *make_default(struct run_folder *folder, const char *program)
{
    struct error *error = make_default_parent(folder);
    error = error ? error : make_dated(folder, DEFAULT_PARENT, program);
    if (!error)
        return NULL;
    free(folder->path);
    struct error *second = run_folder_make_temporary(folder);
    if (second) {
        error_free(second);
        return error;
    }
    log_message("%s; this run goes to %s", error->message, folder->path);
    error_free(error);
    return NULL;
}

static bool is_current_folder_empty(void)
{
    DIR *here = opendir(".");
    if (!here)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(here)) &&
           (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))) {
    }
    bool is_empty = !entry;
    closedir(here);
    return is_empty;
}

bool run_folder_defer(struct run_folder *folder, const char *program)
{
    int fd = is_current_folder_empty() ? open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0666) : -1;
    // With no mkdir to reserve the name, the pid keeps it apart from that of another run.
    if (fd >= 0)
        *folder = (struct run_folder){.path = dated_path(DEFAULT_PARENT, program, getpid()),
                                      .unnamed_fd = fd,
                                      .due_ns = now_ns() + MOST_DEFERRAL_NS};
    return fd >= 0;
}

void run_folder_make_deferred(struct run_folder *folder, const char *capture_path, bool at_once)
{
    if (!folder->unnamed_fd || (!at_once && now_ns() < folder->due_ns && is_current_folder_empty()))
        return;
    SCOPED_FD int fd = EXCHANGE(folder->unnamed_fd, 0);
    SCOPED_MEMORY char *link = text_format(DESCRIPTOR_LINK "%d", fd);
    // If this fails, the writer treats the capture as one that was removed, and copies it there.
    if (!folder_create(folder->path))
        return;
    write_ignore_file();
    SYS(linkat, AT_FDCWD, link, AT_FDCWD, capture_path, AT_SYMLINK_FOLLOW);
}

static struct error *make_named(struct run_folder *folder)
{
    folder->is_new = access(folder->path, F_OK) < 0;
    return folder_create(folder->path) ? NULL : error_errno("cannot create %s", folder->path);
}

// The state of a capture in a folder. Of several captures, the one with the highest state decides.
enum occupant { OCCUPANT_FINISHED, OCCUPANT_RUNNING, OCCUPANT_SIBLING, OCCUPANT_STARTING };

static enum occupant classify_capture(const char *file, const char *command)
{
    if (is_complete(file))
        return OCCUPANT_FINISHED;
    uint64_t calendar_ns = sys_clock_ns(CLOCK_REALTIME);
    bool is_fresh = written_ns(file) + SILENCE_NS > calendar_ns;
    SCOPED(capture_close) struct capture capture;
    struct error *error = capture_open(&capture, file);
    bool is_blank = error || !*fact_text(&capture.catalog, FACT_HOST);
    error_free(error);
    if (is_blank)
        return is_fresh ? OCCUPANT_STARTING : OCCUPANT_FINISHED;
    struct utsname system;
    uname(&system);
    bool is_remote = !text_equal(fact_text(&capture.catalog, FACT_HOST), system.nodename);
    if (!capture.being_recorded && !(is_remote && is_fresh))
        return OCCUPANT_FINISHED;
    return text_equal(fact_text(&capture.catalog, FACT_COMMAND), command) &&
                   fact_value(&capture.catalog, FACT_CALENDAR_NS) + LAUNCH_SPREAD_NS > calendar_ns
               ? OCCUPANT_SIBLING
               : OCCUPANT_RUNNING;
}

static enum occupant classify_folder(const char *path, const char *command)
{
    SCOPED(text_vec_free) text_vec files = list_captures(path);
    uint64_t deadline_ns = now_ns() + SILENCE_NS;
    enum occupant verdict = OCCUPANT_FINISHED;
    VEC_EACH (file, files) {
        enum occupant occupant;
        while ((occupant = classify_capture(*file, command)) == OCCUPANT_STARTING &&
               now_ns() < deadline_ns)
            usleep(AWAIT_POLL_US);
        if ((verdict = MAX(verdict, occupant)) == OCCUPANT_SIBLING)
            break;
    }
    return verdict;
}

struct error *run_folder_make(struct run_folder *folder, const struct settings *settings,
                              const char *program, const char *command)
{
    *folder = (struct run_folder){0};
    if (!*settings->output)
        return make_default(folder, program);
    folder->path = text_copy(settings->output);
    TRY(make_named(folder));
    if (settings->causal || !run_folder_written_ns(folder->path))
        return NULL;
    enum occupant occupant = command ? classify_folder(folder->path, command) : OCCUPANT_FINISHED;
    if (occupant == OCCUPANT_FINISHED)
        return error_usage("%s already holds a run; remove it, or choose another folder",
                           folder->path);
    if (occupant == OCCUPANT_SIBLING) {
        snprintf(folder->job, sizeof folder->job, "%d", getpid());
        return NULL;
    }
    TRY(make_dated(folder, settings->output, program));
    run_folder_log_move(settings, folder->path);
    return NULL;
}

static bool holds_other_job(const char *path, const struct rank_info *rank_info)
{
    SCOPED_MEMORY char *ending = text_format(".%s" CAPTURE_SUFFIX, rank_info->job);
    SCOPED(text_vec_free) text_vec files = list_captures(path);
    VEC_EACH (file, files) {
        if (!text_ends_with(*file, ending))
            return true;
        uint64_t age_ns = rank_info->since_ns ? excess(rank_info->since_ns, written_ns(*file)) : 0;
        if (age_ns > SILENCE_NS || (age_ns && is_complete(*file)))
            return true;
    }
    return false;
}

struct error *run_folder_make_for_job(struct run_folder *folder, const struct settings *settings,
                                      const struct rank_info *rank_info)
{
    *folder = (struct run_folder){0};
    memcpy(folder->job, rank_info->job, sizeof folder->job);
    const char *parent = *settings->output ? settings->output : DEFAULT_PARENT;
    if (!*settings->output)
        TRY(make_default_parent(folder));
    for (int attempt = !*settings->output;; attempt++) {
        free(folder->path);
        folder->path = attempt ? text_format(attempt > 1 ? "%s/job-%s-%d" : "%s/job-%s", parent,
                                             rank_info->job, attempt)
                               : text_copy(parent);
        TRY(make_named(folder));
        if ((settings->causal && !attempt) || !holds_other_job(folder->path, rank_info))
            return NULL;
    }
}

struct error *run_folder_make_temporary(struct run_folder *folder)
{
    const char *parent = getenv("TMPDIR");
    *folder = (struct run_folder){
        .path = text_format("%s/kymo-XXXXXX", parent && *parent ? parent : "/tmp"), .is_new = true};
    return mkdtemp(folder->path) ? NULL : error_errno("cannot create %s", folder->path);
}

void run_folder_log_move(const struct settings *settings, const char *path)
{
    if (*settings->output && !text_equal(settings->output, path))
        log_message("%s holds another run, so this one goes to %s", settings->output, path);
}

void run_folder_discard(const struct run_folder *folder, const char *capture_path)
{
    if (capture_path)
        unlink(capture_path);
    if (!folder->is_new || rmdir(folder->path) < 0 || !folder->has_new_parent)
        return;
    SCOPED(text_vec_free) text_vec entries = folder_list(DEFAULT_PARENT);
    if (!entries.count)
        unlink(IGNORE_FILE);
    rmdir(DEFAULT_PARENT);
}

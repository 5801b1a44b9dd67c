#include "launch/ranks/launcher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/sys.h"
#include "bare/text.h"
#include "base/files.h"
#include "base/log.h"
#include "launch/process/child.h"
#include "launch/run_folder.h"
#include "recorder/process/procfs.h"

// An option that is not listed has a value if the word after it is no program. If that word is on
// PATH, and a later one is a program too, either could be the one, and kymo stays in front.
static const char launchers[] = " mpirun mpiexec orterun prterun oshrun srun jsrun aprun ";
static const char daemons[] = " orted prted prte hydra_pmi_proxy pmi_proxy slurmstepd ";
static const char takes_two[] = " mca gmca omca prtemca pmixmca env genv ";
static const char takes_one[] =
    " n np host hosts hostfile machinefile default-hostfile rankfile x envlist genvlist iface"
    " launcher launcher-exec bootstrap bootstrap-exec launch-agent rmk demux debugger map-by "
    "bind-to"
    " rank-by output-filename prefix stdin wdir wd path tune am f "
    "job-name partition account qos constraint nodelist exclude output error input reservation"
    " comment prolog epilog task-prolog task-epilog chdir mpi export distribution gres"
    " outfile-pattern errfile-pattern prepend-pattern outfile errfile nameserver topolib membind"
    " localhost order-nodes preload-files tmpdir report-pid report-uri xml-file H host-file ";
static const char takes_none[] =
    " oversubscribe nooversubscribe allow-run-as-root tag-output timestamp-output report-bindings"
    " display-map display-allocation use-hwthread-cpus merge-stderr-to-stdout nolocal pernode"
    " bynode bycore byslot quiet verbose v l prepend-rank print-all-exitcodes genvall genvnone"
    " envall envnone pmi-port disable-auto-cleanup label unbuffered u exclusive exact overlap"
    " overcommit pty kill-on-bad-exit ";
static const char srun_takes_one[] = " J p A q C w x o e i D m n ";
static const char srun_takes_none[] = " f s H ";
// With these, the programs are not on the command line, or not where we would look for them.
static const char hides_programs[] =
    " app configfile multi-prog bcast container preload-binary erf_input use_resource ";
static const char mpirun_hides_programs[] = " s ";
static const char moves_programs[] = " wdir wd path chdir cwd D set-cwd-to-session-dir ";

static bool is_listed(const char *list, const char *word, size_t size)
{
    SCOPED_MEMORY char *spaced = text_format(" %.*s ", (int)size, word);
    return strstr(list, spaced) != NULL;
}

bool launcher_has_process_name(const char *name)
{
    size_t size = strcspn(name, ".");
    return is_listed(launchers, name, size) || is_listed(daemons, name, size);
}

int launcher_open_error_output(void)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    for (int pid = getppid(); pid > 0 && proc_read_stat(&scratch, pid, 0, &stat);
         pid = stat.parent) {
        if (!is_listed(launchers, stat.name, strcspn(stat.name, ".")))
            continue;
        SCOPED_MEMORY char *path = text_format("/proc/%d/fd/2", pid);
        // Opening a pipe would otherwise wait for a reader.
        int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        fcntl(fd, F_SETFL, O_APPEND);
        return fd;
    }
    return -1;
}

static bool is_executable(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static char *search_folders(const char *list, const char *word)
{
    SCOPED_MEMORY char *folders = list ? text_copy(list) : NULL;
    for (char *rest = folders; rest;) {
        char *path = text_format("%s/%s", strsep(&rest, ":"), word);
        if (is_executable(path))
            return path;
        free(path);
    }
    return NULL;
}

char *launcher_search_program(const char *word)
{
    char *path = strchr(word, '/') ? NULL : search_folders(getenv("OMPI_exec_path"), word);
    path = path ? path : path_search(word);
    return path ? path : search_folders(".", word);
}

static bool is_program(const char *word)
{
    SCOPED_MEMORY char *path = launcher_search_program(word);
    return is_executable(path);
}

static bool has_program(char *const *words)
{
    for (; *words && !text_equal(*words, ":"); words++)
        if (is_program(*words))
            return true;
    return false;
}

struct scan {
    char *const *command;
    uint32_t at;
    bool is_srun, is_moved;
};

// Moves on to the next program. False if its place is not certain.
static bool skip_options(struct scan *scan)
{
    bool may_be_value = false;
    for (const char *word; (word = scan->command[scan->at]); scan->at++) {
        if (*word != '-') {
            if (!may_be_value || is_program(word))
                return strcmp(text_base_name(word), "kymo") != 0 &&
                       !(may_be_value && !strchr(word, '/') &&
                         has_program(scan->command + scan->at + 1));
            if (scan->is_moved || *word == '.' || *word == '/')
                return false;
            may_be_value = false;
            continue;
        }
        const char *name = word + strspn(word, "-");
        size_t size = strcspn(name, "=");
        if (is_listed(hides_programs, name, size) ||
            (!scan->is_srun && is_listed(mpirun_hides_programs, name, size)))
            return false;
        scan->is_moved |= is_listed(moves_programs, name, size);
        bool has_none = name[size] || !size || is_listed(takes_none, name, size) ||
                        (scan->is_srun && is_listed(srun_takes_none, name, size));
        unsigned values = has_none ? 0
                          : is_listed(takes_two, name, size)
                              ? 2
                              : is_listed(takes_one, name, size) ||
                                    (scan->is_srun && is_listed(srun_takes_one, name, size));
        may_be_value = !has_none && !values;
        // Both -env NAME VALUE and -env NAME=VALUE are in use.
        const char *first = scan->command[scan->at + 1];
        values -= values == 2 && first && strchr(first, '=');
        for (; values && scan->command[scan->at + 1]; values--)
            scan->at++;
    }
    return false;
}

id_vec launcher_find_programs(char *const *command)
{
    const char *name = text_base_name(*command);
    bool is_flux = text_equal(name, "flux") && command[1] && text_equal(command[1], "run"),
         is_launcher = is_flux || is_listed(launchers, name, strcspn(name, "."));
    struct scan scan = {.command = command, .at = 1 + is_flux, .is_srun = text_equal(name, "srun")};
    id_vec programs = {0};
    while (is_launcher && command[scan.at]) {
        if (!skip_options(&scan)) {
            VEC_FREE(programs);
            break;
        }
        VEC_PUSH(programs, scan.at);
        while (command[scan.at] && strcmp(command[scan.at++], ":") != 0) {
        }
    }
    return programs;
}

// The ranks get all settings as flags, since a launcher may not pass variables on. They write no
// summary or exports: this process does, after the job.
static void add_inner_command(text_vec *words, const struct settings *settings, const char *folder,
                              const char *job)
{
    VEC_PUSH(*words, realpath("/proc/self/exe", NULL));
    VEC_PUSH(*words, text_copy(settings->causal ? "causal" : "run"));
    for (size_t i = 0; i < SETTING_TOTAL; i++) {
        if (!settings->set_by[i] || i == SETTING_NUMBER_config_file)
            continue;
        SCOPED_BUFFER(value);
        setting_print(settings, &setting_table[i], &value);
        for (char *rest = buffer_text(&value); rest && *rest;)
            VEC_PUSH(*words, text_format("--%s=%s", setting_table[i].name, strsep(&rest, "\n")));
    }
    SCOPED_MEMORY char *absolute = path_absolute(folder);
    VEC_PUSH(*words, text_format("--output=%s", absolute));
    VEC_PUSH(*words, text_format("--job=%s", job));
    VEC_PUSH(*words, text_copy("--quiet"));
    VEC_PUSH(*words, text_copy("--export=none"));
    VEC_PUSH(*words, text_copy("--"));
}

static text_vec wrap_programs(const struct launch *launch, const id_vec *programs,
                              const char *folder)
{
    text_vec words = {0};
    size_t next = 0;
    // With a common --job, the ranks find each other under any launcher. The name need only differ
    // among the jobs in one folder.
    SCOPED_MEMORY char *job = text_format("%" PRIx64, sys_clock_ns(CLOCK_REALTIME) / NS_PER_US);
    for (char *const *word = launch->command; *word; word++) {
        if (next < programs->count && word == launch->command + programs->items[next]) {
            add_inner_command(&words, launch->settings, folder, job);
            next++;
        }
        VEC_PUSH(words, text_copy(*word));
    }
    VEC_PUSH(words, NULL);
    return words;
}

struct finished_job {
    const struct launch *launch;
    const struct run_folder *folder;
};

static bool write_results(void *context)
{
    const struct finished_job *finished_job = context;
    const char *folder = finished_job->folder->path;
    if (run_folder_await(folder)) {
        launch_write_results(finished_job->launch, folder, !finished_job->launch->settings->quiet);
    } else {
        run_folder_discard(finished_job->folder, NULL);
        log_message("nothing was recorded in %s: no rank started, or their nodes do not share that "
                    "folder",
                    folder);
    }
    return true;
}

struct error *launcher_run(struct launch *launch, const char *path, const id_vec *programs)
{
    const struct settings *settings = launch->settings;
    struct run_folder folder = {0};
    TRY(launch_check_settings(settings, false));
    struct error *error =
        run_folder_make(&folder, settings, launch->command[programs->items[0]], NULL);
    SCOPED_MEMORY char *folder_path = folder.path;
    if (error && !*settings->output)
        return child_exec_unrecorded(path, launch->command, "the job", error);
    TRY(error);
    free(launch->folder);
    launch->folder = text_copy(folder_path);
    SCOPED(text_vec_free) text_vec words = wrap_programs(launch, programs, folder_path);
    struct child child;
    error = child_start(&child, path, words.items, environ);
    if (error) {
        run_folder_discard(&folder, NULL);
        return error;
    }
    child_wait(&child, launch);
    child_run_after(&child, folder_path, write_results,
                    &(struct finished_job){.launch = launch, .folder = &folder});
    child_copy_status(&child, launch);
    return NULL;
}

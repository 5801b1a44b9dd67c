#include "cli/launcher.h"

#include <sys/stat.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "cli/child.h"
#include "cli/results.h"
#include "cli/runs.h"

// An option that is not listed has a value if the word after it is no program. So the lists need
// only those with two values, and those whose value could be the name of a program.
static const char launchers[] = " mpirun mpiexec orterun prterun oshrun srun ";
static const char takes_two[] = " mca gmca omca prtemca pmixmca env genv ";
static const char takes_one[] =
    " n np host hosts hostfile machinefile default-hostfile rankfile x envlist genvlist iface"
    " launcher launcher-exec bootstrap bootstrap-exec launch-agent rmk demux debugger map-by "
    "bind-to"
    " rank-by output-filename prefix stdin wdir wd path tune am f "
    "job-name partition account qos constraint nodelist exclude output error input reservation"
    " comment prolog epilog task-prolog task-epilog chdir mpi export distribution gres ";
static const char srun_takes_one[] = " J p A q C w x o e i D m n ";
static const char srun_takes_none[] = " f ";
// With these, the programs are not on the command line, or not where we would look for them.
static const char hides_programs[] = " app configfile multi-prog bcast container preload-binary ";
static const char moves_programs[] = " wdir wd path chdir D ";

static bool is_listed(const char *list, const char *word, size_t size)
{
    SCOPED_MEMORY char *spaced = text_format(" %.*s ", (int)size, word);
    return strstr(list, spaced) != NULL;
}

// Open MPI also looks in the current folder.
static char *program_path(const char *word)
{
    char *path = path_search(word);
    path = path ? path : text_format("./%s", word);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

struct scan {
    char *const *command;
    uint32_t at;
    bool is_srun, is_moved;
};

// Moves on to the next program. False if it cannot be told for sure.
static bool skip_options(struct scan *scan)
{
    bool may_be_value = false;
    for (const char *word; (word = scan->command[scan->at]); scan->at++) {
        if (*word != '-') {
            SCOPED_MEMORY char *path = program_path(word);
            if (path || !may_be_value)
                return strcmp(text_base_name(word), "kymo") != 0;
            if (scan->is_moved || *word == '.' || *word == '/')
                return false;
            may_be_value = false;
            continue;
        }
        const char *name = word + strspn(word, "-");
        size_t size = strcspn(name, "=");
        if (is_listed(hides_programs, name, size))
            return false;
        scan->is_moved |= is_listed(moves_programs, name, size);
        bool has_none =
            name[size] || !size || (scan->is_srun && is_listed(srun_takes_none, name, size));
        unsigned values = has_none ? 0
                          : is_listed(takes_two, name, size)
                              ? 2
                              : is_listed(takes_one, name, size) ||
                                    (scan->is_srun && is_listed(srun_takes_one, name, size));
        may_be_value = !has_none && !values;
        for (; values && scan->command[scan->at + 1]; values--)
            scan->at++;
    }
    return false;
}

id_vec launcher_find_programs(char *const *command)
{
    const char *name = text_base_name(*command);
    struct scan scan = {command, 1, strcmp(name, "srun") == 0};
    id_vec programs = {0};
    while (is_listed(launchers, name, strcspn(name, ".")) && command[scan.at]) {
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

// All as flags, since a launcher may not pass variables on. The summary and the exports are ours.
static void add_inner_command(text_vec *words, const struct settings *settings, const char *folder)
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
    VEC_PUSH(*words, text_copy("--quiet"));
    VEC_PUSH(*words, text_copy("--export=none"));
    VEC_PUSH(*words, text_copy("--"));
}

static text_vec wrap_programs(const struct invocation *invocation, const id_vec *programs,
                              const char *folder)
{
    text_vec words = {0};
    size_t next = 0;
    VEC_EACH (word, invocation->line.operands) {
        bool is_program = next < programs->count &&
                          word == invocation->line.operands.items + programs->items[next];
        SCOPED_MEMORY char *on_path = is_program ? path_search(*word) : NULL,
                           *anywhere = is_program && !on_path ? program_path(*word) : NULL;
        if (is_program)
            add_inner_command(&words, &invocation->settings, folder);
        next += is_program;
        VEC_PUSH(words, text_copy(anywhere ? anywhere : *word));
    }
    VEC_PUSH(words, NULL);
    return words;
}

struct error *launcher_run(struct invocation *invocation, const char *path, const id_vec *programs)
{
    const struct settings *settings = &invocation->settings;
    struct run_folder folder = {0};
    TRY(results_check_settings(settings, false));
    struct error *error = run_folder_make(
        &folder, settings, invocation->line.operands.items[programs->items[0]], NULL);
    SCOPED_MEMORY char *folder_path = folder.path;
    TRY(error);
    free(invocation->folder);
    invocation->folder = text_copy(folder_path);
    SCOPED(text_vec_free) text_vec words = wrap_programs(invocation, programs, folder_path);
    struct child child;
    error = child_start(&child, path, words.items, environ);
    int wait_status = error ? 0 : child_wait(&child);
    if (run_folder_await(folder_path)) {
        results_deliver(settings, folder_path, !settings->quiet);
    } else {
        run_folder_discard(&folder, NULL);
        if (!error)
            complain("nothing was recorded in %s: no rank started, or their nodes do not share "
                     "that folder",
                     folder_path);
    }
    TRY(error);
    invocation->status = child_mirror(wait_status);
    return NULL;
}

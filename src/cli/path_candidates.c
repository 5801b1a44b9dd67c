#include "cli/path_candidates.h"

#include <inttypes.h>

#include "analysis/views/views.h"
#include "analysis/waits/clocks.h"
#include "bare/text.h"
#include "base/files.h"
#include "base/log.h"
#include "base/secrets.h"
#include "launch/run_folder.h"

// A run of usual length has time to try about so many once, before the others have their turn.
#define MOST_CANDIDATES 8
// Of the wall time. Experiments cannot tell a smaller gain from none.
#define LEAST_GAIN_PERCENT 2
// Each has to be opened, and older ones may well be of another build.
#define MOST_SEARCHED_RUNS 20

static bool is_ordinary_run_of(const char *folder, const char *command)
{
    SCOPED(text_vec_free) text_vec files = {0};
    SCOPED(run_close) capture_vec run = {0};
    struct error *error = run_list_files(folder, &files);
    if (!error && files.count)
        error = run_add_file(&run, *files.items);
    bool is = !error && run.count && run.items->complete &&
              !*fact_text(&run.items->catalog, FACT_CAUSAL) &&
              text_equal(fact_text(&run.items->catalog, FACT_COMMAND), command);
    error_free(error);
    return is;
}

struct dated_folder {
    const char *path;
    uint64_t ns;
};

static int latest_first(const void *left, const void *right)
{
    return ORDER_OF(((const struct dated_folder *)right)->ns,
                    ((const struct dated_folder *)left)->ns);
}

// NULL if there is none.
static char *latest_run_of(char *const *command)
{
    SCOPED_MEMORY char *text = secrets_hide_command(command);
    SCOPED(text_vec_free) text_vec folders = folder_list(DEFAULT_PARENT);
    VEC(struct dated_folder) dated = {0};
    VEC_EACH (folder, folders)
        VEC_PUSH(dated, {.path = *folder, .ns = run_folder_written_ns(*folder)});
    VEC_SORT(dated, latest_first);
    char *found = NULL;
    for (size_t i = 0; i < MIN(dated.count, MOST_SEARCHED_RUNS) && !found; i++)
        found =
            is_ordinary_run_of(dated.items[i].path, text) ? text_copy(dated.items[i].path) : NULL;
    VEC_FREE(dated);
    return found;
}

// Rows without a module are no function's, such as the time of wake-ups.
static void add_rows(struct settings *settings, const struct table *path, uint64_t least_ns)
{
    for (size_t i = 0; i < MIN(path->rows.count, MOST_CANDIDATES); i++) {
        const struct table_row *row = &path->rows.items[i];
        if (!cell_named(path, row, "gain_ns")->type || !cell_named(path, row, "module")->type ||
            number_named(path, row, "gain_ns") < least_ns)
            continue;
        if (settings->causal_mode == CAUSAL_BY_LINE && cell_named(path, row, "file")->type) {
            SCOPED_MEMORY char *line =
                text_format("%s:%" PRIu64, cell_named(path, row, "file")->text,
                            number_named(path, row, "line"));
            SETTINGS_SET_TEXT(settings, try_first, line);
        }
        SETTINGS_SET_TEXT(settings, try_first, cell_named(path, row, "name")->text);
    }
}

static struct error *read_path(struct settings *settings, const char *folder)
{
    SCOPED(run_close) capture_vec captures = {0};
    TRY(run_open(&captures, folder));
    if (*fact_text(&captures.items->catalog, FACT_CAUSAL))
        return error_usage("%s holds experiments, which have no critical path; record the command "
                           "with kymo run",
                           folder);
    clocks_align(&captures);
    const struct run run = run_of(&captures);
    const struct view *view;
    TRY(view_find("path", &view));
    SCOPED(settings_free) struct settings unfiltered;
    settings_init(&unfiltered);
    SCOPED(profile_free) struct profile profile;
    TRY(profile_load_with(&profile, &run, &unfiltered, view_consumer(view)));
    SCOPED(table_free) struct table path = {0};
    TRY(view_make(view, &profile, &path));
    TRY(table_sort_by(&path, "gain_ns"));
    add_rows(settings, &path, profile_wall_ns(&profile) * LEAST_GAIN_PERCENT / 100);
    return NULL;
}

struct error *path_candidates_choose(struct settings *settings, char *const *command)
{
    if (*settings->path_from) {
        TRY(read_path(settings, settings->path_from));
        // The ranks under a launcher get these settings too, and need not read it again.
        SETTINGS_SET_TEXT(settings, path_from, "");
        return NULL;
    }
    SCOPED_MEMORY char *folder = settings->try_first.count ? NULL : latest_run_of(command);
    if (folder)
        error_free(read_path(settings, folder));
    if (folder && settings->try_first.count && !settings->quiet)
        log_message("trying the critical path of %s first", folder);
    return NULL;
}

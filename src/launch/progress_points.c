#include "launch/progress_points.h"

#include "bare/text.h"
#include "base/files.h"
#include "base/log.h"
#include "binary/planner/selection.h"
#include "binary/symbols/code_search.h"
#include "launch/libraries.h"
#include "launch/ranks/launcher.h"
#include "launch/ranks/rank_info.h"

struct linked_module {
    char *path;
    bool is_main;
};
typedef VEC(struct linked_module) linked_module_vec;

// False if the command is a script, or missing: then nothing is known of what it will run.
static bool add_program(const char *command, linked_module_vec *modules)
{
    SCOPED_MEMORY char *found = path_search(command), *path = found ? realpath(found, NULL) : NULL;
    if (!path)
        return false;
    SCOPED(elf_image_close) struct elf_image image;
    struct error *error = elf_image_open(&image, path);
    if (error) {
        error_free(error);
        return false;
    }
    VEC_PUSH(*modules, {.path = text_copy(path), .is_main = true});
    SCOPED(text_vec_free) text_vec libraries = libraries_of(path);
    VEC_EACH (library, libraries)
        VEC_PUSH(*modules, {.path = text_copy(*library)});
    return true;
}

static bool has_line(struct code_search *search, struct suggestions *suggestions)
{
    source_row_vec rows = {0};
    bool found = false;
    VEC_EACH (range, search->map.ranges) {
        rows.count = 0;
        if (!found)
            source_rows_between(search->lines, range->start, range->end, &rows);
        VEC_EACH (row, rows) {
            found |= linespec_names_line(suggestions->spec, row->file, row->line);
            suggestions_consider_line(suggestions, row->file, row->line);
        }
    }
    VEC_FREE(rows);
    return found;
}

static bool has_function(const struct code_search *search, const char *module_name,
                         const char *place)
{
    number_vec addresses = {0};
    linespec_find_functions(place, &search->image, &addresses);
    bool found = addresses.count;
    VEC_FREE(addresses);
    VEC_EACH (range, search->map.ranges)
        found = found || linespec_names_function(place, range->symbol, module_name, range->start);
    return found;
}

// Searches the module as the recorder will.
static bool has_place(const struct linked_module *module, const struct settings *settings,
                      struct suggestions *suggestions)
{
    const char *place = suggestions->spec, *name = text_base_name(module->path);
    SCOPED_MEMORY char *path = realpath(module->path, NULL);
    SCOPED(elf_image_close) struct elf_image image;
    struct error *error = elf_image_open(&image, path ? path : module->path);
    struct target_module candidate = {.image = &image, .name = name, .is_main = module->is_main};
    SCOPED(code_search_close) struct code_search search = {0};
    bool may = !error && selection_may_hold_linespec(&candidate, place);
    if (may)
        error = code_search_open(&search, image.path, settings);
    may = may && !error;
    error_free(error);
    return may && (linespec_is_line(place) ? has_line(&search, suggestions)
                                           : has_function(&search, name, place));
}

static void check_place(const char *place, const linked_module_vec *modules,
                        const struct settings *settings)
{
    SCOPED(suggestions_free) struct suggestions suggestions = {.spec = place};
    VEC_EACH (module, *modules)
        if (has_place(module, settings, &suggestions))
            return;
    for (size_t i = 0; !linespec_is_line(place) && i < modules->count; i++) {
        SCOPED(elf_image_close) struct elf_image image;
        struct error *error = elf_image_open(&image, modules->items[i].path);
        if (!error)
            suggestions_consider_functions(&suggestions, &image);
        error_free(error);
    }
    SCOPED_MEMORY char *advice = suggestions_text(&suggestions);
    log_message(
        "--progress %s is not in %s or the libraries that it is linked with, so it counts only if "
        "dlopen or a child process brings it%s",
        place, text_base_name(modules->items->path), advice);
}

void progress_points_check(const struct settings *settings, char *const *command)
{

    struct rank_info rank_info;
    // The kymo in front of a launcher has looked already, and starts its ranks like this.
    bool is_checked = *settings->job && settings->quiet;
    if (!settings->progress.count || is_checked || (rank_info_find(&rank_info) && rank_info.rank))
        return;

    id_vec programs = launcher_find_programs(command);
    if (!programs.count)
        VEC_PUSH(programs, 0);
    linked_module_vec modules = {0};
    bool all_known = true;
    VEC_EACH (program, programs)
        all_known &= add_program(command[*program], &modules);
    for (size_t i = 0; all_known && i < settings->progress.count; i++)
        check_place(settings->progress.items[i], &modules, settings);
    VEC_EACH (module, modules)
        free(module->path);
    VEC_FREE(modules);
    VEC_FREE(programs);
}

#include "cli/dry_run.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "binary/names.h"
#include "binary/planner.h"
#include "cli/commands.h"
#include "export/print.h"
#include "recorder/procfs.h"

struct listing {
    struct selection selection;
    struct table table;
    const char *module;
    size_t chosen, probed;
};

static void take_verdict(void *context, const struct verdict *verdict)
{
    struct listing *listing = context;
    SCOPED_MEMORY char *name = *verdict->symbol
                                   ? name_readable(verdict->symbol)
                                   : name_by_address(listing->module, verdict->address);
    SCOPED_MEMORY char *status =
        verdict->reason ? text_format("skipped: %s", verdict->reason) : text_copy("probed");
    table_add_row(&listing->table, !verdict->reason ? 2 : verdict->chosen);
    table_put_number(&listing->table, verdict->bytes);
    table_put_text(&listing->table, listing->module);
    table_put_text(&listing->table, status);
    table_put_text(&listing->table, name);
    listing->chosen += verdict->chosen;
    listing->probed += !verdict->reason;
}

static struct error *list_module(struct listing *listing, const char *path, bool is_main)
{
    SCOPED(elf_image_close) struct elf_image image;
    SCOPED_MEMORY char *real_path = realpath(path, NULL);
    TRY(elf_image_open(&image, real_path ? real_path : path));
    listing->module = text_base_name(is_main ? image.path : path);
    struct plan_order order = {{&image, listing->module, is_main},
                               &listing->selection,
                               .take_verdict = take_verdict,
                               .context = listing};
    if (planner_objection(&image) && selection_takes_module(order.selection, &order.module))
        complain("%s cannot be traced: %s", listing->module, planner_objection(&image));
    struct module_plan plan;
    planner_plan(&order, &plan);
    module_plan_free(&plan);
    return NULL;
}

// The system's loader finds them without running the program.
static text_vec libraries_of(const char *path)
{
    text_vec paths = {0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return paths;
    SCOPED_MEMORY char *absolute = path_absolute(path);
    char *const arguments[] = {"/lib64/ld-linux-x86-64.so.2", "--list", absolute, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t pid;
    bool started = posix_spawn(&pid, *arguments, &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *in = fdopen(ends[0], "r");
    for (char line[4096]; fgets(line, sizeof line, in);) {
        const char *start = strstr(line, "=> "), *end = strrchr(line, '(');
        if (start && end && end > start + 4)
            VEC_PUSH(paths, text_copy_part(start + 3, (size_t)(end - start - 4)));
    }
    fclose(in);
    if (started)
        waitpid(pid, NULL, 0);
    return paths;
}

static struct error *print_listing(struct listing *listing, const char *path,
                                   const text_vec *libraries)
{
    TABLE_COLUMNS(&listing->table, {"bytes", VALUE_COUNT}, {"module", VALUE_TEXT},
                  {"status", VALUE_TEXT}, {"name", VALUE_TEXT, COLUMN_LABEL});
    TRY(list_module(listing, path, true));
    VEC_EACH (library, *libraries)
        error_free(list_module(listing, *library, false));
    table_sort_by_rank(&listing->table);
    if (listing->table.rows.count)
        print_text(stdout, &listing->table, (struct print_options){.all = true});
    if (!listing->chosen)
        return error_new("no function matches the selection");
    printf("%zu of %zu chosen functions would be probed\n", listing->probed, listing->chosen);
    return NULL;
}

static struct error *print_all(const struct settings *settings, const char *path,
                               text_vec libraries)
{
    struct listing listing = {0};
    selection_begin(&listing.selection, settings);
    struct error *error = print_listing(&listing, path, &libraries);
    selection_free(&listing.selection);
    table_free(&listing.table);
    text_vec_free(&libraries);
    return error;
}

static bool can_choose_libraries(const struct settings *settings)
{
    return settings->module_include.count || settings->module_restrict.count;
}

struct error *dry_run_print(const struct settings *settings, const char *path, bool with_libraries)
{
    return print_all(settings, path,
                     with_libraries && can_choose_libraries(settings) ? libraries_of(path)
                                                                      : (text_vec){0});
}

struct error *dry_run_print_process(const struct settings *settings, int pid)
{
    SCOPED_MEMORY char *link = text_format("/proc/%d/exe", pid), *program = realpath(link, NULL);
    SCOPED(proc_maps_free) proc_mapping_vec maps = proc_read_maps(pid);
    text_vec libraries = {0};
    VEC_EACH (mapping, maps)
        if (can_choose_libraries(settings) && mapping->executable && *mapping->path == '/' &&
            (!program || !text_equal(mapping->path, program)))
            VEC_PUSH(libraries, text_copy(mapping->path));
    return print_all(settings, link, libraries);
}

#include "cli/dry_run.h"

#include "bare/text.h"
#include "base/files.h"
#include "binary/planner/planner.h"
#include "binary/symbols/names.h"
#include "cli/commands.h"
#include "export/text/print.h"
#include "launch/libraries.h"

struct listing {
    struct selection selection;
    struct table table;
    const char *module;
    size_t chosen, probed;
};

static void take_outcome(void *context, const struct function_outcome *outcome)
{
    struct listing *listing = context;
    SCOPED_MEMORY char *name = *outcome->symbol
                                   ? name_readable(outcome->symbol)
                                   : name_by_address(listing->module, outcome->address);
    SCOPED_MEMORY char *status =
        outcome->reason ? text_format("skipped: %s", outcome->reason) : text_copy("probed");
    table_add_row(&listing->table, !outcome->reason ? 2 : outcome->chosen);
    table_put_number(&listing->table, outcome->bytes);
    table_put_text(&listing->table, listing->module);
    table_put_text(&listing->table, status);
    table_put_text(&listing->table, name);
    listing->chosen += outcome->chosen;
    listing->probed += !outcome->reason;
}

static struct error *list_module(struct listing *listing, const char *path, bool is_main)
{
    SCOPED(elf_image_close) struct elf_image image;
    SCOPED_MEMORY char *real_path = realpath(path, NULL);
    TRY(elf_image_open(&image, real_path ? real_path : path));
    listing->module = text_base_name(is_main ? image.path : path);
    struct plan_request order = {
        .module = {.image = &image, .name = listing->module, .is_main = is_main},
        .selection = &listing->selection,
        .take_outcome = take_outcome,
        .context = listing};
    if (planner_refusal(&image) && selection_takes_module(order.selection, &order.module))
        log_message("%s cannot be traced: %s", listing->module, planner_refusal(&image));
    struct module_plan plan;
    planner_plan(&order, &plan);
    module_plan_free(&plan);
    return NULL;
}

static struct error *print_listing(struct listing *listing, const char *path,
                                   const text_vec *libraries)
{
    TABLE_COLUMNS(&listing->table, {.name = "bytes", .type = VALUE_COUNT},
                  {.name = "module", .type = VALUE_TEXT}, {.name = "status", .type = VALUE_TEXT},
                  {.name = "name", .type = VALUE_TEXT, .role = COLUMN_LABEL});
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
    SCOPED_MEMORY char *link = text_format("/proc/%d/exe", pid);
    return print_all(settings, link,
                     can_choose_libraries(settings) ? libraries_of_process(pid) : (text_vec){0});
}

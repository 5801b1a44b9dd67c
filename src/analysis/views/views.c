#include "analysis/views/views.h"

#include "analysis/steps/marks.h"
#include "analysis/summaries/io_times.h"
#include "analysis/views/caveats.h"
#include "base/patterns.h"
#include "base/spelling.h"

#define VIEW_ENTRY(name, description) {#name, description, view_##name},
const struct view views[] = {VIEWS(VIEW_ENTRY){0}};

struct error *view_find(const char *name, const struct view **view)
{
    struct nearest nearest = {.typed = name};
    for (*view = views; (*view)->name; ++*view) {
        if (strcmp((*view)->name, name) == 0)
            return NULL;
        nearest_consider(&nearest, (*view)->name);
    }
    return error_unknown("view", &nearest, "kymo report --help lists them");
}

bool view_needs_aligned_clocks(const struct view *view)
{
    return view->make == view_findings || view->make == view_path || view->make == view_steps ||
           view->make == view_mpi || view->make == view_ranks || view->make == view_efficiency ||
           view->make == view_nccl || view->make == view_collectives;
}

profile_consumer *view_consumer(const struct view *view)
{
    bool shows_rates =
        view->make == view_files || view->make == view_folders || view->make == view_mounts;
    return shows_rates ? io_times_consumer : NULL;
}

static struct error *keep_named_rows(struct table *table, const text_vec *names)
{
    SCOPED(patterns_free) patterns wanted = {0};
    TRY(patterns_compile(&wanted, names));
    size_t kept = 0;
    VEC_EACH (row, table->rows) {
        bool matches = false;
        for (size_t column = 0; column < table->columns.count; column++) {
            const struct cell *cell = table_cell(table, row, column);
            matches |= table->columns.items[column].role == COLUMN_LABEL &&
                       cell->type == VALUE_TEXT && patterns_match(&wanted, cell->text);
        }
        row->minor = false;
        if (matches)
            table->rows.items[kept++] = *row;
    }
    table->rows.count = kept;
    return NULL;
}

void view_fill(const struct view *view, const struct profile *profile, struct table *table)
{
    view->make(profile, table);
    caveats_apply(view, profile, table);
    table_sort_by_rank(table);
}

struct error *view_make(const struct view *view, const struct profile *profile, struct table *table)
{
    const struct settings *settings = profile->settings;
    bool is_tree = view->make == view_tree;
    TRY(steps_check_choice(profile));
    view_fill(view, profile, table);
    if (settings->name.count && !is_tree)
        TRY(keep_named_rows(table, &settings->name));
    if (*settings->sort && is_tree)
        return error_usage("the tree is always sorted by total time, so --sort does not apply");
    if (*settings->sort)
        TRY(table_sort_by(table, settings->sort));
    if (settings->top) {
        table_cut(table, settings->top);
        VEC_EACH (row, table->rows)
            row->minor = false;
    }
    return NULL;
}

#include "analysis/difference.h"

#include <math.h>

#include "analysis/function_rows.h"
#include "analysis/views.h"

// Three, since many rows are compared at once.
#define NOISE_DEVIATIONS 3
// What is measured rather than sampled still differs from run to run.
#define LEAST_NOISE_SHARE 0.05
#define NOISE_SHARE_OF_CALLS 0.25
#define LEAST_NOTABLE_SHARE 0.005
#define TEXT_ROWS 30

struct compared {
    const char *kind;
    uint32_t name;
    double ns[2], variance;
};

struct comparison {
    VEC(struct compared) rows;
    struct strings names;
    struct map index;
};

// By name alone, since the binaries of two versions are often named differently.
static void add(struct comparison *work, unsigned side, const char *kind, const char *name,
                double ns, double variance)
{
    uint32_t id = strings_add(&work->names, name);
    uint64_t key = hash_bytes(kind, strlen(kind)) + id;
    if (!map_get(&work->index, key)) {
        VEC_PUSH(work->rows, {kind, id});
        map_put(&work->index, key, work->rows.count);
    }
    struct compared *row = &work->rows.items[map_get(&work->index, key) - 1];
    row->ns[side] += ns;
    row->variance += variance;
}

// A count of samples varies as Poisson's does, and even none may stand for one.
static void add_functions(struct comparison *work, unsigned side, const struct profile *whole)
{
    struct profile profile = *whole;
    profile.ends_stacks_at_mpi = true;
    function_row_vec rows = function_rows_sum(&profile);
    VEC_EACH (row, rows) {
        const struct known_function *function = &profile.functions.items[row->function];
        const struct call_figures *figures = &row->figures;
        bool is_measured = figures->traced && !function->partial && !function_is_runtime(function);
        double cpu_ns = (double)figures->self_cpu_ns,
               samples = (double)MAX(figures->self_samples, 1),
               blocked_ns = (double)(figures->self_blocked_ns - figures->self_parked_ns);
        if (is_measured)
            add(work, side, "function", function->name,
                (double)excess(figures->traced_self_ns, figures->parked_ns),
                figures->durations.squared_deviations);
        else if (!function_is_mpi(function) && cpu_ns + blocked_ns > 0)
            add(work, side, "function", function->name, cpu_ns + blocked_ns,
                pow(cpu_ns / samples, 2) * (samples + 1) +
                    blocked_ns * fmin(blocked_ns, 4 * NS_PER_MS));
    }
    VEC_FREE(rows);
}

static void add_view(struct comparison *work, unsigned side, const struct profile *profile,
                     void (*make)(const struct profile *, struct table *), const char *kind,
                     const char *label)
{
    SCOPED(table_free) struct table table = {0};
    make(profile, &table);
    VEC_EACH (row, table.rows) {
        double ns = (double)number_named(&table, row, "total_ns");
        if (row->rank >= 0 && ns > 0)
            add(work, side, kind, cell_named(&table, row, label)->text, ns,
                pow(NOISE_SHARE_OF_CALLS * ns / NOISE_DEVIATIONS, 2));
    }
}

static void put_row(struct table *table, const struct comparison *work, const struct compared *row)
{
    double change = row->ns[1] - row->ns[0],
           wall_ns = fmax(work->rows.items->ns[0], work->rows.items->ns[1]),
           noise = fmax(NOISE_DEVIATIONS * sqrt(row->variance),
                        LEAST_NOISE_SHARE * fmin(row->ns[0], row->ns[1]));
    bool is_of_run = row<work->rows.items + 2, is_real = fabs(change)> fmax(
        noise, LEAST_NOTABLE_SHARE * wall_ns);
    table_add_row(table, is_of_run ? INFINITY : is_real ? fabs(change) : -1 / (1 + fabs(change)));
    table_put_text(table, row->kind);
    table_put_text(table, strings_text(&work->names, row->name));
    table_put_number(table, (uint64_t)row->ns[0]);
    table_put_number(table, (uint64_t)row->ns[1]);
    table_put_real(table, change, VALUE_NS);
    table_put_cell(table, (struct cell){row->ns[0] > 0 ? VALUE_PERCENT : VALUE_NONE,
                                        .real = 100 * change / fmax(row->ns[0], 1)});
    table_put_number(table, (uint64_t)noise);
    table_put_number(table, is_real);
}

void difference_make(const struct profile *old, const struct profile *new, struct table *table)
{
    struct comparison work = {0};
    for (unsigned side = 0; side < 2; side++) {
        const struct profile *profile = side ? new : old;
        add(&work, side, "run", "wall time", (double)profile_wall_ns(profile), 0);
        add(&work, side, "run", "CPU time", (double)profile_cpu_ns(profile), 0);
        add_functions(&work, side, profile);
        add_view(&work, side, profile, view_files, "file", "path");
        add_view(&work, side, profile, view_mpi, "mpi", "name");
        add_view(&work, side, profile, view_gpu, "gpu", "name");
    }
    TABLE_COLUMNS(table, {"kind", VALUE_TEXT}, {"name", VALUE_TEXT, COLUMN_LABEL},
                  {"old_ns", VALUE_NS}, {"new_ns", VALUE_NS}, {"change_ns", VALUE_REAL},
                  {"change_pct", VALUE_PERCENT}, {"noise_ns", VALUE_NS},
                  {"significant", VALUE_FLAG});
    VEC_EACH (row, work.rows)
        put_row(table, &work, row);
    table_keep_major(table, TEXT_ROWS);
    VEC_EACH (row, table->rows)
        row->minor |= row->rank < 0;
    VEC_FREE(work.rows);
    strings_free(&work.names);
    map_free(&work.index);
}

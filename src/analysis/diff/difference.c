#include "analysis/diff/difference.h"

#include <math.h>

#include "analysis/gpu/work_view.h"
#include "analysis/summaries/function_rows.h"
#include "analysis/views/caveats.h"
#include "base/patterns.h"
#include "base/units.h"

// Three, since many rows are compared at once.
#define NOISE_DEVIATIONS 3
// What is measured rather than sampled still differs from run to run.
#define LEAST_NOISE_SHARE 0.05
#define NOISE_SHARE_OF_CALLS 0.25
#define LEAST_NOTABLE_SHARE 0.005
// Shorter sleeps are sampled, with this weight.
#define SLEEP_SAMPLE_NS (4 * NS_PER_MS)
#define TEXT_ROWS 30
#define WALL_NAME "wall time"
#define CPU_NAME "CPU time"

// What one run has on a function, already scaled.
struct function_times {
    bool is_traced, is_partial;
    double self_ns, total_ns, variance; // by probes
    double cpu_ns, blocked_ns;          // its own, by samples
};

struct compared {
    const char *kind, *by;
    uint32_t name;
    double ns[2], variance;
    bool is_unknown[2];
    bool is_pooled; // a file that is compared in the row of its folder
    // Of a function.
    struct function_times times[2];
    bool is_code, is_users_region, holds_system_time;
};

struct comparison {
    const struct profile *runs[2];
    const struct comparability *comparability;
    double sample_ns[2]; // what one sample stands for, scaled
    double system_ns;    // of the run that has more
    VEC(struct compared) rows;
    struct strings names;
    struct map index;
};

// By name alone, since the binaries of two versions are often named differently.
static struct compared *row_for(struct comparison *work, const char *kind, const char *name)
{
    uint32_t id = strings_add(&work->names, name);
    uint64_t key = hash_bytes(kind, strlen(kind)) + id;
    if (!map_get(&work->index, key)) {
        VEC_PUSH(work->rows, {.kind = kind, .name = id});
        map_put(&work->index, key, work->rows.count);
    }
    return &work->rows.items[map_get(&work->index, key) - 1];
}

static void add_run(struct comparison *work, unsigned side)
{
    const struct profile *profile = work->runs[side];
    double scale = work->comparability->scale[side], system_ns = 0;
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++)
            if (track_at(part->catalog, id)->kind == TRACK_PROCESS)
                system_ns += (double)track_at(part->catalog, id)->system_ns;
    }
    work->system_ns = fmax(work->system_ns, scale * system_ns);
    struct compared *row = row_for(work, "run", WALL_NAME);
    row->ns[side] = (double)profile_wall_ns(profile);

    row = row_for(work, "run", CPU_NAME);
    row->ns[side] = scale * (double)profile_cpu_ns(profile);
    // That of a window comes from samples.
    row->variance += profile_cuts_time(profile) ? work->sample_ns[side] * row->ns[side] : 0;
}

static void add_functions(struct comparison *work, unsigned side)
{
    const struct comparability *comparability = work->comparability;
    struct profile profile = *work->runs[side];
    // MPI's calls have rows of their own, but a run without its hooks shows MPI's insides.
    profile.ends_stacks_at_mpi = comparability->has_mpi[0] && comparability->has_mpi[1];

    double scale = comparability->scale[side], cpu_ns = 0, samples = 0;
    VEC_EACH (row, *profile_function_rows(&profile)) {
        const struct known_function *function = &profile.functions.items[row->function];
        const struct call_figures *figures = &row->figures;
        bool is_traced = figures->traced && !function_is_runtime(function);
        uint64_t blocked_ns = figures->self_blocked_ns - figures->self_parked_ns;
        cpu_ns += (double)figures->self_cpu_ns;
        samples += (double)figures->self_samples;
        if ((profile.ends_stacks_at_mpi && function_is_mpi(function)) ||
            !(is_traced || figures->self_cpu_ns || blocked_ns) ||
            (!comparability->has_same_tracing && text_equal(function->name, OWN_FRAME_NAME)))
            continue;
        struct compared *compared = row_for(work, "function", function->name);
        compared->is_code |= function->kind == FUNCTION_CODE;
        compared->is_users_region |= function->kind == FUNCTION_REGION && !function->source;
        compared->holds_system_time |= function_is_runtime(function) || *function->name == '[';
        struct function_times *times = &compared->times[side];
        times->cpu_ns += scale * (double)figures->self_cpu_ns;
        times->blocked_ns += comparability->has_blocked ? scale * (double)blocked_ns : 0;
        if (!is_traced)
            continue;
        times->is_traced = true;
        times->is_partial |= function->partial || function->lacks_calls;
        times->self_ns += scale * (double)excess(figures->traced_self_ns, figures->parked_ns);
        times->total_ns += scale * (double)excess(figures->traced_ns, figures->parked_ns);
        times->variance += scale * scale * durations_squared_deviations(&figures->durations);
    }
    uint64_t hz = fact_value(profile.parts.items->catalog, FACT_SAMPLING_HZ);
    work->sample_ns[side] =
        scale * (samples > 0 ? cpu_ns / samples : (double)NS_PER_S / (double)MAX(hz, 1));
}

// A count of samples varies as Poisson's does, and even none may stand for one. If nothing has
// changed, both runs have the same mean.
static void compare_samples(const struct comparison *work, struct compared *row)
{
    double mean_ns = (row->times[0].cpu_ns + row->times[1].cpu_ns) / 2;
    row->by = "samples";
    for (unsigned side = 0; side < 2; side++) {
        const struct function_times *times = &row->times[side];
        row->ns[side] = times->cpu_ns + times->blocked_ns;
        row->is_unknown[side] = !profile_has_samples(work->runs[side]);
        row->variance += work->sample_ns[side] * (mean_ns + work->sample_ns[side]) +
                         times->blocked_ns * fmin(times->blocked_ns, SLEEP_SAMPLE_NS);
    }
    if (row->holds_system_time && !work->comparability->has_same_trigger)
        row->variance += pow(work->system_ns / NOISE_DEVIATIONS, 2);
}

static void compare_function(const struct comparison *work, struct compared *row)
{
    const struct function_times *times = row->times;
    bool is_alike =
        work->comparability->has_same_tracing && !times[0].is_partial && !times[1].is_partial;
    for (unsigned side = 0; side < 2; side++)
        is_alike &= times[side].is_traced || times[side].cpu_ns + times[side].blocked_ns == 0;
    if ((!times[0].is_traced && !times[1].is_traced) ||
        (!is_alike && row->is_code && work->comparability->has_samples)) {
        compare_samples(work, row);
        return;
    }
    // Whatever else is traced, the time with callees stays the same.
    row->by = is_alike ? "self" : "total";
    for (unsigned side = 0; side < 2; side++) {
        row->ns[side] = is_alike ? times[side].self_ns : times[side].total_ns;
        row->is_unknown[side] = times[side].is_partial ||
                                (!times[side].is_traced && !is_alike && !row->is_users_region);
        row->variance += times[side].variance;
    }
}

static void add_view(struct comparison *work, unsigned side,
                     void (*make)(const struct profile *, struct table *), const char *kind,
                     const char *label, double scale)
{
    SCOPED(table_free) struct table table = {0};
    struct profile profile = *work->runs[side];
    profile.skips_io_rates = true;
    make(&profile, &table);
    bool can_be_partial = table_column(&table, "partial") != SIZE_MAX;
    VEC_EACH (row, table.rows) {
        double ns = scale * (double)number_named(&table, row, "total_ns");
        if (row->rank < 0 || ns <= 0)
            continue;
        struct compared *compared = row_for(work, kind, cell_named(&table, row, label)->text);
        compared->by = "total";
        compared->ns[side] += ns;
        compared->variance += pow(NOISE_SHARE_OF_CALLS * ns / NOISE_DEVIATIONS, 2);
        compared->is_unknown[side] |= can_be_partial && number_named(&table, row, "partial");
    }
}

static void mark_unrecorded(struct comparison *work, unsigned side)
{
    const struct comparability *comparability = work->comparability;
    const struct settings *recorded = &work->runs[side]->parts.items->recorded;
    SCOPED(patterns_free) patterns restricted = {0}, excluded = {0};
    error_free(patterns_compile(&restricted, &recorded->path_restrict));
    error_free(patterns_compile(&excluded, &recorded->path_exclude));
    VEC_EACH (row, work->rows) {
        const char *name = strings_text(&work->names, row->name);
        if (text_equal(row->kind, "file"))
            row->is_unknown[side] |= !comparability->has_io[side] ||
                                     patterns_match(&excluded, name) ||
                                     (restricted.count && !patterns_match(&restricted, name));
        // It may have run outside the window.
        row->is_unknown[side] |= !comparability->has_same_window && comparability->is_cut[side] &&
                                 row->ns[side] == 0 && !text_equal(row->kind, "run");
        row->is_unknown[side] |= (text_equal(row->kind, "mpi") && !comparability->has_mpi[side]) ||
                                 (text_equal(row->kind, "gpu") && !comparability->has_gpu[side]);
    }
}

// Cuts the path's size to that of its folder. False at the root, which all paths share.
static bool next_folder(const char *path, size_t *size)
{
    while (*size && path[--*size] != '/') {
    }
    return *size;
}

// Temporary files have new names in each run. Files that only one run has are compared as a sum, in
// the innermost folder where the other run has such files too.
static void pool_unmatched_files(struct comparison *work)
{
    SCOPED(map_free) struct map sides = {0}; // a bit for each run, by folder
    size_t count = work->rows.count;
    for (unsigned pools = 0; pools < 2; pools++) {
        for (size_t i = 0; i < count; i++) {
            const struct compared file = work->rows.items[i];
            if (!text_equal(file.kind, "file") || (file.ns[0] > 0) == (file.ns[1] > 0))
                continue;
            unsigned side = file.ns[1] > 0;
            const char *path = strings_text(&work->names, file.name);
            for (size_t size = strlen(path); next_folder(path, &size);) {
                uint64_t key = hash_bytes(path, size), seen = map_get(&sides, key);
                map_put(&sides, key, seen | 1u << side);
                if (!pools || seen != 3)
                    continue;
                SCOPED_MEMORY char *name = text_format("%.*s/(files of one run)", (int)size, path);
                struct compared *pool = row_for(work, "file", name);
                pool->by = file.by;
                pool->ns[side] += file.ns[side];
                pool->variance += file.variance;
                work->rows.items[i].is_pooled = true;
                break;
            }
        }
    }
}

const char *difference_doubt(const struct comparability *comparability, double change_ns)
{
    unsigned slower = change_ns > 0;
    if (!comparability->has_same_window)
        return "the recordings do not cover the same part of their runs";
    if (fabs(change_ns) > comparability->scale[slower] * comparability->own_cost_ns[slower])
        return NULL;
    return slower ? "kymo's own cost, in the new recording, can explain that"
                  : "kymo's own cost, in the old recording, can explain that";
}

static void put_row(struct table *table, const struct comparison *work, const struct compared *row)
{
    const struct compared *wall = &work->rows.items[DIFFERENCE_WALL];
    bool has_same_extent = work->comparability->has_same_extent,
         is_of_run = row <= &work->rows.items[DIFFERENCE_CPU],
         is_compared = !row->is_unknown[0] && !row->is_unknown[1] && !row->is_pooled &&
                       (row != wall || has_same_extent);
    double change = row->ns[1] - row->ns[0],
           wall_ns = fmax(wall->ns[0], has_same_extent ? wall->ns[1] : 0),
           noise = fmax(NOISE_DEVIATIONS * sqrt(row->variance),
                        LEAST_NOISE_SHARE * fmin(row->ns[0], row->ns[1]));
    // Samples are of the program's own code, unless an interpreter does the tracing.
    unsigned slower = change > 0;
    if (is_of_run ||
        (text_equal(row->kind, "function") && work->runs[slower]->parts.items->recorded.python))
        noise = fmax(noise,
                     work->comparability->scale[slower] * work->comparability->own_cost_ns[slower]);
    bool is_real = is_compared && fabs(change) > fmax(noise, LEAST_NOTABLE_SHARE * wall_ns);
    table_add_row(table, is_of_run      ? INFINITY
                         : is_real      ? fabs(change)
                         : !is_compared ? -2
                                        : -1 / (1 + fabs(change)));
    table_put_text(table, row->kind);
    table_put_text(table, strings_text(&work->names, row->name));
    for (unsigned side = 0; side < 2; side++)
        table_put_number_if(table, !row->is_unknown[side], (uint64_t)llround(row->ns[side]));
    table_put_cell(table, (struct cell){.type = is_compared ? VALUE_REAL : VALUE_NONE,
                                        .unit = is_compared ? VALUE_NS : VALUE_NONE,
                                        .real = round(change)});
    table_put_cell(table,
                   (struct cell){.type = is_compared && row->ns[0] > 0 ? VALUE_PERCENT : VALUE_NONE,
                                 .real = 100 * change / fmax(row->ns[0], 1)});
    table_put_number_if(table, is_compared, (uint64_t)noise);
    table_put_number(table, is_real);
    table_put_text(table, row->by);
}

static void describe_change(struct buffer *text, const struct table *changes,
                            const struct table_row *row)
{
    const struct cell *percent = cell_named(changes, row, "change_pct");
    buffer_print(text, "%s went from %s to %s", cell_named(changes, row, "name")->text,
                 format_ns((double)number_named(changes, row, "old_ns")).text,
                 format_ns((double)number_named(changes, row, "new_ns")).text);
    if (percent->type)
        buffer_print(text, " (%+.1f%%)", percent->real);
}

// -1, 0 or 1.
static int direction_of(const struct table *changes, const struct table_row *row)
{
    return number_named(changes, row, "significant")
               ? ORDER_OF(cell_named(changes, row, "change_ns")->real, 0)
               : 0;
}

static char *verdict_of(const struct table *changes, const struct comparability *comparability)
{
    const struct table_row *wall = &changes->rows.items[DIFFERENCE_WALL],
                           *cpu = &changes->rows.items[DIFFERENCE_CPU];
    int direction = direction_of(changes, wall);
    double change_ns = cell_named(changes, wall, "change_ns")->real;
    const char *doubt = difference_doubt(comparability, change_ns);
    SCOPED_BUFFER(text);
    if (!comparability->has_same_window)
        return text_format("Which run is faster is not known: %s.", doubt);
    if (doubt &&
        fabs(change_ns) > LEAST_NOISE_SHARE * (double)number_named(changes, wall, "old_ns")) {
        describe_change(&text, changes, wall);
        return text_format("Which run is faster is not known: the %s, but %s.", buffer_text(&text),
                           doubt);
    }
    if (comparability->has_same_extent) {
        buffer_print(&text, "%s: the ",
                     direction > 0   ? "The new run is slower"
                     : direction < 0 ? "The new run is faster"
                                     : "No significant change in speed");
        describe_change(&text, changes, wall);
    } else {
        buffer_print(
            &text, "Which run is faster is not known: each recording is as long as was asked for");
    }
    if (!direction && direction_of(changes, cpu)) {
        buffer_print(&text, ". The ");
        describe_change(&text, changes, cpu);
    }
    for (const struct table_row *row = cpu + 1; row < changes->rows.items + changes->rows.count;
         row++) {
        if (direction_of(changes, row) && direction_of(changes, row) != -direction) {
            buffer_print(&text, ". The largest change: ");
            describe_change(&text, changes, row);
            break;
        }
    }
    return text_format("%s.", buffer_text(&text));
}

void difference_make(struct difference *difference, const struct profile *old,
                     const struct profile *new)
{
    *difference = (struct difference){0};
    struct table *table = &difference->changes;
    const struct comparability *comparability = &difference->comparability;
    comparability_find(&difference->comparability, old, new);
    struct comparison work = {.runs = {old, new}, .comparability = comparability};
    row_for(&work, "run", WALL_NAME);
    row_for(&work, "run", CPU_NAME);
    for (unsigned side = 0; side < 2; side++) {
        add_functions(&work, side);
        add_run(&work, side);
        add_view(&work, side, view_files, "file", "path", comparability->tally_scale[side]);
        add_view(&work, side, view_mpi, "mpi", "name", comparability->scale[side]);
        add_view(&work, side, view_work_of_all_devices, "gpu", "name", comparability->scale[side]);
    }
    VEC_EACH (row, work.rows)
        if (text_equal(row->kind, "function"))
            compare_function(&work, row);
    pool_unmatched_files(&work);
    for (unsigned side = 0; side < 2; side++)
        mark_unrecorded(&work, side);
    TABLE_COLUMNS(table, {"kind", VALUE_TEXT}, {"name", VALUE_TEXT, COLUMN_LABEL},
                  {"old_ns", VALUE_NS}, {"new_ns", VALUE_NS}, {"change_ns", VALUE_REAL},
                  {"change_pct", VALUE_PERCENT}, {"noise_ns", VALUE_NS},
                  {"significant", VALUE_FLAG}, {"by", VALUE_TEXT});
    VEC_EACH (row, work.rows)
        put_row(table, &work, row);
    table_keep_major(table, TEXT_ROWS);
    VEC_EACH (row, table->rows)
        row->minor |= row->rank < 0;
    difference->verdict = verdict_of(table, comparability);
    VEC_FREE(work.rows);
    strings_free(&work.names);
    map_free(&work.index);
}

void difference_free(struct difference *difference)
{
    comparability_free(&difference->comparability);
    table_free(&difference->changes);
    free(difference->verdict);
}

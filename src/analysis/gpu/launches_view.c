// The time of kernels and copies, by the stack that launched them.
#include "analysis/gpu/launches.h"
#include "analysis/views/views.h"
#include "bare/text.h"

#define TEXT_ROWS 30

struct launch_row {
    uint64_t scope, kind, is_of_graph;
    uint32_t function, torch_operator, layer; // of the profile
    uint32_t site, python_site, stack;        // texts
    uint64_t calls, ns, bytes;
};

struct summing {
    const struct profile *profile;
    struct strings texts;
    struct map index;
    VEC(struct launch_row) rows;
    uint64_t all_ns;
};

// The user's innermost line of Python, if the site is in native code that it has called. Or "".
static char *python_site_of(const struct profile *profile, const struct launched_work *launch)
{
    const struct catalog *catalog = launch->part->catalog;
    for (size_t i = launch->frames.count; i--;) {
        uint32_t id = launch->functions.items[i];
        const struct frame_item *frame = frame_at(catalog, launch->frames.items[i]);
        const struct known_function *function = &profile->functions.items[id];
        if (function->kind == FUNCTION_PYTHON && id == launch->place.function)
            break;
        if (function->kind == FUNCTION_PYTHON && function->relevance == RELEVANCE_OWN_SOURCE)
            return place_text(profile,
                              (struct user_place){.function = id,
                                                  .file = catalog_text(catalog, frame->file),
                                                  .line = frame->line});
    }
    return text_copy("");
}

static void take_launch(void *context, const struct launched_work *launch)
{
    struct summing *sums = context;
    const struct work_total *work = launch->work;
    const struct profile_part *part = launch->part;
    SCOPED_MEMORY char *site = place_text(sums->profile, launch->place),
                       *python_site = python_site_of(sums->profile, launch),
                       *stack = frames_text(sums->profile, part, &launch->frames);
    struct launch_row row = {
        .scope = part->tracks[track_at(part->catalog, work->track)->parent].scope,
        .kind = work->kind,
        .function = VEC_LAST(launch->functions),
        .site = strings_add(&sums->texts, site),
        .python_site = *python_site ? strings_add(&sums->texts, python_site) : 0,
        .stack = strings_add(&sums->texts, stack),
        .is_of_graph = (work->flags & OPERATION_OF_GRAPH) != 0};
    for (size_t i = 0; i < launch->frames.count; i++) {
        uint32_t id = launch->functions.items[i];
        const struct known_function *function = &sums->profile->functions.items[id];
        if (text_after(function->name, "aten::"))
            row.torch_operator = id;
        else if (function->source && text_equal(function->source, SOURCE_LAYER))
            row.layer = id;
    }
    uint64_t key = hash_bytes(&row, offsetof(struct launch_row, calls));
    if (!map_get(&sums->index, key)) {
        VEC_PUSH(sums->rows, row);
        map_put(&sums->index, key, sums->rows.count);
    }
    struct launch_row *sum = &sums->rows.items[map_get(&sums->index, key) - 1];
    sum->calls += work->durations.count;
    sum->ns += work->durations.sum_ns;
    sum->bytes += work->bytes;
    sums->all_ns += work->durations.sum_ns;
}

static void put_name(const struct profile *profile, struct table *table, uint32_t function)
{
    table_put_text(table, function ? profile->functions.items[function].name : NULL);
}

void view_launches(const struct profile *profile, struct table *table)
{
    struct summing sums = {.profile = profile};
    profile_each_launch(profile, take_launch, &sums);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"total_ns", VALUE_NS}, {"share_pct", VALUE_PERCENT},
                  {"calls", VALUE_COUNT}, {"mean_ns", VALUE_NS, COLUMN_MINOR},
                  {"bytes", VALUE_BYTES, COLUMN_MINOR}, {"kind", VALUE_TEXT, COLUMN_MINOR},
                  {"graph", VALUE_FLAG}, {"python", VALUE_TEXT}, {"site", VALUE_TEXT, COLUMN_LABEL},
                  {"layer", VALUE_TEXT}, {"operator", VALUE_TEXT},
                  {"name", VALUE_TEXT, COLUMN_LABEL}, {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, sums.rows) {
        table_add_row(table, (double)row->ns);
        scope_put(profile, table, (uint32_t)row->scope);
        table_put_number(table, row->ns);
        table_put_real(table, 100 * (double)row->ns / (double)MAX(sums.all_ns, 1), VALUE_NONE);
        table_put_number(table, row->calls);
        table_put_number(table, row->ns / row->calls);
        table_put_number_if(table, row->bytes, row->bytes);
        table_put_text(table, row->kind == OPERATION_KERNEL ? "kernel" : "copy");
        table_put_number(table, row->is_of_graph);
        table_put_text(table,
                       row->python_site ? strings_text(&sums.texts, row->python_site) : NULL);
        table_put_text(table, strings_text(&sums.texts, row->site));
        put_name(profile, table, row->layer);
        put_name(profile, table, row->torch_operator);
        put_name(profile, table, row->function);
        table_put_text(table, strings_text(&sums.texts, row->stack));
    }
    table_keep_major(table, TEXT_ROWS);
    strings_free(&sums.texts);
    map_free(&sums.index);
    VEC_FREE(sums.rows);
}

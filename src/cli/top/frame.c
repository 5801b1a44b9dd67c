#include "cli/top/frame.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/status/status_tables.h"
#include "analysis/views/views.h"

#include "bare/text.h"
#include "base/progress_meter.h"
#include "base/units.h"
#include "capture/snapshot/status_file.h"
#include "cli/open_runs.h"
#include "launch/run_folder.h"

// Each key press formats all rows, and nobody scrolls further.
#define MOST_ROWS 2000
#define COMMAND_WIDTH 60

static void fill(struct table *table, const struct profile *profile, const char *name)
{
    const struct view *view;
    error_free(view_find(name, &view));
    view_fill(view, profile, table);
}

// Fills the row's next cells with those of the same names.
static void copy_cells(struct table *to, const struct table *from, const struct table_row *row,
                       size_t first_column, size_t end_column)
{
    for (size_t i = first_column; i < end_column; i++)
        table_put_cell(to, *cell_named(from, row, to->columns.items[i].name));
}

static void copy_rows(struct table *to, const struct table *from)
{
    VEC_EACH (row, from->rows) {
        table_add_row(to, 0);
        copy_cells(to, from, row, 0, to->columns.count);
    }
}

// For each function, the stack through it that used most CPU time, and the one that was blocked
// longest.
struct example_stacks {
    const struct profile *profile;
    struct map places; // indexes plus one
    VEC(struct example {
        uint64_t ns;
        uint32_t text;
    })
    examples;
    struct strings texts;
};

static uint64_t example_key(const char *function, const char *call)
{
    return hash_word(hash_bytes(function, strlen(function))) ^ hash_bytes(call, strlen(call));
}

static uint32_t add_stack_text(struct example_stacks *stacks, const struct weighted_stack *stack)
{
    SCOPED_BUFFER(text);
    const struct catalog *catalog = stack->part->catalog;
    for (size_t i = 0; i < stack->functions.count; i++) {
        const struct frame_item *frame = frame_at(catalog, stack->frames.items[i]);
        buffer_print(&text, "%s%s", i ? ";" : "",
                     stacks->profile->functions.items[stack->functions.items[i]].name);
        if (frame->line)
            buffer_print(&text, " (%s:%" PRIu64 ")",
                         text_base_name(catalog_text(catalog, frame->file)), frame->line);
    }
    return strings_add(&stacks->texts, buffer_text(&text));
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct example_stacks *stacks = context;
    const struct known_function *functions = stacks->profile->functions.items;
    uint32_t text = 0;
    VEC_EACH (function, stack->functions) {
        for (int is_blocked = 0; is_blocked < 2; is_blocked++) {
            uint64_t ns = is_blocked ? stack->weight->blocked_ns : stack->weight->cpu_ns,
                     key = example_key(functions[*function].name, is_blocked ? "blocked" : ""),
                     place = map_get(&stacks->places, key);
            if (!ns || (place && stacks->examples.items[place - 1].ns >= ns))
                continue;
            if (!place)
                map_put(&stacks->places, key, place = stacks->examples.count + 1);
            text = text ? text : add_stack_text(stacks, stack);
            *VEC_REACH(stacks->examples, place - 1) = (struct example){.ns = ns, .text = text};
        }
    }
}

static const char *example_for(const struct example_stacks *stacks, const struct cell *function,
                               bool is_blocked)
{
    uint64_t place =
        function->type
            ? map_get(&stacks->places, example_key(function->text, is_blocked ? "blocked" : ""))
            : 0;
    return place ? strings_text(&stacks->texts, stacks->examples.items[place - 1].text) : NULL;
}

static void example_stacks_free(struct example_stacks *stacks)
{
    map_free(&stacks->places);
    VEC_FREE(stacks->examples);
    strings_free(&stacks->texts);
}

static void make_functions(struct table *table, const struct profile *profile,
                           const struct example_stacks *stacks)
{
    SCOPED(table_free) struct table all = {0};
    fill(&all, profile, "functions");
    TABLE_COLUMNS(table, {"self_pct", VALUE_PERCENT}, {"total_pct", VALUE_PERCENT},
                  {"self_cpu_ns", VALUE_NS}, {"calls", VALUE_COUNT}, {"module", VALUE_TEXT},
                  {"name", VALUE_TEXT, COLUMN_LABEL}, {"stack", VALUE_TEXT, COLUMN_MINOR});
    double whole_ns = 0;
    VEC_EACH (row, all.rows)
        whole_ns += (double)number_named(&all, row, "self_cpu_ns");
    VEC_EACH (row, all.rows) {
        double self_ns = (double)number_named(&all, row, "self_cpu_ns"),
               total_ns = (double)number_named(&all, row, "cpu_ns");
        if (total_ns <= 0)
            continue;
        // Among those with no time of their own, the total decides.
        table_add_row(table, self_ns + total_ns / whole_ns / 2);
        table_put_real(table, 100 * self_ns / whole_ns, VALUE_NONE);
        table_put_real(table, 100 * total_ns / whole_ns, VALUE_NONE);
        copy_cells(table, &all, row, 2, table->columns.count - 1);
        table_put_text(table, example_for(stacks, cell_named(&all, row, "name"), false));
    }
}

static void make_waits(struct table *table, const struct profile *profile,
                       const struct example_stacks *stacks)
{
    SCOPED(table_free) struct table all = {0};
    fill(&all, profile, "waits");
    TABLE_COLUMNS(table, {"blocked_ns", VALUE_NS}, {"kind", VALUE_TEXT}, {"call", VALUE_TEXT},
                  {"caller", VALUE_TEXT, COLUMN_LABEL}, {"ended_by", VALUE_TEXT, COLUMN_MINOR},
                  {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, all.rows) {
        uint64_t ns = number_named(&all, row, "blocked_ns");
        if (!ns)
            continue;
        // Threads that only wait for work come last.
        uint64_t active_ns = ns - number_named(&all, row, "parked_ns");
        table_add_row(table, active_ns ? (double)active_ns : -1 / (double)ns);
        copy_cells(table, &all, row, 0, table->columns.count - 1);
        table_put_text(table, example_for(stacks, cell_named(&all, row, "caller"), true));
    }
}

// The ranks that others wait for come first. A job without ranks shows its processes instead.
static void make_ranks(struct pane *pane, const struct profile *profile)
{
    struct table *table = &pane->table;
    SCOPED(table_free) struct table ranks = {0}, processes = {0};
    fill(&ranks, profile, "ranks");
    if (ranks.rows.count) {
        TABLE_COLUMNS(table, {"rank", VALUE_ID}, {"total_ns", VALUE_NS}, {"wait_ns", VALUE_NS},
                      {"caused_wait_ns", VALUE_NS}, {"late_rank", VALUE_ID}, {"calls", VALUE_COUNT},
                      {"sent_bytes", VALUE_BYTES}, {"pid", VALUE_ID, COLUMN_MINOR},
                      {"host", VALUE_TEXT, COLUMN_LABEL});
        copy_rows(table, &ranks);
    } else {
        snprintf(pane->title, sizeof pane->title, "Processes");
        fill(&processes, profile, "processes");
        TABLE_COLUMNS(table, {"pid", VALUE_ID}, {"rank", VALUE_ID}, {"cpu_ns", VALUE_NS},
                      {"peak_bytes", VALUE_BYTES}, {"command", VALUE_TEXT, COLUMN_LABEL});
        copy_rows(table, &processes);
    }
    VEC_EACH (row, table->rows)
        row->rank =
            (double)number_named(table, row, ranks.rows.count ? "caused_wait_ns" : "cpu_ns");
}

static void make_io(struct pane *pane, const struct profile *profile, struct io_history *history,
                    uint64_t ns, uint64_t window_ns)
{
    struct io_reading now = {.ns = ns};
    fill(&now.files, profile, "files");
    bool moves_on = !history->newer.ns || ns >= history->newer.ns + window_ns;
    const struct io_reading *earlier =
        moves_on || !history->older.ns ? &history->newer : &history->older;
    if (earlier->ns)
        snprintf(pane->title, sizeof pane->title, "I/O in %s",
                 format_ns((double)excess(ns, earlier->ns)).text);
    else
        snprintf(pane->title, sizeof pane->title, "I/O since the start");
    SCOPED(map_free) struct map before = {0};
    VEC_EACH (row, earlier->files.rows)
        map_put(&before, example_key(cell_named(&earlier->files, row, "path")->text, ""),
                (uintptr_t)row);
    struct table *table = &pane->table;
    TABLE_COLUMNS(table, {"total_ns", VALUE_NS}, {"reads", VALUE_COUNT},
                  {"read_bytes", VALUE_BYTES}, {"writes", VALUE_COUNT},
                  {"written_bytes", VALUE_BYTES}, {"path", VALUE_TEXT, COLUMN_LABEL},
                  {"stack", VALUE_TEXT, COLUMN_MINOR});
    size_t sums = table_column(table, "path");
    VEC_EACH (row, now.files.rows) {
        const struct table_row *old = (const struct table_row *)map_get(
            &before, example_key(cell_named(&now.files, row, "path")->text, ""));
        for (size_t i = 0; i < sums; i++) {
            const char *name = table->columns.items[i].name;
            uint64_t amount = excess(number_named(&now.files, row, name),
                                     old ? number_named(&earlier->files, old, name) : 0);
            if (!i && !amount)
                break;
            if (!i)
                table_add_row(table, (double)amount);
            table_put_number(table, amount);
            if (i + 1 == sums)
                copy_cells(table, &now.files, row, sums, table->columns.count);
        }
    }
    if (moves_on) {
        table_free(&history->older.files);
        history->older = history->newer;
        history->newer = now;
    } else {
        table_free(&now.files);
    }
}

static void make_findings(struct table *table, const struct profile *profile)
{
    SCOPED(table_free) struct table all = {0};
    fill(&all, profile, "findings");
    TABLE_COLUMNS(table, {"cost_ns", VALUE_NS}, {"kind", VALUE_TEXT},
                  {"message", VALUE_TEXT, COLUMN_LABEL}, {"advice", VALUE_TEXT, COLUMN_MINOR});
    copy_rows(table, &all);
}

static void make_threads(struct table *table, const struct run *run)
{
    SCOPED(snapshots_free) snapshot_vec nodes = {0};
    snapshots_of_run(&nodes, run);
    SCOPED(status_groups_free) status_group_vec groups = status_groups(&nodes);
    status_group_table(table, &groups, nodes.count > 1);
    VEC_EACH (row, table->rows)
        row->minor = false;
}

static char *make_heading(const struct profile *profile, const char *state, uint64_t length_ns)
{
    const char *command = fact_text(profile->parts.items->catalog, FACT_COMMAND);
    double wall_ns = (double)MAX(profile_wall_ns(profile), 1);
    return text_format("%s %s; last %s: %.0f%% CPU; %.*s", state, format_ns((double)length_ns).text,
                       format_ns(wall_ns).text, 100 * (double)profile_cpu_ns(profile) / wall_ns,
                       COMMAND_WIDTH, command);
}

static bool has_left_running(const struct run *run)
{
    VEC_EACH (capture, *run)
        for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
            if (track_at(&capture->catalog, id)->ending == ENDING_LEFT_RUNNING)
                return true;
    return false;
}

static struct error *read_into(struct frame *frame, const char *path, uint64_t window_ns,
                               struct io_history *history)
{
    SCOPED(run_close) capture_vec captures = {0};
    TRY(runs_open(&captures, &(text_vec){.items = (char **)&path, .count = 1}));
    meter_watch(NULL);
    uint64_t start_ns = UINT64_MAX, end_ns = 0;
    bool is_complete = true, is_live = false;
    VEC_EACH (capture, captures) {
        start_ns = MIN(start_ns, capture->start_ns + capture->shift_ns);
        end_ns = MAX(end_ns, capture->end_ns + capture->shift_ns);
        is_complete &= capture->complete;
        is_live |= capture->being_recorded;
    }
    frame->has_ended = is_complete || !(is_live || run_folder_is_being_recorded(path));
    uint64_t length_ns = excess(end_ns, start_ns);
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    settings.from = excess(length_ns, window_ns);
    const struct run run = run_of(&captures);
    SCOPED(profile_free) struct profile whole;
    TRY(profile_load(&whole, &run, &settings));
    // As in the summary, spinning inside MPI shows under the call that waits.
    struct profile profile = whole;
    profile.ends_stacks_at_mpi = profile.skips_io_rates = true;

    static const char *const titles[PANES] = {"Functions", "Waits",    "Ranks",
                                              "",          "Findings", "Threads"};
    for (size_t i = 0; i < PANES; i++)
        snprintf(frame->panes[i].title, sizeof frame->panes[i].title, "%s", titles[i]);
    SCOPED(example_stacks_free) struct example_stacks stacks = {.profile = &profile};
    profile_each_stack(&profile, take_stack, &stacks);
    make_functions(&frame->panes[PANE_FUNCTIONS].table, &profile, &stacks);
    make_waits(&frame->panes[PANE_WAITS].table, &profile, &stacks);
    make_ranks(&frame->panes[PANE_RANKS], &profile);
    make_io(&frame->panes[PANE_IO], &profile, history, length_ns, window_ns);
    make_findings(&frame->panes[PANE_FINDINGS].table, &profile);
    make_threads(&frame->panes[PANE_THREADS].table, &run);
    for (size_t i = 0; i < PANES; i++) {
        struct table *table = &frame->panes[i].table;
        table_sort_by_rank(table);
        table->rows.count = MIN(table->rows.count, MOST_ROWS);
    }
    const char *state = !frame->has_ended        ? "recorded for"
                        : !is_complete           ? "the recording was cut short, after"
                        : has_left_running(&run) ? "the recording has ended, after"
                                                 : "the job has ended, after";
    frame->heading = make_heading(&profile, state, length_ns);
    return NULL;
}

struct frame *frame_read(const char *run, uint64_t window_ns, struct io_history *history)
{
    struct frame *frame = NEW(struct frame);
    frame->error = read_into(frame, run, window_ns, history);
    return frame;
}

void frame_free(struct frame *frame)
{
    if (!frame)
        return;
    for (size_t i = 0; i < PANES; i++)
        table_free(&frame->panes[i].table);
    error_free(frame->error);
    free(frame->heading);
    free(frame);
}

void io_history_free(struct io_history *history)
{
    table_free(&history->older.files);
    table_free(&history->newer.files);
}

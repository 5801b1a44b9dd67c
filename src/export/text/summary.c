#include "export/text/summary.h"

#include <inttypes.h>

#include "analysis/views/views.h"
#include "bare/text.h"
#include "base/units.h"
#include "export/text/summary_page.h"

#define COMMAND_WIDTH 100
#define FUNCTION_ROWS 15
#define FINDING_ROWS 3
#define UNNAMED_SHARE 0.5
#define TRIVIAL_SHARE 1e-4

static void print_heading(const struct summary *summary, const struct table *health)
{
    const struct profile *profile = summary->profile;
    uint64_t counts[3] = {0};
    const char *const names[3] = {"processes", "threads", "samples"};
    VEC_EACH (row, health->rows)
        for (size_t i = 0; i < COUNT_OF(names); i++)
            counts[i] += text_equal(table_cell(health, row, 0)->text, names[i])
                             ? table_cell(health, row, 1)->number
                             : 0;
    const struct catalog *catalog = profile->parts.items[0].catalog;
    const char *command = fact_text(catalog, FACT_COMMAND);
    size_t shown = MIN(strcspn(command, "\n"), COMMAND_WIDTH);
    SCOPED_MEMORY char *title =
        text_format("kymo: %.*s%s", (int)shown, command, command[shown] ? "..." : "");
    print_line(summary->out, title);
    fprintf(summary->out, "%s wall, %s CPU, %" PRIu64 " process%s, %" PRIu64 " thread%s",
            format_ns((double)summary->wall_ns).text,
            format_ns((double)profile_cpu_ns(profile)).text, counts[0], counts[0] == 1 ? "" : "es",
            counts[1], counts[1] == 1 ? "" : "s");
    if (fact_value(catalog, FACT_SAMPLING_HZ))
        fprintf(summary->out, ", %" PRIu64 " sample%s (%s)", counts[2], counts[2] == 1 ? "" : "s",
                fact_text(catalog, FACT_TRIGGER));
    fputc('\n', summary->out);
    SCOPED_MEMORY char *filter = profile_filter_text(profile);
    if (filter) {
        fputs("filter: ", summary->out);
        print_line(summary->out, filter);
    }
}

// Sampled functions are compared by CPU time, and traced ones by wall time, so each kind has its
// table.
enum function_group { GROUP_SAMPLED, GROUP_TRACED, GROUP_REGIONS };

static bool is_in_group(const struct table *functions, const struct table_row *row,
                        enum function_group group)
{
    const char *kind = cell_named(functions, row, "kind")->text;
    bool is_code =
        text_equal(kind, "function") || text_equal(kind, "loop") || text_equal(kind, "python");
    if (group == GROUP_SAMPLED)
        return number_named(functions, row, "self_samples") > 0;
    // The calls of other sources have parts of their own.
    const struct cell *source = cell_named(functions, row, "source");
    return cell_named(functions, row, "calls")->type != VALUE_NONE &&
           (!source->type || text_equal(source->text, "kokkos") ||
            text_equal(source->text, SOURCE_TORCH) ||
            text_equal(source->text, SOURCE_DATA_LOADER) ||
            text_equal(source->text, SOURCE_MARKER) || text_equal(source->text, "python")) &&
           is_code == (group == GROUP_TRACED);
}

static void print_traced(const struct summary *summary, const struct table *functions,
                         enum function_group group)
{
    SCOPED(table_free) struct table table = {0};
    TABLE_COLUMNS(&table, {"self_ns", VALUE_NS}, {"total_ns", VALUE_NS}, {"calls", VALUE_COUNT},
                  {"mean_ns", VALUE_NS}, {"partial", VALUE_FLAG}, {"module", VALUE_TEXT},
                  {"name", VALUE_TEXT, COLUMN_LABEL});
    uint64_t longest_ns = 0;
    VEC_EACH (row, functions->rows)
        if (is_in_group(functions, row, group))
            longest_ns = MAX(longest_ns, number_named(functions, row, "total_ns"));
    VEC_EACH (row, functions->rows) {
        if (!is_in_group(functions, row, group))
            continue;
        // Such as the start-up code that the linker adds.
        if (group == GROUP_TRACED && number_named(functions, row, "calls") == 1 &&
            (double)number_named(functions, row, "total_ns") < TRIVIAL_SHARE * (double)longest_ns) {
            table.rows_cut++;
            continue;
        }
        table_add_row(&table, group == GROUP_TRACED
                                  ? row->rank
                                  : (double)number_named(functions, row, "total_ns"));
        copy_cells(&table, functions, row, 0);
    }
    table_sort_by_rank(&table);
    table_cut(&table, FUNCTION_ROWS);
    print_part(summary, group == GROUP_TRACED ? "Traced calls" : "Regions", &table);
}

static void print_sampled(const struct summary *summary, const struct table *functions)
{
    SCOPED(table_free) struct table table = {0};
    TABLE_COLUMNS(&table, {"self_pct", VALUE_PERCENT}, {"total_pct", VALUE_PERCENT},
                  {"self_cpu_ns", VALUE_NS}, {"module", VALUE_TEXT},
                  {"name", VALUE_TEXT, COLUMN_LABEL});
    double whole_ns = 0, unnamed_ns = 0;
    bool any_traced = false;
    // Without those of runtimes, whose names would not help.
    SCOPED(map_free) struct map unnamed = {0};
    VEC_EACH (function, summary->profile->functions)
        if (function->relevance == RELEVANCE_UNNAMED)
            map_put(&unnamed, hash_bytes(function->name, strlen(function->name)), 1);
    VEC_EACH (row, functions->rows) {
        whole_ns += (double)number_named(functions, row, "self_cpu_ns");
        any_traced |= is_in_group(functions, row, GROUP_TRACED);
    }
    VEC_EACH (row, functions->rows) {
        if (!is_in_group(functions, row, GROUP_SAMPLED))
            continue;
        double self_ns = (double)number_named(functions, row, "self_cpu_ns");
        const char *name = cell_named(functions, row, "name")->text;
        unnamed_ns += map_get(&unnamed, hash_bytes(name, strlen(name))) ? self_ns : 0;
        table_add_row(&table, self_ns);
        table_put_real(&table, 100 * self_ns / whole_ns, VALUE_NONE);
        table_put_real(&table, 100 * (double)number_named(functions, row, "cpu_ns") / whole_ns,
                       VALUE_NONE);
        copy_cells(&table, functions, row, 2);
    }
    table_sort_by_rank(&table);
    table_cut(&table, any_traced ? OTHER_ROWS : FUNCTION_ROWS);
    table.columns.items[2].name = "time";
    print_part(summary, "On the CPU", &table);
    if (unnamed_ns > UNNAMED_SHARE * whole_ns)
        fprintf(summary->out,
                "%.0f%% is in stripped code. For names, install its debug files or record with "
                "--debuginfod.\n",
                100 * unnamed_ns / whole_ns);
}

static void print_waits(const struct summary *summary)
{
    SCOPED(table_free) struct table waits = {0}, table = {0};
    view_waits(summary->profile, &waits);
    table_sort_by_rank(&waits);
    TABLE_COLUMNS(&table, {"blocked_ns", VALUE_NS}, {"kind", VALUE_TEXT}, {"call", VALUE_TEXT},
                  {"caller", VALUE_TEXT, COLUMN_LABEL}, {"ended_by", VALUE_TEXT});
    uint64_t parked_ns = 0;
    VEC_EACH (row, waits.rows) {
        uint64_t active_ns =
            number_named(&waits, row, "blocked_ns") - number_named(&waits, row, "parked_ns");
        const struct cell *file = cell_named(&waits, row, "file");
        const char *caller = cell_named(&waits, row, "caller")->text;
        parked_ns += number_named(&waits, row, "parked_ns");
        if (table.rows.count == OTHER_ROWS ||
            (double)active_ns < NOTABLE_SHARE * (double)summary->wall_ns) {
            table.rows_cut += active_ns > 0;
            continue;
        }
        SCOPED_MEMORY char *place =
            file->type ? text_format("%s (%s:%" PRIu64 ")", caller, text_base_name(file->text),
                                     number_named(&waits, row, "line"))
                       : text_copy(caller);
        table_add_row(&table, 0);
        table_put_number(&table, active_ns);
        table_put_cell(&table, *cell_named(&waits, row, "kind"));
        table_put_cell(&table, *cell_named(&waits, row, "call"));
        table_put_text(&table, place);
        table_put_cell(&table, *cell_named(&waits, row, "ended_by"));
    }
    print_part(summary, "Waiting", &table);
    if (parked_ns && (double)parked_ns >= NOTABLE_SHARE * (double)summary->wall_ns)
        fprintf(summary->out, "%sThreads that did next to nothing slept for %s (--view waits).\n",
                table.rows.count ? "" : "\n", format_ns((double)parked_ns).text);
}

static void print_coverage(const struct summary *summary)
{
    SCOPED(table_free) struct table coverage = {0};
    view_coverage(summary->profile, &coverage);
    size_t functions = 0, functions_run = 0, lines = 0, lines_run = 0;
    VEC_EACH (row, coverage.rows) {
        functions += cell_named(&coverage, row, "calls")->type != VALUE_NONE;
        functions_run += number_named(&coverage, row, "calls") > 0;
        lines += number_named(&coverage, row, "line") > 0;
        lines_run +=
            number_named(&coverage, row, "line") > 0 && number_named(&coverage, row, "count") > 0;
    }
    if (functions)
        fprintf(summary->out, "\nCoverage: %zu of %zu functions", functions_run, functions);
    if (functions && lines > functions)
        fprintf(summary->out, " and %zu of %zu lines", lines_run, lines);
    if (functions)
        fprintf(summary->out, " ran%s (--view coverage).\n",
                profile_cuts_time(summary->profile) || profile_cuts_tallies(summary->profile) ||
                        filter_chooses_processes(summary->profile->settings)
                    ? " in the whole run"
                    : "");
}

void summary_print(FILE *out, const struct profile *whole)
{
    struct profile folded = *whole, *profile = &folded;
    folded.ends_stacks_at_mpi = folded.skips_io_rates = true;
    struct summary summary = {.out = out, .profile = profile, .wall_ns = profile_wall_ns(profile)};
    SCOPED(table_free) struct table health = {0}, functions = {0};
    view_health(profile, &health);
    view_functions(profile, &functions);
    print_heading(&summary, &health);
    if (*fact_text(profile->parts.items->catalog, FACT_CAUSAL)) {
        summary_print_causal(&summary);
    } else {
        print_traced(&summary, &functions, GROUP_REGIONS);
        print_traced(&summary, &functions, GROUP_TRACED);
        print_sampled(&summary, &functions);
        summary_print_python_lines(&summary);
        print_waits(&summary);
        summary_print_path(&summary);
        summary_print_sources(&summary);
        print_coverage(&summary);
    }
    SCOPED(text_vec_free) text_vec notes = profile_notes(profile);
    VEC_EACH (note, notes) {
        fputs(note == notes.items ? "\nnote: " : "note: ", out);
        print_line(out, *note);
    }
    SCOPED(table_free) struct table findings = {0};
    view_findings(profile, &findings);
    table_cut(&findings, FINDING_ROWS);
    if (findings.rows.count) {
        fputc('\n', out);
        print_title(out, "Findings");
    }
    print_findings(out, &findings,
                   (struct print_options){.is_excerpt = true,
                                          .is_of_window = profile_cuts_time(profile),
                                          .width = terminal_width(out)});
}

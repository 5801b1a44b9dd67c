// The user's own lines of Python that take the most CPU time, with all that they call elsewhere.
#include <inttypes.h>

#include "analysis/summaries/attribution.h"
#include "bare/text.h"
#include "export/text/summary_page.h"

struct python_lines {
    const struct profile *profile;
    VEC(struct python_line {
        struct user_place place;
        uint64_t cpu_ns;
    })
    lines;
    struct map index;
    uint64_t cpu_ns; // of all stacks
};

static void add_weight(struct python_lines *work, const struct profile_part *part,
                       const struct weight_total *weight)
{
    work->cpu_ns += weight->cpu_ns;
    struct user_place place = user_place_of_stack(work->profile, part, weight->stack, 0);
    const struct known_function *function = &work->profile->functions.items[place.function];
    if (function->kind != FUNCTION_PYTHON || !function->is_own || !place.file)
        return;
    uint64_t key = key_pair(place.function, place.line), number = map_get(&work->index, key);
    if (!number) {
        VEC_PUSH(work->lines, {.place = place});
        map_put(&work->index, key, number = work->lines.count);
    }
    work->lines.items[number - 1].cpu_ns += weight->cpu_ns;
}

static bool has_own_python(const struct profile *profile)
{
    VEC_EACH (function, profile->functions)
        if (function->kind == FUNCTION_PYTHON && function->is_own)
            return true;
    return false;
}

void summary_print_python_lines(const struct summary *summary)
{
    struct python_lines work = {.profile = summary->profile};
    if (!has_own_python(work.profile))
        return;
    VEC_EACH (part, work.profile->parts)
        VEC_EACH (weight, part->totals.weights)
            if (weight->cpu_ns && part->filter->tracks[weight->track])
                add_weight(&work, part, weight);

    SCOPED(table_free) struct table table = {0};
    TABLE_COLUMNS(&table, {"share_pct", VALUE_PERCENT}, {"time", VALUE_NS},
                  {"function", VALUE_TEXT}, {"line", VALUE_TEXT, COLUMN_LABEL});
    VEC_EACH (line, work.lines) {
        double share = (double)line->cpu_ns / (double)work.cpu_ns;
        if (share < NOTABLE_SHARE)
            continue;
        SCOPED_MEMORY char *place =
            text_format("%s:%" PRIu64, text_base_name(line->place.file), line->place.line);
        table_add_row(&table, share);
        table_put_real(&table, 100 * share, VALUE_NONE);
        table_put_number(&table, line->cpu_ns);
        table_put_text(&table, work.profile->functions.items[line->place.function].bare_name);
        table_put_text(&table, place);
    }
    table_sort_by_rank(&table);
    table_cut(&table, OTHER_ROWS);
    print_part(summary, "Your Python lines, with the libraries that they call", &table);
    VEC_FREE(work.lines);
    map_free(&work.index);
}

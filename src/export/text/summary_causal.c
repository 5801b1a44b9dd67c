// The summary of causal experiments.
#include <inttypes.h>
#include <math.h>

#include "analysis/causal/causal.h"
#include "bare/text.h"
#include "base/units.h"
#include "export/text/summary_page.h"

#define CURVE_ROWS 12
#define MOST_SPEEDUPS 6

static void put_prediction(struct table *table, const struct causal_curve *curve,
                           uint64_t speedup_pct)
{
    char text[48] = "";
    VEC_EACH (prediction, curve->predictions) {
        const struct estimate *estimate = &prediction->estimate;
        double margin = 100 * fmax(estimate->high - estimate->gain, estimate->gain - estimate->low);
        if (prediction->speedup_pct == speedup_pct)
            snprintf(text, sizeof text, margin < 99 ? "%5.1f%% ±%.1f" : "%5.1f%% ±?",
                     100 * estimate->gain, margin);
    }
    table_put_text(table, text);
}

static void print_curves(const struct summary *summary, const struct causal_analysis *analysis)
{
    SCOPED(table_free) struct table table = {0};
    number_vec speedups = {0};
    char headings[MOST_SPEEDUPS][24];
    bool used[101] = {0};
    VEC_EACH (curve, analysis->curves)
        VEC_EACH (prediction, curve->predictions)
            used[MIN(prediction->speedup_pct, 100)] |= curve->leads;
    for (unsigned speedup = 1; speedup <= 100 && speedups.count < MOST_SPEEDUPS; speedup++) {
        if (!used[speedup])
            continue;
        snprintf(headings[speedups.count], sizeof *headings, "%u%% faster", speedup);
        TABLE_COLUMNS(&table, {headings[speedups.count], VALUE_TEXT});
        VEC_PUSH(speedups, speedup);
    }
    TABLE_COLUMNS(&table, {"harmful", VALUE_FLAG}, {"location", VALUE_TEXT, COLUMN_LABEL});
    VEC_EACH (curve, analysis->curves) {
        if (!curve->leads || (table.rows.count >= CURVE_ROWS && !curve_is_harmful(curve)))
            continue;
        table_add_row(&table, 0);
        VEC_EACH (speedup, speedups)
            put_prediction(&table, curve, *speedup);
        table_put_number(&table, curve_is_harmful(curve));
        table_put_text(&table,
                       *curve->location == '/' ? text_base_name(curve->location) : curve->location);
    }
    const struct causal_curve *first = analysis->curves.items;
    SCOPED_MEMORY char *title = text_format("What the %s of %s would gain, with 95%% intervals",
                                            analysis->is_end_to_end ? "run time"
                                            : first->is_latency     ? "latency"
                                                                    : "throughput",
                                            first->point);
    print_part(summary, title, &table);
    VEC_FREE(speedups);
}

void summary_print_causal(const struct summary *summary)
{
    SCOPED(causal_analysis_free) struct causal_analysis analysis;
    causal_analyze(&analysis, summary->profile);
    if (!analysis.curves.count)
        return;
    print_curves(summary, &analysis);
    double more = causal_need(&analysis) - 1;
    fprintf(summary->out, "\n%" PRIu64 " experiments: ", analysis.experiments);
    if (more <= 0)
        fprintf(summary->out, "enough to know the first rows within %.0f points.\n",
                100 * CAUSAL_WANTED_MARGIN);
    else if (analysis.is_end_to_end)
        fprintf(summary->out,
                "about %.0f more runs into the same folder would give the first rows within %.0f "
                "points.\n",
                ceil(more * (double)analysis.whole_runs), 100 * CAUSAL_WANTED_MARGIN);
    else
        fprintf(
            summary->out,
            "about %s more into the same folder would give the first rows within %.0f points.\n",
            format_ns(more * (double)analysis.experiments_ns).text, 100 * CAUSAL_WANTED_MARGIN);
}

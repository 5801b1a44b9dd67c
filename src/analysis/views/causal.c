#include "analysis/causal/causal.h"
#include "analysis/views/views.h"

static void put_curve(struct table *table, const struct causal_curve *curve, const char *location)
{
    VEC_EACH (prediction, curve->predictions) {
        table_add_row(table, -(double)table->rows.count)->minor =
            !curve->leads || location != curve->location;
        table_put_text(table, location);
        table_put_text(table, curve->point);
        table_put_text(table, curve->is_latency ? "latency" : "throughput");
        table_put_real(table, (double)prediction->speedup_pct, VALUE_NONE);
        table_put_real(table, 100 * prediction->estimate.gain, VALUE_NONE);
        table_put_real(table, 100 * prediction->estimate.low, VALUE_NONE);
        table_put_real(table, 100 * prediction->estimate.high, VALUE_NONE);
        table_put_number(table, prediction->estimate.count);
        table_put_number(table, curve_is_harmful(curve));
        table_put_text(table, location == curve->location ? NULL : curve->location);
    }
}

void view_causal(const struct profile *profile, struct table *table)
{
    SCOPED(causal_analysis_free) struct causal_analysis analysis;
    causal_analyze(&analysis, profile);
    TABLE_COLUMNS(table, {"location", VALUE_TEXT, COLUMN_LABEL}, {"progress_point", VALUE_TEXT},
                  {"measure", VALUE_TEXT, COLUMN_MINOR}, {"speedup_pct", VALUE_PERCENT},
                  {"predicted_pct", VALUE_PERCENT, COLUMN_ALWAYS},
                  {"low_pct", VALUE_PERCENT, COLUMN_ALWAYS},
                  {"high_pct", VALUE_PERCENT, COLUMN_ALWAYS}, {"experiments", VALUE_COUNT},
                  {"harmful", VALUE_FLAG}, {"same_as", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (curve, analysis.curves) {
        put_curve(table, curve, curve->location);
        VEC_EACH (wrapper, curve->wrappers)
            put_curve(table, curve, *wrapper);
    }
}

#include <inttypes.h>

#include "analysis/findings/findings.h"
#include "analysis/tally_rows.h"
#include "base/units.h"

#define LEAST_GROWTH_BYTES (32 * MIB)

static struct stack_text most_live_site(const struct tally_rows *sums)
{
    const struct tally_row *most = NULL;
    VEC_EACH (row, sums->rows)
        if (*row->text.site && (int64_t)row->values[HEAP_LIVE_BYTES] >
                                   (most ? (int64_t)most->values[HEAP_LIVE_BYTES] : 0))
            most = row;
    return most ? most->text : (struct stack_text){0};
}

// It is told whatever it has cost so far, since it ends a long job.
void rule_growing_memory(struct evidence *evidence)
{
    const struct track_item *worst = NULL;
    const char *name = NULL;
    VEC_EACH (part, evidence->profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            if (!part->filter->tracks[id] ||
                track->growth_bytes < MAX(LEAST_GROWTH_BYTES, track->peak_bytes / 5) ||
                (worst && worst->growth_bytes > track->growth_bytes))
                continue;
            worst = track;
            name = catalog_text(part->catalog, track->name);
        }
    }
    if (!worst)
        return;
    SCOPED(tally_rows_free) struct tally_rows sums;
    tally_rows_sum(&sums, evidence->profile, TALLY_HEAP, 0);
    struct stack_text site = most_live_site(&sums);
    evidence_report(
        evidence,
        (struct finding){
            "growing_memory", text_copy(name),
            text_format(
                "The memory of %s (%" PRIu64
                ") was still growing at its end, by %s a second, and had reached %s.%s%s",
                name, worst->pid,
                format_bytes((double)worst->growth_bytes * 1e9 / (double)MAX(worst->growth_ns, 1))
                    .text,
                format_bytes((double)worst->peak_bytes).text,
                site.site ? " Most of what is left was allocated by " : "",
                site.site ? site.site : ""),
            site.site ? "Free what is no longer needed there."
                      : "Record with --heap to see which allocations are never freed.",
            worst->system_ns, site.function, site.file, site.line});
}

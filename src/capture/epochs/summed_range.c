#include "capture/epochs/summed_range.h"

#include "capture/epochs/edges.h"
#include "capture/epochs/summaries.h"
#include "capture/sums/pass.h"

// Edges with nothing else are a coding of totals with their pauses.
void summed_range_make(struct summed_range *range, const struct capture *capture)
{
    SCOPED(edges_free) struct edges edges = {0};
    if (!epochs_sum(capture, range->from_ns, range->to_ns, &edges.paths)) {
        if (fact_value(&capture->catalog, FACT_SUMMARY_ONLY) ||
            fact_value(&capture->catalog, FACT_REDUCED))
            return;
        totals_init(&edges.paths);
        struct pass_part part = {
            .totals = &edges.paths, .from_ns = range->from_ns, .to_ns = range->to_ns};
        run_pass(&(struct run){.items = capture, .count = 1}, (struct pass){.parts = &part});
    }
    // Whoever makes the report is to meet the damage too, and tell of it.
    if (!capture_damaged_chunks(capture))
        edges_encode(&edges, 0, &range->coded);
}

bool summed_range_load(const struct capture *capture, uint64_t from_ns, uint64_t to_ns,
                       struct totals *totals)
{
    const struct summed_range *range = &capture->summed;
    if (!range->coded.count || range->from_ns != from_ns || range->to_ns != to_ns)
        return false;
    SCOPED(edges_free) struct edges edges;
    struct cursor in = cursor_over(buffer_bytes(&range->coded));
    edges_decode(&edges, &capture->catalog, 0, &in);
    if (in.failed)
        return false;
    *totals = edges.paths;
    edges.paths = (struct totals){0};
    return true;
}

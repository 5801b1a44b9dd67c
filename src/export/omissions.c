#include "export/omissions.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"
#include "capture/detail/gaps.h"
#include "export/event_walk.h"

static const struct {
    enum detail_kind kind;
    const char *name, *lacked;
} gap_kinds[] = {
    {DETAIL_NONE, "no detail (--detail-budget)", "events"},
    {DETAIL_WITHOUT_MPI, "no MPI slices (--overhead)", "MPI calls"},
};

void capture_each_gap(const struct capture *capture, const struct filter *filter,
                      void (*take)(void *context, struct stretch gap, const char *name),
                      void *context)
{
    for (size_t i = 0; i < COUNT_OF(gap_kinds); i++) {
        stretch_vec gaps = capture_gaps(capture, gap_kinds[i].kind);
        VEC_EACH (gap, gaps)
            if (filter_cut(filter, &gap->start_ns, &gap->end_ns))
                take(context, *gap, gap_kinds[i].name);
        VEC_FREE(gaps);
    }
}

void remark_add(char **remark, const char *format, ...)
{
    char part[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(part, sizeof part, format, arguments);
    va_end(arguments);
    SCOPED_MEMORY char *before = *remark;
    *remark = text_format("%s%s%s", before ? before : "", before ? "; " : "", part);
}

// Of the node that lacks most.
static void describe_gaps(char **remark, const struct run *run, const struct filter *filters)
{
    for (size_t i = 0; i < COUNT_OF(gap_kinds); i++) {
        uint64_t lacked_ns = 0, length_ns = 0;
        VEC_EACH (capture, *run) {
            const struct filter *filter = &filters[capture - run->items];
            uint64_t to_ns = MIN(filter->to_ns, capture->end_ns);
            stretch_vec gaps = capture_gaps(capture, gap_kinds[i].kind);
            uint64_t ns =
                filter->from_ns < to_ns ? stretches_overlap_ns(&gaps, filter->from_ns, to_ns) : 0;
            VEC_FREE(gaps);
            length_ns = ns > lacked_ns ? to_ns - filter->from_ns : length_ns;
            lacked_ns = MAX(lacked_ns, ns);
        }
        if (lacked_ns)
            remark_add(remark, "it lacks the %s of %s out of %s, of which the run kept only totals",
                       gap_kinds[i].lacked, format_ns((double)lacked_ns).text,
                       format_ns((double)length_ns).text);
    }
}

char *omissions_describe(const struct run *run, const struct filter *filters)
{
    char *remark = NULL;
    uint64_t lost = 0, demoted = 0;
    bool has_dropped_start = false;
    VEC_EACH (capture, *run) {
        const struct catalog *catalog = &capture->catalog;
        if (fact_value(catalog, FACT_SUMMARY_ONLY))
            return text_copy(
                "it holds no timeline, since the run was recorded with --summary-only");
        lost += fact_value(catalog, FACT_LOST_EVENTS);
        has_dropped_start |= fact_value(catalog, FACT_KEPT_FROM_NS) > capture->start_ns;
        uint64_t of_capture = 0;
        for (uint32_t id = 1; id < function_count(catalog); id++)
            of_capture += function_at(catalog, id)->demoted != 0;
        demoted = MAX(demoted, of_capture);
    }
    describe_gaps(&remark, run, filters);
    if (has_dropped_start)
        remark_add(&remark, "the flight recorder dropped the start of the run");
    if (demoted)
        remark_add(&remark,
                   "it lacks the later calls of %" PRIu64
                   " function%s, whose tracing --overhead switched off",
                   demoted, demoted == 1 ? "" : "s");
    if (lost)
        remark_add(&remark, "%" PRIu64 " event%s lost while recording", lost,
                   lost == 1 ? " was" : "s were");
    return remark;
}

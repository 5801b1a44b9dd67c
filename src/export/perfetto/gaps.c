#include "export/perfetto/gaps.h"

#include "capture/detail/gaps.h"
#include "export/perfetto/slices.h"

// However short they are, or the rest of the trace would seem to be all there was.
static void write_row(struct trace *trace, const char *title, const char *name, stretch_vec gaps)
{
    struct thinning all = {.point_step = 1}, *thinning = trace->thinning;
    struct slice_row row = {.track = 1, .title = text_copy(title)};
    trace->thinning = &all;
    VEC_EACH (gap, gaps) {
        slice_row_open(&row, trace_string(trace, name),
                       CATEGORY_SOURCES + trace_string(trace, "gap"), gap->start_ns,
                       (struct bytes){0});
        slice_row_close(trace, &row, gap->end_ns, (struct bytes){0});
    }
    trace->thinning = thinning;
    slice_row_free(&row);
    VEC_FREE(gaps);
}

void trace_write_gaps(struct trace *trace, const struct capture *capture)
{
    write_row(trace, "Gaps", "no detail (--detail-budget)", capture_gaps(capture, DETAIL_NONE));
    write_row(trace, "Gaps in MPI", "no MPI slices (--overhead)",
              capture_gaps(capture, DETAIL_WITHOUT_MPI));
    write_row(trace, "Gaps of this file", "left out (--read-budget)", capture_unread(capture));
}

#include "export/perfetto/size_limit.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/units.h"

// Each attempt replays the run. Thinning aims below the limit, so a second one nearly always fits.
#define MOST_THINNING_ATTEMPTS 6
// Enough to halve the range of shares until it is far below a thousandth.
#define MOST_RANGE_ATTEMPTS 16
// A compressed event with a few arguments. It only decides whether a trial comes first.
#define TYPICAL_EVENT_BYTES 12
// A trial stops writing at this fraction of the limit, and only counts the rest.
#define TRIAL_PARTS 8
// The share of the limit to aim at. Longer slices compress worse, so a miss makes the aim lower.
#define FIRST_AIM 0.8
#define LATER_AIM 0.6
// The same for a time range, and the least share of the limit that is worth no further attempt.
#define RANGE_AIM 0.9
#define GOOD_FILL 0.5

struct fitting {
    FILE *out;
    struct trace_writer writer;
    struct trace_cut *cut;
    uint64_t written_bytes; // by the last attempt
    bool has_written;
};

// Replaces what an earlier attempt wrote.
static struct error *write_attempt(struct fitting *fitting)
{
    if (EXCHANGE(fitting->has_written, true) &&
        (fseek(fitting->out, 0, SEEK_SET) < 0 || ftruncate(fileno(fitting->out), 0) < 0))
        return error_errno("cannot write the trace again");
    struct packets packets;
    packets_open(&packets, fitting->out);
    fitting->writer.write(fitting->writer.context, &packets, fitting->cut);
    packets_close(&packets);
    fitting->written_bytes = packets.written_bytes;
    return NULL;
}

static uint64_t slice_total(const struct thinning *thinning)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < DURATION_CLASSES; i++)
        total += thinning->slices_by_length[i];
    return total;
}

// Points may take up to half of what fits, and the longest slices the rest.
static struct thinning thin_further(const struct thinning *last, uint64_t written_bytes, double aim)
{
    double room = (double)(last->slices_kept + last->points_kept) * (double)last->budget_bytes /
                  (double)written_bytes * aim;
    double room_for_points = MAX(MAX(room / 2, room - (double)slice_total(last)), 1);
    struct thinning next = {
        .point_step = MAX(last->point_step, 1 + (uint64_t)((double)last->points / room_for_points)),
        .budget_bytes = last->budget_bytes};
    room -= (double)last->points / (double)next.point_step;
    unsigned bucket = duration_class(UINT64_MAX >> 2);
    while (bucket && (room -= (double)last->slices_by_length[bucket - 1]) >= 0)
        bucket--;
    // At least one class more than before goes, so that the attempts make headway.
    next.shortest_ns =
        MAX(duration_class_start_ns(bucket), last->shortest_ns + last->shortest_ns / 4);
    return next;
}

static struct error *fit_by_thinning(struct fitting *fitting, uint64_t bytes, uint64_t events)
{
    struct thinning *thinning = &fitting->cut->thinning;
    // Where the trace is unlikely to fit, a small part is enough to learn how much will.
    bool has_trial = events * TYPICAL_EVENT_BYTES > bytes;
    thinning->budget_bytes = has_trial ? bytes / TRIAL_PARTS + 1 : bytes;
    for (int attempt = has_trial ? -1 : 0; attempt <= MOST_THINNING_ATTEMPTS; attempt++) {
        TRY(write_attempt(fitting));
        if (!thinning->overflowed && fitting->written_bytes <= bytes)
            return NULL;
        thinning->budget_bytes = bytes;
        *thinning =
            thin_further(thinning, fitting->written_bytes, attempt > 0 ? LATER_AIM : FIRST_AIM);
    }
    return error_new("the trace does not fit in --export-budget (%s)",
                     format_bytes((double)bytes).text);
}

// Events are not spread evenly over time, so the share that fills the size is searched for.
static struct error *fit_by_range(struct fitting *fitting, double bytes)
{
    double *share = &fitting->cut->kept_share, fits = 0, too_large = 1;
    for (int attempt = 1;; attempt++) {
        TRY(write_attempt(fitting));
        double fill = (double)fitting->written_bytes / bytes;
        if (attempt == MOST_RANGE_ATTEMPTS || (fill <= 1 && (attempt == 1 || fill > GOOD_FILL)))
            return NULL;
        *(fill <= 1 ? &fits : &too_large) = *share;
        *share = attempt + 1 == MOST_RANGE_ATTEMPTS ? fits
                 : fits > 0                         ? (fits + too_large) / 2
                                                    : *share * RANGE_AIM / fill;
    }
}

struct error *trace_write_within(FILE *out, struct size_limit limit, struct trace_writer writer,
                                 struct trace_cut *cut)
{
    *cut = TRACE_UNCUT;
    cut->keeps = limit.keeps;
    struct fitting fitting = {.out = out, .writer = writer, .cut = cut};
    if (!(limit.bytes > 0))
        return write_attempt(&fitting);
    return limit.keeps == KEEP_LONGEST
               ? fit_by_thinning(&fitting, (uint64_t)limit.bytes, limit.events)
               : fit_by_range(&fitting, limit.bytes);
}

void trace_cut_apply(const struct trace_cut *cut, const struct capture *capture,
                     struct filter *filter)
{
    uint64_t dropped_ns =
        (uint64_t)((1 - cut->kept_share) * (double)excess(capture->end_ns, capture->start_ns));
    if (dropped_ns && cut->keeps == KEEP_END)
        filter->from_ns = MAX(filter->from_ns, capture->start_ns + dropped_ns);
    else if (dropped_ns)
        filter->to_ns = MIN(filter->to_ns, capture->end_ns - dropped_ns);
}

char *trace_cut_describe_thinning(const struct trace_cut *cut)
{
    const struct thinning *thinning = &cut->thinning;
    SCOPED_BUFFER(text);
    uint64_t total = slice_total(thinning);
    if (thinning->slices_kept < total)
        buffer_print(&text, "%" PRIu64 " of %" PRIu64 " slices, those shorter than %s",
                     total - thinning->slices_kept, total,
                     format_ns((double)thinning->shortest_ns).text);
    if (thinning->point_step > 1)
        buffer_print(&text, "%sall but 1 in %" PRIu64 " samples, instants and counter values",
                     text.count ? ", and " : "", thinning->point_step);
    return text.count
               ? text_format("to keep to %s, it leaves out %s",
                             format_bytes((double)thinning->budget_bytes).text, buffer_text(&text))
               : NULL;
}

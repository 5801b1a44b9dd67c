// Time on the critical path that goes to moving data, or to a runtime, and not to the program.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "analysis/waits/mpi.h"
#include "base/units.h"

// Of the wall time. Every program has some of these; POP calls an efficiency of 80% acceptable.
#define LEAST_OVERHEAD_PERCENT 20
// Below this size, a message's time is mostly latency.
#define LARGE_MESSAGE_BYTES (16 * KIB)

static bool is_too_much(const struct evidence *evidence, double ns)
{
    return evidence_is_notable(evidence, ns) &&
           evidence_percent(evidence, whole_ns(ns)) >= LEAST_OVERHEAD_PERCENT;
}

// Work that goes takes its share of the waiting for a core with it.
static uint64_t with_ready_time(const struct evidence *evidence, double ns)
{
    double ready_ns = 0, worked_ns = 0;
    VEC_EACH (row, evidence->work.rows) {
        ready_ns += row->class == CLASS_READY ? row->open_ns : 0;
        worked_ns += row->class < CLASS_READY ? row->path_ns : 0;
    }
    return whole_ns(ns * (1 + ready_ns / MAX(worked_ns, 1)));
}

// The callee is left out, since the message names the call.
static struct culprit find_caller(const struct evidence *evidence, const double *weights)
{
    struct culprit culprit = culprit_find(&evidence->work, weights);
    culprit.place.callee = 0;
    return culprit;
}

static uint64_t file_time_ns(const struct file_item *file)
{
    return file->values[FILE_READ_TIME] + file->values[FILE_WRITE_TIME] +
           file->values[FILE_METADATA_TIME];
}

struct storage_use {
    const struct file_item *slowest; // of the culprit's function, if it has one
    const char *path;
    uint64_t ns;
};

static struct storage_use storage_use_of(const struct evidence *evidence,
                                         const struct culprit *culprit)
{
    const struct graph_track *track = work_track(&evidence->work, culprit->track);
    const struct profile_part *part = track->part;
    struct storage_use use = {0};
    for (uint32_t id = 1; id < file_count(part->catalog); id++) {
        const struct file_item *file = file_at(part->catalog, id);
        const char *path = catalog_text(part->catalog, file->path);
        if (file->track != track->item->parent || !path_is_storage(path))
            continue;
        use.ns += file_time_ns(file);
        if ((!use.slowest || file_time_ns(file) > file_time_ns(use.slowest)) &&
            user_function_of_site(evidence->profile, part, file->stack) ==
                culprit->place.function) {
            use.slowest = file;
            use.path = path;
        }
    }
    return use;
}

void rule_slow_io(struct evidence *evidence)
{
    SCOPED_MEMORY double *weights = evidence_open_time(evidence, CLASS_IO);
    struct culprit culprit = find_caller(evidence, weights);
    if (!culprit.track || !is_too_much(evidence, culprit.all_ns))
        return;
    // The same calls also serve pipes and devices.
    struct storage_use use = storage_use_of(evidence, &culprit);
    if (use.ns < evidence->notable_ns / 2)
        return;
    SCOPED_MEMORY char *place = culprit_text(&evidence->work, &culprit);
    SCOPED_MEMORY char *track = track_text(&evidence->work, culprit.track);
    SCOPED_BUFFER(message);
    buffer_print(&message, "The run waited %s for files, %s of it in %s",
                 format_ns(culprit.all_ns).text, format_ns(culprit.ns).text, place);
    if (evidence->work.workers[culprit.track].rank_process)
        buffer_print(&message, ", most on %s", track);
    bool writes =
        use.slowest && use.slowest->values[FILE_WRITE_TIME] > use.slowest->values[FILE_READ_TIME];
    if (use.slowest)
        buffer_print(
            &message, ". Its slowest file is %s, with %s %s", use.path,
            format_bytes((double)use.slowest->values[writes ? FILE_WRITTEN_BYTES : FILE_READ_BYTES])
                .text,
            writes ? "written" : "read");
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_SLOW_IO,
            .subject =
                text_copy(use.path ? use.path : evidence_name(evidence, culprit.place.function)),
            .message = text_format("%s.", buffer_text(&message)),
            .advice = writes
                          ? "Write and sync less often, or leave it to a background thread while "
                            "the work goes on."
                          : "Read ahead in another thread, read less, or keep the data on faster "
                            "storage.",
            .cost_ns = whole_ns(culprit.all_ns)},
        &culprit, weights);
}

void rule_communication(struct evidence *evidence)
{
    SCOPED_MEMORY double *weights = evidence_open_time(evidence, CLASS_MPI);
    struct culprit culprit = find_caller(evidence, weights);
    if (!is_too_much(evidence, culprit.all_ns))
        return;
    uint64_t calls = 0, bytes = 0;
    VEC_EACH (row, profile_mpi(evidence->profile)->rows) {
        calls += row->function == culprit.call ? row->figures.calls : 0;
        bytes += row->function == culprit.call
                     ? MAX(row->figures.sent_bytes, row->figures.received_bytes)
                     : 0;
    }
    uint64_t each_bytes = bytes / MAX(calls, 1);
    SCOPED_MEMORY char *size =
        each_bytes ? text_format(", with %s each", format_bytes((double)each_bytes).text)
                   : text_copy("");
    const char *call = evidence_name(evidence, culprit.call);
    SCOPED_MEMORY char *place = culprit_text(&evidence->work, &culprit);
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_COMMUNICATION,
            .subject = text_copy(call),
            .message = text_format(
                "%s %s, most of it in %s from %s. The ranks made that call %" PRIu64 " times%s.",
                evidence->work.path ? "Apart from waiting for late ranks, communication took"
                                    : "Even on the busiest rank, communication took",
                format_ns(culprit.all_ns).text, call, place, calls, size),
            .advice = each_bytes < LARGE_MESSAGE_BYTES
                          ? "Combine small messages and reductions into fewer, or give each rank "
                            "more work."
                          : "Send less, or overlap the transfers with work, by non-blocking calls.",
            .cost_ns = with_ready_time(evidence, culprit.all_ns)},
        &culprit, weights);
}

void rule_runtime_overhead(struct evidence *evidence)
{
    SCOPED_MEMORY double *weights = evidence_open_time(evidence, CLASS_RUNTIME);
    struct culprit culprit = find_caller(evidence, weights);
    if (!is_too_much(evidence, culprit.all_ns))
        return;
    SCOPED_MEMORY char *place = culprit_text(&evidence->work, &culprit);
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_RUNTIME_OVERHEAD,
            .subject = text_copy(evidence_name(evidence, culprit.place.function)),
            .message = text_format(
                "Starting, waking and synchronizing threads took %s, most of it for %s.",
                format_ns(culprit.all_ns).text, place),
            .advice = evidence_team(evidence, culprit.track)->is_openmp
                          ? "Make the parallel regions, tasks or chunks larger: parallelize an "
                            "outer loop."
                          : "Hand over larger pieces of work, and keep threads alive between them.",
            .cost_ns = with_ready_time(evidence, culprit.all_ns)},
        &culprit, weights);
}

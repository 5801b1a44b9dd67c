// More of the program's threads are ready to run than it has cores.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "base/units.h"

// Twice as many threads as cores, allowing for their start and end.
#define LEAST_THREADS_PER_CORE 1.8

// It goes by the program's own threads, so that other jobs on the machine raise no alarm.
void rule_oversubscription(struct evidence *evidence)
{
    const struct work *work = &evidence->work;
    uint64_t cores = profile_fact(evidence->profile, FACT_CORES), runnable_ns = 0, cpu_ns = 0,
             count = 0;
    for (uint32_t id = 1; id < work->graph->tracks.count; id++) {
        const struct graph_track *track = work_track(work, id);
        if (!work->workers[id].team || !track->part->tracks[track->id].samples)
            continue;
        const struct track_totals *totals = &track->part->tracks[track->id];
        bool was_preempted =
            track->item->involuntary_switches >= track->item->voluntary_switches / 8;
        uint64_t awake_ns = excess(profile_track_ns(track->part, track->item), totals->blocked_ns);
        runnable_ns += was_preempted ? MAX(awake_ns, totals->cpu_ns) : totals->cpu_ns;
        cpu_ns += totals->cpu_ns;
        count++;
    }
    double runnable = (double)runnable_ns / (double)MAX(evidence->wall_ns, 1), path_ns = 0,
           open_ns = 0;
    VEC_EACH (row, work->rows) {
        path_ns += row->uses_core ? row->path_ns : 0;
        open_ns += row->uses_core ? row->open_ns : 0;
    }
    // Work that another finding would take off the path takes its wait for a core with it.
    uint64_t each_ns = excess(runnable_ns, cpu_ns) / MAX(count, 1);
    double cost_ns = (double)each_ns * open_ns / MAX(path_ns, 1);
    if (!cores || runnable < LEAST_THREADS_PER_CORE * (double)cores ||
        3 * cpu_ns < cores * evidence->wall_ns || !evidence_is_notable(evidence, cost_ns))
        return;
    evidence_report(
        evidence,
        (struct finding){
            .kind = FINDING_OVERSUBSCRIPTION,
            .subject = text_format("%" PRIu64 " core%s", cores, cores == 1 ? "" : "s"),
            .message = text_format("On average %.1f threads were ready to run on %" PRIu64
                                   " core%s, and each waited %s for its turn.",
                                   runnable, cores, cores == 1 ? "" : "s",
                                   format_ns((double)each_ns).text),
            .advice = "Give each thread a core: check OMP_NUM_THREADS, the number of workers, and "
                      "how ranks are bound.",
            .cost_ns = whole_ns(cost_ns)});
}

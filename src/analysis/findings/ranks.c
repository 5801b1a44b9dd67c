#include <inttypes.h>

#include "analysis/findings/findings.h"
#include "analysis/mpi.h"
#include "base/units.h"

// Outside MPI. Of each pair, the first is the late rank's and the second the other ranks' mean.
struct comparison {
    uint32_t function; // in which it spent most beyond them
    double function_ns[2], all_ns[2];
};

static struct comparison compare_work(const struct evidence *evidence, const struct mpi_rank *late,
                                      size_t others)
{
    SCOPED_MEMORY double(*ns)[2] = alloc_zeroed(evidence->profile->functions.count, sizeof *ns);
    VEC_EACH (stack, evidence->stacks) {
        const struct catalog *catalog = stack->part->catalog;
        const struct track_item *process =
            track_at(catalog, track_at(catalog, stack->track)->parent);
        bool is_other = process != late->track;
        if (process->ranks && !stack->in_mpi)
            ns[stack->busiest][is_other] +=
                (double)(stack->cpu_ns + (stack->awaits_others ? 0 : stack->blocked_ns)) /
                (is_other ? (double)others : 1);
    }
    struct comparison work = {0};
    for (uint32_t id = 0; id < evidence->profile->functions.count; id++) {
        work.all_ns[0] += ns[id][0];
        work.all_ns[1] += ns[id][1];
    }
    uint32_t best = 0;
    ns[0][0] = ns[0][1] = 0;
    for (uint32_t id = 1; id < evidence->profile->functions.count; id++)
        best = ns[id][0] - ns[id][1] > ns[best][0] - ns[best][1] ? id : best;
    work.function = best;
    memcpy(work.function_ns, ns[best], sizeof *ns);
    return work;
}

// Ranks that take turns at being late are merely noisy.
void rule_late_rank(struct evidence *evidence)
{
    const struct mpi_analysis *mpi = profile_mpi(evidence->profile);
    if (mpi->ranks.count < 2)
        return;
    const struct mpi_rank *late = mpi->ranks.items;
    uint64_t wait_ns = 0;
    VEC_EACH (rank, mpi->ranks) {
        late = rank->caused_ns > late->caused_ns ? rank : late;
        wait_ns += mpi_wait_ns(&rank->figures);
    }
    size_t others = mpi->ranks.count - 1;
    uint64_t own_ns = mpi_wait_ns(&late->figures), mean_ns = (wait_ns - own_ns) / others;
    if (excess(mean_ns, own_ns) < evidence->notable_ns || mean_ns < 2 * own_ns)
        return;
    struct comparison work = compare_work(evidence, late, others);
    bool is_held_up =
        work.all_ns[1] > 0 && 4 * (work.all_ns[0] - work.all_ns[1]) < (double)(mean_ns - own_ns);
    const double *spent_ns = is_held_up ? work.all_ns : work.function_ns;
    evidence_report(
        evidence,
        (struct finding){
            "late_rank", text_format("rank %" PRIu64, late->track->rank),
            text_format("Rank %" PRIu64 " is late: the others each waited %s in MPI, and "
                        "it only %s. It spent %s in %s, and they %s.",
                        late->track->rank, format_ns((double)mean_ns).text,
                        format_ns((double)own_ns).text, format_ns(spent_ns[0]).text,
                        is_held_up ? "all of its work" : evidence_name(evidence, work.function),
                        format_ns(spent_ns[1]).text),
            is_held_up
                ? "Its work does not explain that. Look for another process on its core, and at "
                  "--view waits."
                : "Give that rank less of the work. --view imbalance compares every function "
                  "across the ranks.",
            mean_ns - own_ns, is_held_up ? 0 : work.function});
}

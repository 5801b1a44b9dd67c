// Time that the kernel takes to supply pages: again and again for memory that the program gives
// back, or once for a great deal of it.
#include <inttypes.h>

#include "analysis/findings/memory/places.h"
#include "analysis/findings/rules.h"
#include "analysis/path/what_if.h"
#include "analysis/python/startup.h"
#include "analysis/summaries/window.h"
#include "bare/text.h"
#include "base/units.h"

// Fewer can be the chance of a short run.
#define LEAST_SAMPLES 20
// About a quarter of a fault's time stays, whichever advice is followed: a huge page is zeroed too,
// and a page that is reused has to be fetched into the cache, which zeroing it has done.
#define SAVING 0.75
// Any program has to touch its memory once, so that is reported only if it takes much of the run.
#define LEAST_FIRST_TOUCH_PERCENT 33
#define LEAST_FIRST_TOUCH_NS (300 * NS_PER_MS)

#define REUSE_ADVICE                                                                          \
    "Allocate that memory once and reuse it, rather than freeing or unmapping it each time. " \
    "Without a change, MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=-1 makes glibc's malloc keep it."
#define HUGE_PAGE_ADVICE                                                                     \
    "Use less memory there, or huge pages: madvise(MADV_HUGEPAGE), or for all of malloc's, " \
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1."

// Time that one piece of advice would save.
struct avoidable {
    struct place_sums places;
    struct map by_thread;
    struct spent spent;
    uint64_t samples;
};

static void avoidable_free(struct avoidable *avoidable)
{
    place_sums_free(&avoidable->places);
    map_free(&avoidable->by_thread);
}

static void add_time(struct avoidable *avoidable, const struct track_item *process, uint64_t tid,
                     uint64_t ns)
{
    uint64_t key = hash_word((uintptr_t)process) + tid,
             thread_ns = map_get(&avoidable->by_thread, key) + ns;
    if (ns)
        map_put(&avoidable->by_thread, key, thread_ns);
    avoidable->spent.total_ns += ns;
    avoidable->spent.most_ns = MAX(avoidable->spent.most_ns, thread_ns);
}

static void add_faults(struct avoidable *avoidable, const struct profile_part *part,
                       const struct tally_item *tally, double share)
{
    uint64_t ns = (uint64_t)(share * (double)tally->values[FAULT_TIME]);
    if (!ns)
        return;
    place_sums_add(&avoidable->places, part, tally->stack, (int64_t)ns);
    add_time(avoidable, track_at(part->catalog, tally->track), tally->number, ns);
    avoidable->samples += tally->values[FAULT_SAMPLES];
}

// The recorder's figure misses a process that also grows, and the count of faults misses huge
// pages.
static double repeated_share(const struct track_item *process, const struct tally_item *tally)
{
    double faulted_bytes = (double)MAX(process->minor_faults * SMALL_PAGE_BYTES, 1);
    return MAX((double)tally->values[FAULT_REPEATED_TIME] /
                   (double)MAX(tally->values[FAULT_TIME], 1),
               1 - (double)process->peak_bytes / faulted_bytes);
}

// Not if it has them already, or if growing_memory has better advice.
static bool could_use_huge_pages(const struct track_item *process)
{
    return process->minor_faults * SMALL_PAGE_BYTES > process->peak_bytes / 2 &&
           !process->growth_bytes;
}

static void sum_part(const struct profile *profile, const struct profile_part *part,
                     struct avoidable *repeated, struct avoidable *first)
{
    const struct catalog *catalog = part->catalog;
    SCOPED_MEMORY uint64_t *sampled_ns = NEW_ARRAY(uint64_t, track_count(catalog));
    for (uint32_t id = 1; id < tally_count(catalog); id++)
        if (tally_at(catalog, id)->kind == TALLY_FAULTS)
            sampled_ns[tally_at(catalog, id)->track] += tally_at(catalog, id)->values[FAULT_TIME];
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        if (tally->kind != TALLY_FAULTS || !part->filter->tracks[tally->track] ||
            stack_is_startup(profile, part, tally->stack))
            continue;
        // A copy can look like a fault to a sample, but not to the kernel's own count.
        const struct track_item *process = track_at(catalog, tally->track);
        double scale =
                   MIN((double)process->system_ns / (double)MAX(sampled_ns[tally->track], 1), 1),
               share = repeated_share(process, tally);
        add_faults(repeated, part, tally, scale * share * SAVING);
        if (could_use_huge_pages(process))
            add_faults(first, part, tally, scale * (1 - share) * SAVING);
    }
}

// Giving pages back takes time too, which reusing them would save.
static void add_release(void *context, const struct weighted_stack *stack)
{
    static const char *const calls[] = {"munmap", "brk", "madvise"};
    struct avoidable *repeated = context;
    if (!stack->functions.count)
        return;
    const struct known_function *innermost =
        &repeated->places.profile->functions.items[VEC_LAST(stack->functions)];
    const struct track_item *thread = track_at(stack->part->catalog, stack->weight->track);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (function_is_runtime(innermost) && text_equal(innermost->name, calls[i]))
            add_time(repeated, track_at(stack->part->catalog, thread->parent), thread->tid,
                     stack->weight->cpu_ns);
}

// The functions that have a fair part of the faults, and all of their CPU time.
struct faulting {
    const struct profile *profile;
    bool *functions;
    uint64_t cpu_ns;
};

static void add_cpu_time(void *context, const struct weighted_stack *stack)
{
    struct faulting *faulting = context;
    if (faulting->functions[user_function_of_stack(stack, faulting->profile)])
        faulting->cpu_ns += stack->weight->cpu_ns;
}

static bool is_faulting(const void *context, const struct activity *activity)
{
    return activity->kind == WORK_CPU &&
           ((const struct faulting *)context)->functions[activity->user_function];
}

// Faults on a thread that nobody waits for cost nothing, so the run is replayed without them.
static uint64_t gain_ns(const struct evidence *evidence, const struct avoidable *avoidable)
{
    const struct profile *profile = evidence->profile;
    const struct wait_graph *graph = profile_cuts_tallies(profile) ? NULL : profile_graph(profile);
    SCOPED_MEMORY bool *functions = NEW_ARRAY(bool, profile->functions.count);
    VEC_EACH (sum, avoidable->places.sums)
        functions[sum->place.function] |= sum->amount > avoidable->places.total / 20;
    struct faulting faulting = {.profile = profile, .functions = functions};
    profile_each_stack(profile, add_cpu_time, &faulting);
    if (!graph || !graph->last_track || !faulting.cpu_ns)
        return evidence_wall_share(evidence, avoidable->spent);
    // With the time of giving pages back, which may lie in other functions, it can exceed theirs.
    double share = (double)avoidable->spent.total_ns / (double)faulting.cpu_ns;
    struct what_if change = {.chooses = is_faulting, .saving = MIN(share, 1), .context = &faulting};
    return (uint64_t)((double)what_if_gain_ns(graph, &change) * MAX(share, 1));
}

static bool report(struct evidence *evidence, const struct avoidable *avoidable, uint64_t least_ns,
                   const char *what, const char *advice)
{
    struct place_sum leader = place_sums_leader(&avoidable->places);
    // Many short processes each fault a little everywhere, which no advice here would change.
    if (avoidable->spent.total_ns < least_ns || avoidable->samples < LEAST_SAMPLES ||
        5 * leader.amount < avoidable->places.total || !leader.place.function)
        return false;
    uint64_t cost_ns = gain_ns(evidence, avoidable);
    if (cost_ns < least_ns)
        return false;
    SCOPED_MEMORY char *place = place_sum_text(evidence->profile, &leader);
    evidence_report(
        evidence,
        (struct finding){.kind = FINDING_PAGE_FAULTS,
                         .subject = text_copy(evidence_name(evidence, leader.place.function)),
                         .message = text_format(
                             "Page faults %s. Of their time, %.0f%% is in %s.", what,
                             100 * (double)leader.amount / (double)avoidable->places.total, place),
                         .advice = advice,
                         .cost_ns = cost_ns,
                         .function = leader.place.function,
                         .file = leader.place.file,
                         .line = leader.place.line});
    return true;
}

void rule_page_faults(struct evidence *evidence)
{
    const struct profile *profile = evidence->profile;
    SCOPED(avoidable_free)
    struct avoidable repeated = {.places.profile = profile}, first = {.places.profile = profile};
    VEC_EACH (part, profile->parts)
        sum_part(profile, part, &repeated, &first);
    if (repeated.spent.total_ns > evidence->notable_ns / 2)
        profile_each_stack(profile, add_release, &repeated);
    if (!report(evidence, &repeated, evidence->notable_ns,
                "keep fetching memory that the program has just given back", REUSE_ADVICE))
        report(evidence, &first,
               MAX(evidence->wall_ns * LEAST_FIRST_TOUCH_PERCENT / 100, LEAST_FIRST_TOUCH_NS),
               "bring in new memory, 4 KiB at a time", HUGE_PAGE_ADVICE);
}

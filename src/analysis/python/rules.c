// The findings about the GIL, the collector and event loops.
#include "analysis/findings/rules.h"

#include <inttypes.h>

#include "analysis/path/what_if.h"
#include "analysis/python/python_totals.h"
#include "analysis/python/startup.h"
#include "bare/python_events.h"
#include "bare/text.h"
#include "base/units.h"

// Programs that allocate much spend a tenth of their time in the collector, and are not sick.
#define LEAST_COLLECTING_PERCENT 15
// A young collection follows every 700 to 2,000 new objects. One that frees a hundred has work.
#define FREED_PER_USEFUL_PAUSE 100
// Starting a thread and stopping it take less of a run than this.
#define MOST_AWAITED_PERCENT 10

// The rows of one subject, outside start-up, summed by the function that is to blame.
struct python_culprit {
    const struct python_row *row; // its largest
    uint64_t ns, all_ns;          // its own, and that of all functions
    uint64_t count, longest_ns, freed, blocked_ns, oldest_count;
};

static const struct user_place *blamed_place(const struct python_row *row)
{
    return row->subject == OF_GIL ? &row->holder_place : &row->place;
}

static uint64_t blamed_ns(const struct python_row *row, enum python_subject subject)
{
    if (row->subject != subject || row->is_startup)
        return 0;
    return subject == OF_EVENT_LOOP ? row->delaying_ns : row->ns;
}

// One without a name comes last.
static struct python_culprit find_culprit(const struct evidence *evidence,
                                          const struct python_totals *totals,
                                          enum python_subject subject)
{
    SCOPED_MEMORY struct python_culprit *sums =
        NEW_ARRAY(struct python_culprit, evidence->profile->functions.count);
    const struct python_culprit *worst = sums;
    uint64_t all_ns = 0;
    VEC_EACH (row, totals->rows) {
        struct python_culprit *sum = &sums[blamed_place(row)->function];
        uint64_t ns = blamed_ns(row, subject);
        if (!ns)
            continue;
        sum->row = sum->row && blamed_ns(sum->row, subject) >= ns ? sum->row : row;
        sum->ns += ns;
        sum->count += row->count;
        sum->longest_ns = MAX(sum->longest_ns, row->longest_ns);
        sum->freed += row->freed;
        sum->blocked_ns += row->blocked_ns;
        sum->oldest_count += row->generation == 2 ? row->count : 0;
        all_ns += ns;
        worst = worst == sums || (sum != sums && sum->ns > worst->ns) ? sum : worst;
    }
    struct python_culprit culprit = *worst;
    culprit.all_ns = all_ns;
    return culprit;
}

static char *place_text(const struct evidence *evidence, const struct user_place *place)
{
    return place->function ? user_place_text(evidence->profile, place)
                           : text_copy(evidence_name(evidence, 0));
}

static char *blamed_text(const struct evidence *evidence, const struct python_row *row)
{
    SCOPED_MEMORY char *place = place_text(evidence, blamed_place(row));
    return row->caller ? text_format("%s under %s", place, evidence_name(evidence, row->caller))
                       : text_copy(place);
}

static void report_at(struct evidence *evidence, const struct user_place *place,
                      struct finding finding)
{
    finding.subject = text_copy(evidence_name(evidence, place->function));
    finding.function = place->function;
    finding.file = place->file;
    finding.line = place->line;
    evidence_report(evidence, finding);
}

static bool is_for_gil(UNUSED const void *context, const struct graph_wait *wait)
{
    return wait->kind == WAIT_GIL;
}

static bool is_side_work(const void *context, const struct activity *activity)
{
    const bool *is_on_side = context;
    return is_on_side[activity->track];
}

// Threads that run the holder's function, and for whose results nobody waits. They work until the
// others are done, however soon that is. The caller frees them.
static bool *find_side_threads(const struct wait_graph *graph, uint32_t function)
{
    bool *is_on_side = NEW_ARRAY(bool, graph->tracks.count);
    SCOPED_MEMORY uint64_t *awaited_ns = NEW_ARRAY(uint64_t, graph->tracks.count);
    VEC_EACH (wait, graph->waits) {
        // A thread that sleeps in a loop has polled for another only if it goes on until that ends.
        if (wait->is_inferred && graph->tracks.items[wait->waker].end_ns <= wait->end_ns)
            awaited_ns[wait->waker] += graph->length_ns;
        else if (!wait->is_inferred && wait->kind != WAIT_GIL)
            awaited_ns[wait->waker] += graph_waited_ns(wait);
    }
    VEC_EACH (activity, graph->activities) {
        const struct track_item *item = graph->tracks.items[activity->track].item;
        is_on_side[activity->track] |=
            function && activity->user_function == function && item->tid != item->pid &&
            awaited_ns[activity->track] < graph->length_ns * MOST_AWAITED_PERCENT / 100;
    }
    return is_on_side;
}

// Threads that no longer take turns still need cores, and not all of them are waited for.
static uint64_t gil_gain_ns(const struct evidence *evidence, const struct python_culprit *culprit)
{
    const struct wait_graph *graph = profile_graph(evidence->profile);
    const struct python_row *row = culprit->row;
    uint64_t gain_ns = what_if_gain_ns(graph, &(struct what_if){.drops = is_for_gil});
    if (row->holder_place.function == row->place.function)
        return gain_ns;
    SCOPED_MEMORY bool *is_on_side = find_side_threads(graph, row->holder_place.function);
    uint64_t without_ns = what_if_gain_ns(graph, &(struct what_if){.chooses = is_side_work,
                                                                   .saving = 1,
                                                                   .drops = is_for_gil,
                                                                   .context = is_on_side});
    return MAX(gain_ns, MIN(without_ns, culprit->ns));
}

static const char *gil_advice(const struct python_culprit *culprit)
{
    // Python hands the GIL over after 5 ms, unless C code keeps it.
    enum { LONGEST_TURN_NS = 20 * NS_PER_MS };
    const struct python_row *row = culprit->row;
    if (row->holder_place.function == row->place.function)
        return "These threads take turns instead of running side by side. Use processes "
               "(ProcessPoolExecutor), code that releases the GIL, or a free-threaded Python.";
    if (culprit->ns > culprit->count * LONGEST_TURN_NS)
        return "One call keeps the GIL all that time. Move it to another process, cut it into "
               "smaller calls, or have its C code release the GIL.";
    return "A thread that wakes waits up to 5 ms for one that computes. Move that work to another "
           "process, do it less often, or lower sys.setswitchinterval().";
}

static void report_gil(struct evidence *evidence, const struct python_totals *totals)
{
    struct python_culprit culprit = find_culprit(evidence, totals, OF_GIL);
    uint64_t gain_ns = culprit.all_ns < evidence->notable_ns ? 0 : gil_gain_ns(evidence, &culprit);
    if (gain_ns < evidence->notable_ns)
        return;
    const struct python_row *row = culprit.row;
    SCOPED_MEMORY char *holder = blamed_text(evidence, row);
    SCOPED_MEMORY char *waiter = place_text(evidence, &row->place);
    report_at(evidence, &row->holder_place,
              (struct finding){
                  .kind = FINDING_GIL_CONTENTION,
                  .message = text_format("Threads waited %s for the GIL, %" PRIu64
                                         " times, while %s held it; most of all thread %s in %s.",
                                         format_ns((double)culprit.ns).text, culprit.count, holder,
                                         row->name, waiter),
                  .advice = gil_advice(&culprit),
                  .cost_ns = gain_ns});
}

static const char *collector_advice(const struct python_culprit *culprit)
{
    // By itself, Python collects the oldest generation once in a hundred times at most.
    if (2 * culprit->oldest_count > culprit->count)
        return "It calls gc.collect(), which visits every object. Call it less often, or "
               "gc.freeze() what lives long.";
    if (culprit->freed > culprit->count * FREED_PER_USEFUL_PAUSE)
        return "It drops objects that refer to each other. Break those cycles (weakref), or "
               "collect less often with gc.set_threshold().";
    return "The collector visits objects that stay alive. Call gc.disable() while they are built "
           "and gc.freeze() afterwards, or raise gc.set_threshold().";
}

static bool is_collecting(const void *context, const struct activity *activity)
{
    const struct wait_graph *graph = context;
    const struct profile_part *part = graph->tracks.items[activity->track].part;
    id_vec functions = {0};
    activity_functions(graph, activity, &functions);
    bool is_inside = false;
    VEC_EACH (function, functions)
        is_inside |=
            text_equal(graph->profile->functions.items[*function].name, COLLECTOR_FRAME_NAME);
    VEC_FREE(functions);
    return is_inside && !stack_is_startup(graph->profile, part, activity->stack);
}

// A pause stops its whole process. Among several processes, only the path tells whose pauses count.
static uint64_t collector_gain_ns(const struct evidence *evidence,
                                  const struct python_totals *totals)
{
    const struct wait_graph *graph = profile_graph(evidence->profile);
    if (!graph->has_order || !profile_fact(evidence->profile, FACT_SAMPLING_HZ))
        return totals->most_collecting_ns;
    return what_if_gain_ns(
        graph, &(struct what_if){.chooses = is_collecting, .saving = 1, .context = graph});
}

static void report_collector(struct evidence *evidence, const struct python_totals *totals)
{
    struct python_culprit culprit = find_culprit(evidence, totals, OF_COLLECTOR);
    uint64_t least_ns =
        MAX(evidence->notable_ns, evidence->wall_ns * LEAST_COLLECTING_PERCENT / 100);
    uint64_t gain_ns = culprit.all_ns < least_ns ? 0 : collector_gain_ns(evidence, totals);
    if (gain_ns < least_ns)
        return;
    SCOPED_MEMORY char *origin = blamed_text(evidence, culprit.row);
    report_at(
        evidence, &culprit.row->place,
        (struct finding){.kind = FINDING_GARBAGE_COLLECTION,
                         .message = text_format(
                             "The garbage collector took %s. %s set off %s of that, in %" PRIu64
                             " pauses of up to %s, which freed %" PRIu64 " objects.",
                             format_ns((double)culprit.all_ns).text, origin,
                             format_ns((double)culprit.ns).text, culprit.count,
                             format_ns((double)culprit.longest_ns).text, culprit.freed),
                         .advice = collector_advice(&culprit),
                         .cost_ns = gain_ns});
}

static void report_event_loop(struct evidence *evidence, const struct python_totals *totals)
{
    struct python_culprit culprit = find_culprit(evidence, totals, OF_EVENT_LOOP);
    if (!culprit.row || totals->loop_gain_ns < evidence->notable_ns)
        return;
    const struct user_place *place = &culprit.row->place;
    bool sleeps = 2 * culprit.blocked_ns > culprit.ns;
    SCOPED_MEMORY char *holder = blamed_text(evidence, culprit.row);
    SCOPED_MEMORY char *call =
        place->callee ? text_format(" in %s", evidence_name(evidence, place->callee)) : NULL;
    report_at(evidence, place,
              (struct finding){
                  .kind = FINDING_BLOCKED_EVENT_LOOP,
                  .message = text_format("%s %s%s, and so held the event loop %" PRIu64
                                         " times in %s, for up to %s. Other tasks waited %s.",
                                         holder, sleeps ? "blocked" : "computed", call ? call : "",
                                         culprit.count, culprit.row->name,
                                         format_ns((double)culprit.longest_ns).text,
                                         format_ns((double)culprit.ns).text),
                  .advice = sleeps ? "Await an asynchronous version of that call, or run it with "
                                     "asyncio.to_thread()."
                                   : "Run that work in a ProcessPoolExecutor, with "
                                     "loop.run_in_executor(), or await between pieces of it.",
                  .cost_ns = totals->loop_gain_ns});
}

void rule_python_waits(struct evidence *evidence)
{
    SCOPED(python_totals_free) struct python_totals totals;
    python_totals_sum(&totals, evidence->profile);
    report_collector(evidence, &totals);
    report_event_loop(evidence, &totals);
    report_gil(evidence, &totals);
}

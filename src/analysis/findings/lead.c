#include "analysis/findings/lead.h"

#include "capture/nesting.h"

// With less, the finding is about several threads.
#define LEAST_SHARE_OF_TRACK 0.8
// Of the function with the greatest charge, for another to count in the search for a stretch.
#define LEAST_SHARE_OF_FUNCTION 0.2
// Reading so much takes a tenth of a second. The stretch of a busier thread is its whole life.
#define MOST_EVENT_BYTES (32 * MIB)
// A stretch goes on while the finding's stacks have more than a third of the time.
#define WEIGHT_OF_MATCH 2
// A failure's stretch is this last part of the run.
#define END_FRACTION 10

// Times are by the capture's clock.
struct search {
    const struct profile_part *part;
    uint32_t function; // of the profile
    struct map stacks;
    struct nesting nesting;
    uint64_t start_ns, end_ns, score; // of the stretch that is still growing
    uint64_t best_start_ns, best_end_ns, best_score;
};

static void keep_if_best(struct search *search)
{
    if (search->score <= search->best_score)
        return;
    search->best_start_ns = search->start_ns;
    search->best_end_ns = search->end_ns;
    search->best_score = search->score;
}

// Kadane's search for the range with the greatest sum.
static void take_sample(void *context, const struct event *event)
{
    struct search *search = context;
    if ((event->kind != EVENT_SAMPLE && event->kind != EVENT_BLOCKED) ||
        !map_get(&search->stacks, event->id))
        return;
    uint64_t start_ns = MAX(excess(event->ns, event->value), search->part->filter->from_ns),
             end_ns = MIN(event->ns, search->part->filter->to_ns);
    if (start_ns >= end_ns)
        return;
    search->score = excess(search->score, excess(start_ns, search->end_ns));
    search->start_ns = search->score ? search->start_ns : start_ns;
    search->end_ns = end_ns;
    search->score += WEIGHT_OF_MATCH * (end_ns - start_ns);
    keep_if_best(search);
}

static void ignore_call(UNUSED void *context, UNUSED uint32_t track, UNUSED struct slice *slice,
                        UNUSED const struct slice *parent, UNUSED struct bytes arguments)
{
}

static void take_call(void *context, UNUSED uint32_t track, struct slice *slice, struct moment end,
                      UNUSED struct bytes arguments)
{
    struct search *search = context;
    if (search->part->functions[slice->function] != search->function)
        return;
    search->start_ns = MAX(slice->start.ns, search->part->filter->from_ns);
    search->end_ns = MIN(end.ns, search->part->filter->to_ns);
    search->score = excess(search->end_ns, search->start_ns);
    keep_if_best(search);
}

static void take_for_nesting(void *context, const struct event *event)
{
    nesting_take(context, event);
}

static void replay_track(const struct graph_track *track, struct event_sink sink)
{
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, track_count(track->part->catalog));
    wanted[track->id] = true;
    SCOPED_MEMORY uint32_t *groups = groups_by_track(track->part->catalog, wanted);
    const struct capture *capture = track->part->capture;
    const struct filter *filter = track->part->filter;
    double share = capture->epochs.count
                       ? (double)excess(MIN(filter->to_ns, capture->end_ns), filter->from_ns) /
                             (double)(capture->end_ns - capture->start_ns + 1)
                       : 1;
    if (share * (double)map_get(&capture->event_bytes, track->id) <= MOST_EVENT_BYTES)
        replay_range(capture, groups, sink, filter->from_ns, filter->to_ns);
}

static void find_longest_call(struct search *search, const struct graph_track *track)
{
    search->nesting =
        (struct nesting){.catalog = track->part->catalog,
                         .sink = {.open = ignore_call, .close = take_call, .context = search}};
    replay_track(track, (struct event_sink){.take = take_for_nesting, .context = &search->nesting});
    nesting_end(&search->nesting, MIN(track->part->capture->end_ns, track->part->filter->to_ns));
}

static void find_densest(struct search *search, const struct work *work,
                         const struct finding *finding, uint32_t track)
{
    // Noise gives small charges to all that the thread does.
    double most_ns = 0;
    SCOPED(map_free) struct map by_function = {0};
    VEC_EACH (charge, finding->charges) {
        double ns =
            times_add(&by_function, work->rows.items[charge->row].place.function, charge->ns);
        most_ns = MAX(most_ns, ns);
    }
    VEC_EACH (charge, finding->charges) {
        const struct work_row *row = &work->rows.items[charge->row];
        if (row->track == track &&
            (double)map_get(&by_function, row->place.function) >= LEAST_SHARE_OF_FUNCTION * most_ns)
            map_put(&search->stacks, row->stack, 1);
    }
    replay_track(
        work_track(work, track),
        (struct event_sink){.take = take_sample, .context = search, .take_calls = skip_calls});
    map_free(&search->stacks);
}

static uint32_t heaviest_call(const struct work *work, const struct finding *finding,
                              uint32_t track)
{
    uint32_t call = 0;
    double most_ns = 0;
    VEC_EACH (charge, finding->charges) {
        const struct work_row *row = &work->rows.items[charge->row];
        if (row->track == track && charge->ns > most_ns) {
            most_ns = charge->ns;
            call = row->call;
        }
    }
    return call;
}

static void find_stretch(struct lead *lead, const struct work *work, const struct finding *finding,
                         uint32_t id)
{
    const struct graph_track *track = work_track(work, id);
    const struct capture *capture = track->part->capture;
    struct search search = {
        .part = track->part,
        .function = finding->function,
        .best_start_ns = MAX(track->item->start_ns, track->part->filter->from_ns),
        .best_end_ns = MIN(track->item->end_ns ? track->item->end_ns : capture->end_ns,
                           track->part->filter->to_ns)};
    if (finding->kind != FINDING_OUTLIER_CALL) {
        find_densest(&search, work, finding, id);
        // Time inside a call, such as MPI_Init, is charged to its site, which no sample has.
        search.function = search.best_score ? 0 : heaviest_call(work, finding, id);
    }
    if (search.function)
        find_longest_call(&search, track);
    lead->from_ns = capture_run_ns(capture, search.best_start_ns);
    lead->to_ns = capture_run_ns(capture, search.best_end_ns);
}

struct lead lead_find(const struct evidence *evidence, const struct finding *finding)
{
    const struct work *work = &evidence->work;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (charge, finding->charges)
        weights[charge->row] = charge->ns;
    uint32_t track = heaviest_track(work, weights);
    double track_ns = 0;
    VEC_EACH (charge, finding->charges)
        track_ns += work->rows.items[charge->row].track == track ? charge->ns : 0;
    struct lead lead = {.from_ns = finding->from_ns, .to_ns = finding->to_ns};
    lead.track = track ? work_track(work, track) : NULL;
    lead.is_alone = track && track_ns >= LEAST_SHARE_OF_TRACK * (double)finding->cost_ns;
    if (lead.to_ns)
        return lead;
    if (finding_kind_group(finding->kind) == GROUP_FAILURE) {
        VEC_EACH (capture, evidence->profile->run)
            lead.to_ns = MAX(lead.to_ns, capture_run_ns(capture, capture->end_ns));
        lead.from_ns = excess(lead.to_ns, evidence->wall_ns / END_FRACTION);
    } else if (track) {
        find_stretch(&lead, work, finding, track);
    }
    return lead;
}

void lead_add_stack(struct flame *flame, const struct work *work, uint32_t row, double ns)
{
    const struct work_row *found = &work->rows.items[row];
    struct profile profile = *work->profile;
    profile.ends_stacks_at_mpi = true;
    id_vec functions = {0};
    if (found->track)
        activity_functions(work->graph,
                           &(struct activity){.track = found->track,
                                              .stack = found->stack,
                                              .function = found->function},
                           &functions);
    if (!functions.count && found->place.function)
        VEC_PUSH(functions, found->place.function);
    flame_add_stack(flame, &profile, &functions, whole_ns(ns));
    VEC_FREE(functions);
}

#include "recorder/progress.h"

#include "binary/code_search.h"
#include "recorder/processes.h"
#include "recorder/wire_names.h"

void progress_begin(struct progress *progress, struct recorder *recorder, struct causal_page *page)
{
    *progress = (struct progress){recorder, page};
    VEC_EACH (place, recorder->settings->progress)
        VEC_PUSH(progress->points,
                 {POINT_THROUGHPUT,
                  catalog_function(recorder->catalog, *place, 0, FUNCTION_PROGRESS), NULL, *place,
                  .is_polled = true});
}

static void find_probes(struct known_point *point, const struct module_file *file)
{
    const struct catalogue *catalogue = &file->plan.catalogue;
    VEC_EACH (line, catalogue->lines) {
        const struct subject *subject = &catalogue->subjects.items[line->subject];
        if (subject->kind == SUBJECT_FUNCTION
                ? place_names_function(point->place, catalogue_text(catalogue, subject->name),
                                       file->name, subject->address)
                : place_names_line(point->place, catalogue_text(catalogue, line->file), line->line))
            VEC_PUSH(point->counts, file->first_count + line->subject);
    }
}

// A parallel region's name is made from its place in the code, which only its process can tell.
static uint32_t function_of(struct recorder *recorder, const struct progress_point *shared)
{
    struct process *process = process_find(recorder, shared->pid);
    uint32_t function = process && process_has_agent(process) && shared->kind == POINT_AUTOMATIC
                            ? name_id(recorder, process, shared->name, USE_REGION)
                            : 0;
    SCOPED_MEMORY char *text =
        text_copy_part(shared->text, strnlen(shared->text, sizeof shared->text));
    return function ? function : catalog_function(recorder->catalog, text, 0, FUNCTION_PROGRESS);
}

static void find_new_points(struct progress *progress)
{
    struct recorder *recorder = progress->recorder;
    for (; progress->probed_files < recorder->probed_files.count; progress->probed_files++)
        VEC_EACH (point, progress->points)
            if (point->place)
                find_probes(point, recorder->probed_files.items[progress->probed_files].file);
    for (const struct progress_point *shared;
         progress->shared_count < MAX_POINTS &&
         LOAD((shared = &progress->page->points[progress->shared_count])->is_ready);
         progress->shared_count++)
        VEC_PUSH(progress->points,
                 {shared->kind % POINT_KINDS, function_of(recorder, shared), shared});
}

// A line may be spread over several blocks, of which the busiest stands for it.
static uint64_t count_visits(const struct recorder *recorder, const struct known_point *point)
{
    if (point->shared)
        return LOAD(point->shared->visits.count);
    uint64_t visits = 0;
    VEC_EACH (index, point->counts)
        visits = place_is_line(point->place) ? MAX(visits, recorder->counts.items[*index])
                                             : visits + recorder->counts.items[*index];
    return visits;
}

static void read_point(struct progress *progress, struct known_point *point, uint64_t virtual_ticks)
{
    const struct progress_point *shared = point->shared;
    uint64_t stamped = shared ? LOAD(shared->stamped_visit) : 0,
             stamp_ticks = shared ? LOAD(shared->stamp_ticks) : 0,
             visits = count_visits(progress->recorder, point);
    // By Little's law, the time in flight of all requests is the sum of their latencies.
    if (shared && point->kind == POINT_REQUESTS)
        point->now.latency_ticks += excess(LOAD(shared->arrivals.count), visits) *
                                    (virtual_ticks - progress->virtual_ticks);
    else if (shared)
        point->now.latency_ticks = LOAD(shared->latency_ticks);
    point->is_polled = !stamped || point->kind == POINT_REQUESTS;
    if (visits == point->now.visits)
        return;
    point->now.visits = stamped ? MIN(stamped, visits) : visits;
    point->now.visit_ticks = stamped ? stamp_ticks : virtual_ticks;
    point->visited_ns = recorder_now_ns(progress->recorder);
}

void progress_read(struct progress *progress)
{
    find_new_points(progress);
    uint64_t virtual_ticks =
        timebase_ticks_now(&progress->recorder->time) - LOAD(progress->page->delay_ticks);
    VEC_EACH (point, progress->points)
        read_point(progress, point, virtual_ticks);
    progress->virtual_ticks = virtual_ticks;
}

static bool is_better(const struct known_point *a, const struct known_point *b)
{
    return !a->place != !b->place ? a->place != NULL
           : a->kind != b->kind   ? a->kind < b->kind
                                  : a->now.visits > b->now.visits;
}

struct known_point *progress_best(const struct progress *progress, uint64_t since_ns)
{
    struct known_point *best = NULL;
    VEC_EACH (point, progress->points)
        if (point->visited_ns > since_ns && (!best || is_better(point, best)))
            best = point;
    return best;
}

void progress_end(struct progress *progress)
{
    struct catalog *catalog = progress->recorder->catalog;
    VEC_EACH (point, progress->points) {
        if (point->place && point->counts.count && !point->now.visits)
            catalog_note(catalog, "the program never reached --progress %s", point->place);
        else if (point->place && !point->counts.count)
            catalog_note(catalog, "--progress %s was not found: %s", point->place,
                         place_is_line(point->place)
                             ? "it takes a line that has code, in a program built with -g"
                             : "check its name; for a function that was inlined, give FILE:LINE");
        VEC_FREE(point->counts);
    }
    if (LOAD(progress->page->points_refused))
        catalog_note(catalog, "some progress points were left out: there is room for %u",
                     MAX_POINTS);
    VEC_FREE(progress->points);
}

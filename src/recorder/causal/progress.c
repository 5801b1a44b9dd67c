#include "recorder/causal/progress.h"

#include "binary/symbols/linespec.h"
#include "recorder/probes/probes.h"
#include "recorder/symbols/module_files.h"
#include "recorder/symbols/wire_names.h"

void progress_begin(struct progress *progress, struct causal_page *page)
{
    progress->page = page;
    VEC_EACH (place, progress->out->settings->progress)
        VEC_PUSH(progress->points, {.kind = POINT_THROUGHPUT,
                                    .function = catalog_function(progress->out->catalog, *place, 0,
                                                                 FUNCTION_PROGRESS),
                                    .shared = NULL,
                                    .place = *place,
                                    .is_polled = true});
}

static bool is_at_function(const struct known_point *point, const struct module_file *file,
                           const struct probe_scope *scope, const number_vec *addresses)
{
    VEC_EACH (address, *addresses)
        if (*address == scope->address)
            return true;
    return linespec_names_function(point->place,
                                   probe_table_text(&file->plan.probe_table, scope->name),
                                   file->name, scope->address);
}

static void find_probes(struct known_point *point, const struct probed_file *probed)
{
    const struct module_file *file = probed->file;
    const struct probe_table *probe_table = &file->plan.probe_table;
    number_vec addresses = {0};
    linespec_find_functions(point->place, &file->image, &addresses);
    VEC_EACH (line, probe_table->lines) {
        const struct probe_scope *scope = &probe_table->scopes.items[line->scope];
        if (scope->kind == SCOPE_FUNCTION
                ? is_at_function(point, file, scope, &addresses)
                : linespec_names_line(point->place, probe_table_text(probe_table, line->file),
                                      line->line))
            VEC_PUSH(point->counts, probed->first_count + line->scope);
    }
    VEC_FREE(addresses);
}

// A parallel region's name is made from its place in the code, which only its process can tell.
static uint32_t function_of(struct progress *progress, const struct progress_point *shared)
{
    struct process *process = process_find(progress->processes, shared->pid);
    uint32_t function = process && process_has_agent(process) && shared->kind == POINT_AUTOMATIC
                            ? name_id(progress->names, process, shared->name, USE_REGION)
                            : 0;
    SCOPED_MEMORY char *text =
        text_copy_part(shared->text, strnlen(shared->text, sizeof shared->text));
    return function ? function
                    : catalog_function(progress->out->catalog, text, 0, FUNCTION_PROGRESS);
}

static void find_new_points(struct progress *progress)
{

    for (; progress->probed_files < progress->probes->files.count; progress->probed_files++)
        VEC_EACH (point, progress->points)
            if (point->place)
                find_probes(point, &progress->probes->files.items[progress->probed_files]);
    for (const struct progress_point *shared;
         progress->shared_count < MAX_POINTS &&
         LOAD((shared = &progress->page->points[progress->shared_count])->is_ready);
         progress->shared_count++)
        VEC_PUSH(progress->points, {.kind = shared->kind % POINT_KINDS,
                                    .function = function_of(progress, shared),
                                    .shared = shared});
}

// A line may be spread over several blocks, of which the busiest stands for it.
static uint64_t count_visits(const struct progress *progress, const struct known_point *point)
{
    if (point->shared)
        return LOAD(point->shared->visits.count);
    uint64_t visits = 0;
    VEC_EACH (index, point->counts)
        visits = linespec_is_line(point->place)
                     ? MAX(visits, progress->probes->counts.items[*index])
                     : visits + progress->probes->counts.items[*index];
    return visits;
}

static void read_point(struct progress *progress, struct known_point *point, uint64_t virtual_ticks)
{
    const struct progress_point *shared = point->shared;
    uint64_t stamped = shared ? LOAD(shared->stamped_visit) : 0,
             stamp_ticks = shared ? LOAD(shared->stamp_ticks) : 0,
             visits = count_visits(progress, point);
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
    point->visited_ns = sink_now_ns(progress->out);
}

void progress_read(struct progress *progress)
{
    find_new_points(progress);
    uint64_t virtual_ticks =
        timebase_ticks_now(&progress->out->time) - LOAD(progress->page->delay_ticks);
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

static void note_missing_function(struct progress *progress, const char *place)
{
    SCOPED(suggestions_free) struct suggestions suggestions = {.spec = place};
    number_vec addresses = {0};
    VEC_EACH (file, progress->modules->files) {
        linespec_find_functions(place, &(*file)->image, &addresses);
        if (addresses.count) {
            catalog_note(progress->out->catalog,
                         "--progress %s in %s cannot take a probe; name one of its callers", place,
                         (*file)->name);
            VEC_FREE(addresses);
            return;
        }
        suggestions_consider_functions(&suggestions, &(*file)->image);
    }
    SCOPED_MEMORY char *advice = suggestions_text(&suggestions);
    catalog_note(progress->out->catalog, "--progress %s was not found%s", place,
                 *advice ? advice
                         : ": check its name; for a function that was inlined, give FILE:LINE");
}

void progress_end(struct progress *progress)
{
    struct catalog *catalog = progress->out->catalog;
    VEC_EACH (point, progress->points) {
        if (point->place && point->counts.count && !point->now.visits)
            catalog_note(catalog, "the program never reached --progress %s", point->place);
        else if (point->place && !point->counts.count && linespec_is_line(point->place))
            catalog_note(catalog,
                         "--progress %s was not found: it takes a line that has code, in a program "
                         "built with -g",
                         point->place);
        else if (point->place && !point->counts.count)
            note_missing_function(progress, point->place);
        VEC_FREE(point->counts);
    }
    if (LOAD(progress->page->points_refused))
        catalog_note(catalog, "some progress points were left out: there is room for %u",
                     MAX_POINTS);
    VEC_FREE(progress->points);
}

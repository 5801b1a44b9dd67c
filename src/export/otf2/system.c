#include "export/otf2/system.h"

#include <inttypes.h>

struct chosen_thread {
    uint64_t rank; // UINT64_MAX outside the job
    uint32_t capture, process, track;
};

typedef VEC(struct chosen_thread) thread_vec;

// Scalasca takes a process's number for its rank, and its first location for its main thread.
static int thread_order(const void *first, const void *second)
{
    const struct chosen_thread *a = first, *b = second;
    return a->rank != b->rank ? ORDER_OF(a->rank, b->rank)
           : a->capture != b->capture
               ? ORDER_OF(a->capture, b->capture)
               : ORDER_OF(key_pair(a->process, a->track), key_pair(b->process, b->track));
}

// Where several jobs are exported together, the first process of each rank stands for it.
static uint64_t rank_in_job(struct map *owners, const struct track_item *process, uint64_t key)
{
    if (process->ranks && !map_get(owners, process->rank))
        map_put(owners, process->rank, key);
    return map_get(owners, process->rank) == key ? process->rank : UINT64_MAX;
}

static void choose_threads(thread_vec *threads, struct map *owners, const struct run *run,
                           uint32_t capture, const struct filter *filter)
{
    const struct catalog *catalog = &run->items[capture].catalog;
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *thread = track_at(catalog, id),
                                *process = track_at(catalog, thread->parent);
        if (thread->kind == TRACK_THREAD && filter->tracks[id] &&
            thread->start_ns <= filter->to_ns &&
            (!thread->end_ns || thread->end_ns >= filter->from_ns))
            VEC_PUSH(*threads,
                     {.rank = rank_in_job(owners, process, key_pair(capture, thread->parent)),
                      .capture = capture,
                      .process = (uint32_t)thread->parent,
                      .track = id});
    }
}

static void add_thread(struct otf2_trace *trace, const struct catalog *catalog,
                       struct otf2_place *places, const struct chosen_thread *chosen)
{
    struct otf2_archive *archive = &trace->archive;
    const struct track_item *thread = track_at(catalog, chosen->track),
                            *process = track_at(catalog, chosen->process);
    struct otf2_place *owner = &places[chosen->process];
    if (!owner->is_placed) {
        SCOPED_MEMORY char *name =
            process->ranks
                ? text_format("MPI Rank %" PRIu64, process->rank)
                : text_format("%s %" PRIu64, catalog_text(catalog, process->name), process->pid);
        owner->is_placed = true;
        owner->group = otf2_add_group(archive, name, owner->node, OTF2_UNDEFINED_LOCATION_GROUP);
        owner->recorder = chosen->track;
        owner->is_in_job = chosen->rank != UINT64_MAX;
        if (owner->is_in_job)
            otf2_messages_add_rank(&trace->messages, chosen->rank,
                                   (uint32_t)archive->locations.count);
    }
    SCOPED_MEMORY char *name =
        text_format("%s %" PRIu64, catalog_text(catalog, thread->name), thread->tid);
    struct otf2_place *place = &places[chosen->track];
    *place = *owner;
    place->recorder = chosen->track;
    place->location = otf2_add_location(archive, name, OTF2_LOCATION_TYPE_CPU_THREAD, owner->group);
}

static void place_the_rest(const struct catalog *catalog, const struct filter *filter,
                           struct otf2_place *places)
{
    uint32_t first = 1;
    while (first < track_count(catalog) && !places[first].is_placed)
        first++;
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        if (track->kind == TRACK_SYSTEM && first < track_count(catalog)) {
            places[id] = places[first];
        } else if (track->kind == TRACK_QUEUE) {
            places[id] = places[track->parent];
            places[id].recorder = id;
        }
    }
    for (uint32_t id = 1; id < track_count(catalog); id++)
        places[id].is_placed &= filter->tracks[id];
}

struct otf2_place **otf2_system_define(struct otf2_trace *trace, const struct run *run,
                                       const struct filter *filters)
{
    struct otf2_archive *archive = &trace->archive;
    struct otf2_place **places = NEW_ARRAY(struct otf2_place *, run->count);
    uint32_t machine = otf2_add_node(archive, "machine", "machine", OTF2_UNDEFINED_SYSTEM_TREE_NODE,
                                     OTF2_SYSTEM_TREE_DOMAIN_MACHINE);
    struct map nodes = {0}, owners = {0};
    thread_vec threads = {0};
    for (uint32_t i = 0; i < run->count; i++) {
        const struct catalog *catalog = &run->items[i].catalog;
        const char *host = fact_text(catalog, FACT_HOST);
        size_t before = threads.count;
        choose_threads(&threads, &owners, run, i, &filters[i]);
        uint64_t key = otf2_string(archive, host), node = map_get(&nodes, key);
        if (!node && threads.count > before)
            map_put(&nodes, key,
                    node = otf2_add_node(archive, host, "node", machine,
                                         OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY));
        places[i] = NEW_ARRAY(struct otf2_place, track_count(catalog));
        for (uint32_t id = 0; id < track_count(catalog); id++)
            places[i][id].node = (uint32_t)node;
    }
    VEC_SORT(threads, thread_order);
    VEC_EACH (thread, threads)
        add_thread(trace, &run->items[thread->capture].catalog, places[thread->capture], thread);
    for (size_t i = 0; i < run->count; i++)
        place_the_rest(&run->items[i].catalog, &filters[i], places[i]);
    VEC_FREE(threads);
    map_free(&nodes);
    map_free(&owners);
    return places;
}

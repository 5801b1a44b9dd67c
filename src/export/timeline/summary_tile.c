// Fills a tile from the totals of epochs, where there are too many events or none. An epoch shows
// its shares of states, its heaviest call path and stack, and the range of each counter.
#include "capture/epochs/summaries.h"
#include "export/timeline/tile.h"

// Of all captures together. Beyond it, those of the others are read again when they are needed.
#define MOST_KEPT_BYTES (96 * MIB)
#define WHOLE_SHARE UINT16_MAX
// Less of an epoch may be missed by its samples only because they are few.
#define LEAST_UNSEEN_SHARE 0.2

struct track_cell {
    uint64_t end_ns; // of its epoch
    uint32_t epoch;
    uint32_t stack; // as box_stack gives it
    uint32_t path;
    uint16_t shares[LANE_UNSEEN + 1]; // of the track's life in the epoch
};

struct counter_cell {
    uint32_t epoch;
    double mean, least, most;
};

struct call_path {
    uint32_t caller, function, depth;
};

typedef VEC(struct track_cell) track_cell_vec;
typedef VEC(struct counter_cell) counter_cell_vec;

struct summaries {
    VEC(track_cell_vec) tracks;
    VEC(counter_cell_vec) counters;
    VEC(struct call_path) paths; // 0 is none
    struct map path_ids;
    size_t bytes;
};

// Of one track in the epoch at hand.
struct track_sums {
    uint64_t ns[LANE_STATE_COUNT];
    uint64_t cpu_ns, slept_ns, io_calls_ns;
    uint64_t stack_ns, root_ns; // of the heaviest so far
    uint32_t stack, root, operation;
    bool is_listed;
};

struct summing {
    struct timeline_part *part;
    struct track_sums *tracks;
    id_vec listed;
};

static struct track_sums *sums_of(struct summing *work, uint32_t track)
{
    if (!work->tracks[track].is_listed)
        VEC_PUSH(work->listed, track);
    work->tracks[track].is_listed = true;
    return &work->tracks[track];
}

static uint32_t path_to(struct summaries *summaries, uint32_t caller, uint32_t function)
{
    uint32_t id = (uint32_t)map_get(&summaries->path_ids, key_pair(caller, function));
    if (id)
        return id;
    VEC_PUSH(summaries->paths, {.caller = caller,
                                .function = function,
                                .depth = summaries->paths.items[caller].depth + 1});
    map_put(&summaries->path_ids, key_pair(caller, function), summaries->paths.count - 1);
    summaries->bytes += sizeof(struct call_path) + 2 * sizeof(struct map_entry);
    return (uint32_t)summaries->paths.count - 1;
}

// For each node, the state of the outermost call of MPI or I/O around it, and its heaviest callee.
struct node_facts {
    enum lane_state state;
    uint32_t heaviest;
};

static void sum_nodes(struct summing *work, const struct totals *totals, struct node_facts *facts)
{
    facts[0].state = LANE_RUNNING;
    for (uint32_t id = 1; id < totals->nodes.count; id++) {
        const struct node_total *node = &totals->nodes.items[id];
        struct track_sums *sums = sums_of(work, node->track);
        struct node_facts *parent = &facts[node->parent];
        facts[id].state = parent->state;
        if (parent->state == LANE_RUNNING) {
            facts[id].state = part_function_state(work->part, node->function);
            sums->ns[LANE_MPI] += facts[id].state == LANE_MPI ? node->total_ns : 0;
            sums->io_calls_ns += facts[id].state == LANE_IO ? node->total_ns : 0;
        }
        uint32_t *heaviest = node->parent ? &parent->heaviest : &sums->root;
        if (node->total_ns > totals->nodes.items[*heaviest].total_ns)
            *heaviest = id;
    }
}

static void sum_others(struct summing *work, const struct totals *totals,
                       const struct node_facts *facts)
{
    VEC_EACH (weight, totals->weights) {
        struct track_sums *sums = sums_of(work, weight->track);
        uint64_t ns = weight->cpu_ns + weight->blocked_ns;
        sums->cpu_ns += weight->cpu_ns;
        sums->slept_ns += weight->blocked_ns;
        if (facts[weight->node].state != LANE_MPI &&
            part_stack_is_in_mpi(work->part, weight->stack))
            sums->ns[LANE_MPI] += ns;
        if (ns > sums->stack_ns) {
            sums->stack_ns = ns;
            sums->stack = box_stack(weight->stack, weight->blocked_ns > weight->cpu_ns);
        }
    }
    VEC_EACH (wait, totals->waits)
        if (!part_stack_is_in_mpi(work->part, wait->stack))
            sums_of(work, wait->track)->ns[lane_state_of_wait(wait->kind % WAIT_KIND_COUNT)] +=
                wait->waited_ns;
    // A kernel has a total for each stack that launched it.
    SCOPED(map_free) struct map by_name = {0};
    VEC_EACH (total, totals->works) {
        struct track_sums *sums = sums_of(work, total->track);
        sums->ns[LANE_DEVICE] += total->kind == OPERATION_RANGE ? 0 : total->durations.sum_ns;
        uint64_t key = key_pair(total->track, total->function),
                 ns = map_get(&by_name, key) + total->durations.sum_ns;
        map_put(&by_name, key, ns);
        if (ns > sums->root_ns) {
            sums->root_ns = ns;
            sums->operation = total->function;
        }
    }
}

// A callee goes on the path if it has a good part of the epoch, and so stands for it.
static uint32_t heaviest_path(struct summaries *summaries, const struct totals *totals,
                              const struct node_facts *facts, const struct track_sums *sums,
                              uint64_t life_ns)
{
    uint32_t path = sums->operation ? path_to(summaries, 0, sums->operation) : 0;
    for (uint32_t id = sums->root; id && totals->nodes.items[id].total_ns > life_ns / 10 &&
                                   summaries->paths.items[path].depth < TILE_MOST_DEPTH;
         id = facts[id].heaviest)
        path = path_to(summaries, path, totals->nodes.items[id].function);
    return path;
}

static void add_track_cell(struct summing *work, uint32_t index, uint32_t track,
                           const struct totals *totals, const struct node_facts *facts)
{
    struct timeline_part *part = work->part;
    const struct epoch *epoch = &part->capture->epochs.items[index];
    const struct track_item *item = track_at(part->catalog, track);
    struct track_sums sums = work->tracks[track];
    work->tracks[track] = (struct track_sums){0};
    uint64_t from_ns = MAX(epoch->start_ns, item->start_ns),
             to_ns = MIN(epoch->end_ns, part_track_end_ns(part, track));
    if (from_ns >= to_ns)
        return;
    uint64_t life_ns = to_ns - from_ns, unseen_ns = excess(life_ns, sums.cpu_ns + sums.slept_ns);
    sums.ns[LANE_PAUSED] =
        excess(life_ns, pauses_recorded_ns(&totals->pauses, part->catalog, track, from_ns, to_ns));
    sums.ns[LANE_IO] = MAX(sums.ns[LANE_IO], excess(sums.io_calls_ns, sums.ns[LANE_PEER]));
    if (item->kind == TRACK_THREAD && fact_value(part->catalog, FACT_SAMPLING_HZ) &&
        (double)unseen_ns > LEAST_UNSEEN_SHARE * (double)life_ns)
        sums.ns[LANE_UNSEEN] = unseen_ns;
    struct track_cell cell = {.end_ns = epoch->end_ns,
                              .epoch = index,
                              .stack = sums.stack,
                              .path =
                                  heaviest_path(part->summaries, totals, facts, &sums, life_ns)};
    for (size_t state = 0; state < COUNT_OF(cell.shares); state++)
        cell.shares[state] =
            (uint16_t)(WHOLE_SHARE * (double)MIN(sums.ns[state], life_ns) / (double)life_ns + 0.5);
    track_cell_vec *cells = VEC_REACH(part->summaries->tracks, track);
    VEC_PUSH(*cells, cell);
    part->summaries->bytes += sizeof cell;
}

static void take_epoch(void *context, size_t index, const struct totals *totals)
{
    struct summing *work = context;
    struct summaries *summaries = work->part->summaries;
    SCOPED_MEMORY struct node_facts *facts = NEW_ARRAY(struct node_facts, totals->nodes.count + 1);
    sum_nodes(work, totals, facts);
    sum_others(work, totals, facts);
    VEC_EACH (track, work->listed)
        add_track_cell(work, (uint32_t)index, *track, totals, facts);
    work->listed.count = 0;
    VEC_EACH (total, totals->counters) {
        counter_cell_vec *cells = VEC_REACH(summaries->counters, total->counter);
        VEC_PUSH(*cells,
                 {.epoch = (uint32_t)index,
                  .mean = total->weight > 0 ? total->weighted_sum / total->weight : total->max,
                  .least = total->min,
                  .most = total->max});
        summaries->bytes += sizeof(struct counter_cell);
    }
    work->part->timeline->work +=
        EVENT_WORK * (totals->nodes.count + totals->weights.count + totals->counters.count + 100);
}

void summaries_free(struct timeline_part *part)
{
    SCOPED_MEMORY struct summaries *summaries = EXCHANGE(part->summaries, NULL);
    if (!summaries)
        return;
    part->timeline->summaries_bytes -= summaries->bytes;
    VEC_EACH (cells, summaries->tracks)
        VEC_FREE(*cells);
    VEC_EACH (cells, summaries->counters)
        VEC_FREE(*cells);
    VEC_FREE(summaries->tracks);
    VEC_FREE(summaries->counters);
    VEC_FREE(summaries->paths);
    map_free(&summaries->path_ids);
}

static void load_summaries(struct timeline_part *part)
{
    struct timeline *timeline = part->timeline;
    for (size_t i = 0; i < timeline->run.count && timeline->summaries_bytes > MOST_KEPT_BYTES; i++)
        summaries_free(&timeline->parts[i]);
    part->summaries = NEW(struct summaries);
    VEC_ADD(part->summaries->paths);
    struct summing work = {.part = part,
                           .tracks = NEW_ARRAY(struct track_sums, track_count(part->catalog))};
    epochs_each(part->capture, take_epoch, &work);
    timeline->summaries_bytes += part->summaries->bytes;
    free(work.tracks);
    VEC_FREE(work.listed);
}

static void add_summary_box(const struct tile *tile, struct box_row *row, struct box box)
{
    struct box *last = row->boxes.count ? &VEC_LAST(row->boxes) : NULL;
    bool follows = last && last->end_ns == box.start_ns;
    if (follows && (last->name == box.name || last->end_ns - last->start_ns < tile->grain_ns))
        last->end_ns = box.end_ns;
    else
        VEC_PUSH(row->boxes, box);
}

static void add_cell(const struct tile *tile, struct lane_tile *lane, const struct track_cell *cell,
                     struct box box)
{
    const struct summaries *summaries = tile->part->summaries;
    for (size_t state = 0; state < COUNT_OF(cell->shares); state++)
        tile_add_state(tile, lane, (enum lane_state)state, box.start_ns, box.end_ns,
                       (double)cell->shares[state] / WHOLE_SHARE);
    if (!tile->has_boxes)
        return;
    box.name = cell->stack;
    if (cell->stack)
        add_summary_box(tile, &lane->samples, box);
    for (const struct call_path *path = &summaries->paths.items[cell->path]; path->depth;
         path = &summaries->paths.items[path->caller]) {
        box.name = box_name(NAME_OF_FUNCTION, path->function);
        add_summary_box(tile, VEC_REACH(lane->calls, path->depth - 1), box);
    }
}

static void fill_lane(const struct tile *tile, struct lane_tile *lane)
{
    const struct timeline_part *part = tile->part;
    const track_cell_vec *cells = VEC_REACH(part->summaries->tracks, lane->track);
    // A thread that has no totals in an epoch was not seen there.
    double unseen = track_at(part->catalog, lane->track)->kind == TRACK_THREAD;
    uint64_t filled_ns = 0;
    for (size_t i = VEC_RANK(*cells, end_ns, to_capture(tile->clock, tile->from_ns));
         i < cells->count && filled_ns < tile->to_ns; i++) {
        const struct epoch *epoch = &part->capture->epochs.items[cells->items[i].epoch];
        struct box box = {.start_ns =
                              MAX(to_timeline(tile->clock, epoch->start_ns), lane->start_ns),
                          .end_ns = MIN(to_timeline(tile->clock, epoch->end_ns), lane->end_ns)};
        tile_add_state(tile, lane, LANE_UNSEEN, filled_ns, box.start_ns, unseen);
        add_cell(tile, lane, &cells->items[i], box);
        filled_ns = box.end_ns;
    }
    tile_add_state(tile, lane, LANE_UNSEEN, filled_ns, UINT64_MAX, unseen);
    tile_settle_states(tile, lane);
}

bool tile_fill_from_summaries(struct tile *tile)
{
    struct timeline_part *part = tile->part;
    if (!part->capture->epochs.count)
        return false;
    if (!part->summaries)
        load_summaries(part);
    tile->is_summary = true;
    VEC_EACH (lane, tile->lanes)
        fill_lane(tile, lane);
    VEC_EACH (counter, tile->counters) {
        const counter_cell_vec *cells = VEC_REACH(part->summaries->counters, counter->counter);
        VEC_EACH (cell, *cells)
            tile_add_reading(
                tile, counter,
                (struct counter_column){
                    .ns =
                        to_timeline(tile->clock, part->capture->epochs.items[cell->epoch].start_ns),
                    .last = cell->mean,
                    .least = cell->least,
                    .most = cell->most});
    }
    return true;
}

#include "analysis/mpi.h"

#include "analysis/clocks.h"
#include "bare/text.h"

struct summing {
    const struct profile *profile;
    struct mpi_analysis *analysis;
    struct map ranks, rows, traffic;
};

uint64_t mpi_wait_ns(const struct mpi_figures *figures)
{
    uint64_t ns = 0;
    for (int kind = 0; kind < WAIT_KINDS; kind++)
        ns += figures->wait_ns[kind];
    return ns;
}

bool mpi_late_rank(const struct mpi_figures *figures, uint64_t *rank)
{
    size_t most = 0;
    for (size_t i = 1; i < LATE_RANKS; i++)
        most = figures->blame.late[i].ns > figures->blame.late[most].ns ? i : most;
    *rank = figures->blame.late[most].rank;
    return figures->blame.late[most].ns;
}

static void blame_add(struct blame *blame, uint64_t rank, uint64_t ns)
{
    size_t place = 0;
    for (size_t i = 0; i < LATE_RANKS; i++) {
        if (blame->late[i].ns && blame->late[i].rank == rank) {
            blame->late[i].ns += ns;
            return;
        }
        place = blame->late[i].ns < blame->late[place].ns ? i : place;
    }
    blame->late[place].rank = rank;
    blame->late[place].ns = ns;
}

static uint32_t rank_index(struct summing *work, const struct profile_part *part, uint64_t track)
{
    const struct track_item *item = track_at(part->catalog, track);
    uint64_t process = item->kind == TRACK_THREAD ? item->parent : track,
             key = key_pair((uint64_t)(part - work->profile->parts.items), process),
             place = map_get(&work->ranks, key);
    if (!place) {
        VEC_PUSH(work->analysis->ranks, {part, track_at(part->catalog, process)});
        map_put(&work->ranks, key, place = work->analysis->ranks.count);
    }
    return (uint32_t)place - 1;
}

// NULL unless it is a function of MPI on a track that is wanted.
static struct mpi_row *row_for(struct summing *work, const struct profile_part *part,
                               uint64_t track, uint64_t function)
{
    if (!part->filter->tracks[track] ||
        !function_is_mpi(&work->profile->functions.items[part->functions[function]]))
        return NULL;
    struct mpi_row row = {rank_index(work, part, track), part->functions[function]};
    uint64_t place = map_get(&work->rows, key_pair(row.rank, row.function));
    if (!place) {
        VEC_PUSH(work->analysis->rows, row);
        map_put(&work->rows, key_pair(row.rank, row.function), place = work->analysis->rows.count);
    }
    return &work->analysis->rows.items[place - 1];
}

static void add_totals(struct summing *work, const struct profile_part *part)
{
    const struct catalog *catalog = part->catalog;
    struct mpi_row *row;
    for (uint32_t id = 1; id < node_count(catalog); id++) {
        const struct node_item *node = node_at(catalog, id);
        if ((node->calls || node->total_ns) &&
            (row = row_for(work, part, node->track, node->function))) {
            row->figures.calls += node->calls;
            row->figures.total_ns += node->total_ns;
        }
    }
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        if (profile_counts_unsliced(work->profile, part, tally) &&
            (row = row_for(work, part, tally->track, tally->function))) {
            row->figures.calls += tally->values[CALLS_COUNT] + tally->values[CALLS_FOLDED];
            row->figures.total_ns += tally->values[CALLS_TIME];
        }
    }
    for (uint32_t id = 1; id < amount_count(catalog); id++) {
        const struct amount_item *amount = amount_at(catalog, id);
        const char *name = catalog_text(catalog, amount->name);
        if (!(row = row_for(work, part, amount->track, node_at(catalog, amount->node)->function)))
            continue;
        row->figures.sent_bytes += text_equal(name, ARG_SENT) ? amount->total : 0;
        row->figures.received_bytes += text_equal(name, ARG_RECEIVED) ? amount->total : 0;
    }
}

static void take_wait(void *context, const struct mpi_wait *wait)
{
    struct summing *work = context;
    const struct profile_part *part = &work->profile->parts.items[wait->capture],
                              *late_part = &work->profile->parts.items[wait->late.capture];
    const struct filter *filter = part->filter;
    uint64_t to_ns =
        filter->to_ns == UINT64_MAX ? UINT64_MAX : capture_run_ns(part->capture, filter->to_ns);
    uint64_t ns = excess(MIN(wait->late.ns, to_ns),
                         MAX(wait->start_ns, capture_run_ns(part->capture, filter->from_ns)));
    struct mpi_row *row = ns ? row_for(work, part, wait->track, wait->function) : NULL;
    if (!row)
        return;
    struct mpi_figures *both[] = {&row->figures, &work->analysis->ranks.items[row->rank].figures};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->wait_ns[wait->kind] += ns;
        blame_add(&both[i]->blame, track_at(late_part->catalog, wait->late.process)->rank, ns);
    }
    if (late_part->filter->tracks[wait->late.process]) {
        uint32_t late = rank_index(work, late_part, wait->late.process);
        work->analysis->ranks.items[late].caused_ns += ns;
    }
}

static void take_order(void *context, struct moment_at before, struct moment_at after)
{
    struct mpi_analysis *analysis = ((struct summing *)context)->analysis;
    analysis->reversed_ns = MAX(analysis->reversed_ns, excess(before.ns, after.ns));
}

static void take_traffic(void *context, uint32_t capture, uint32_t track, uint64_t ns,
                         uint64_t peer, uint64_t bytes, bool is_fetched)
{
    struct summing *work = context;
    const struct profile_part *part = &work->profile->parts.items[capture];
    uint32_t own = (uint32_t)track_at(part->catalog, track_at(part->catalog, track)->parent)->rank;
    if (!part->filter->tracks[track] || ns < part->filter->from_ns || ns > part->filter->to_ns ||
        peer > INT32_MAX)
        return;
    struct mpi_traffic pair = {is_fetched ? (uint32_t)peer : own,
                               is_fetched ? own : (uint32_t)peer};
    uint64_t place = map_get(&work->traffic, key_pair(pair.from, pair.to));
    if (!place) {
        VEC_PUSH(work->analysis->traffic, pair);
        map_put(&work->traffic, key_pair(pair.from, pair.to),
                place = work->analysis->traffic.count);
    }
    work->analysis->traffic.items[place - 1].transfers++;
    work->analysis->traffic.items[place - 1].bytes += bytes;
}

const struct mpi_analysis *profile_mpi(const struct profile *profile)
{
    if (profile->kept->mpi)
        return profile->kept->mpi;
    struct summing work = {profile, profile->kept->mpi = NEW(struct mpi_analysis)};
    VEC_EACH (part, profile->parts)
        add_totals(&work, part);
    VEC_EACH (row, work.analysis->rows) {
        struct mpi_figures *sum = &work.analysis->ranks.items[row->rank].figures;
        sum->calls += row->figures.calls;
        sum->total_ns += row->figures.total_ns;
        sum->sent_bytes += row->figures.sent_bytes;
        sum->received_bytes += row->figures.received_bytes;
    }
    work.analysis->has_waits = !profile_fact(profile, FACT_SUMMARY_ONLY);
    if (work.analysis->rows.count) {
        clocks_align(profile->run);
        meetings_replay(profile->run,
                        (struct meeting_sink){take_wait, take_order, take_traffic, &work});
    }
    map_free(&work.ranks);
    map_free(&work.rows);
    map_free(&work.traffic);
    return work.analysis;
}

void mpi_analysis_free(struct mpi_analysis *analysis)
{
    if (!analysis)
        return;
    VEC_FREE(analysis->ranks);
    VEC_FREE(analysis->rows);
    VEC_FREE(analysis->traffic);
    free(analysis);
}

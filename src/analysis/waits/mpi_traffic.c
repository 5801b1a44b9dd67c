#include "analysis/waits/mpi_traffic.h"

#include "analysis/summaries/excerpt.h"
#include "analysis/summaries/window.h"

static void add(struct traffic_sums *sums, struct mpi_traffic more)
{
    __typeof__(sums->analysis->traffic) *traffic = &sums->analysis->traffic;
    uint64_t place = map_get(&sums->pairs, key_pair(more.from, more.to));
    if (place) {
        traffic->items[place - 1].transfers += more.transfers;
        traffic->items[place - 1].bytes += more.bytes;
    } else if (more.transfers) {
        VEC_PUSH(*traffic, more);
        map_put(&sums->pairs, key_pair(more.from, more.to), traffic->count);
    }
}

static void add_tallies(struct traffic_sums *sums, uint32_t capture)
{
    const struct profile_part *part = &sums->profile->parts.items[capture];
    for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
        const struct tally_item *tally = tally_at(part->catalog, id);
        if (tally->kind != TALLY_TRAFFIC || !part->filter->tracks[tally->track] ||
            tally->number > INT32_MAX)
            continue;
        uint32_t own = (uint32_t)track_at(part->catalog, tally->track)->rank,
                 peer = (uint32_t)tally->number;
        map_put(&sums->is_tallied, key_pair(capture, tally->track), 1);
        add(sums, (struct mpi_traffic){.from = own,
                                       .to = peer,
                                       .transfers = tally->values[TRAFFIC_PUTS],
                                       .bytes = tally->values[TRAFFIC_PUT_BYTES]});
        add(sums, (struct mpi_traffic){.from = peer,
                                       .to = own,
                                       .transfers = tally->values[TRAFFIC_GETS],
                                       .bytes = tally->values[TRAFFIC_GOT_BYTES]});
    }
}

void traffic_begin(struct traffic_sums *sums)
{
    const struct profile *profile = sums->profile;
    if (excerpt_is_whole(profile_excerpt(profile)) || profile_cuts_tallies(profile))
        return;
    for (uint32_t capture = 0; capture < profile->parts.count; capture++)
        add_tallies(sums, capture);
}

void traffic_take(struct traffic_sums *sums, uint32_t capture, const struct mpi_action *transfer)
{
    const struct profile_part *part = &sums->profile->parts.items[capture];
    const struct filter *filter = part->filter;
    uint64_t process = track_at(part->catalog, transfer->track)->parent;
    if (!filter->tracks[transfer->track] || transfer->ns < filter->from_ns ||
        transfer->ns > filter->to_ns || transfer->peer > INT32_MAX ||
        map_get(&sums->is_tallied, key_pair(capture, process)) ||
        !pauses_recorded_ns(&part->totals.pauses, part->catalog, transfer->track, transfer->ns,
                            transfer->ns + 1))
        return;
    const struct excerpt *excerpt = profile_excerpt(sums->profile);
    double weight = excerpt_weight(excerpt, capture_run_ns(part->capture, transfer->ns));
    uint32_t own = (uint32_t)track_at(part->catalog, process)->rank,
             peer = (uint32_t)transfer->peer;
    sums->analysis->has_estimated_traffic = !excerpt_is_whole(excerpt);
    add(sums, (struct mpi_traffic){.from = transfer->kind == ACTION_GET ? peer : own,
                                   .to = transfer->kind == ACTION_GET ? own : peer,
                                   .transfers = weighed(1, weight, transfer->ns),
                                   .bytes = weighed(transfer->bytes, weight, transfer->ns),
                                   .capture = capture,
                                   .first_ns = transfer->ns});
}

static int first_transfer_order(const void *left, const void *right)
{
    const struct mpi_traffic *a = left, *b = right;
    return a->capture != b->capture ? ORDER_OF(a->capture, b->capture)
           : a->first_ns != b->first_ns
               ? ORDER_OF(a->first_ns, b->first_ns)
               : ORDER_OF(key_pair(a->from, a->to), key_pair(b->from, b->to));
}

void traffic_end(struct traffic_sums *sums)
{
    VEC_SORT(sums->analysis->traffic, first_transfer_order);
    map_free(&sums->pairs);
    map_free(&sums->is_tallied);
}

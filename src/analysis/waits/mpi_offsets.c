#include "analysis/waits/mpi_offsets.h"

#include "bare/late_id.h"

// Before any message is matched, nodes are aligned only by the calendar. NTP keeps those of a
// cluster closer than this.
#define MOST_SKEW_NS (2 * NS_PER_MS)

struct mark {
    uint64_t ns; // 0 if there is none
    uint64_t id;
};

// The calls of one party that have ended.
struct ends {
    struct mark last, before_gap; // a gap is longer than the skew
    uint64_t since_previous_ns;
};

// Offsets wrap around as the numbers do, so only their differences have an order.
struct limit {
    bool is_known;
    uint64_t offset;
};

// The sender or the receiver of a channel, or a member of a group.
struct party {
    uint32_t capture;
    struct series *series;
    uint64_t begun_id;   // of its last send or collective
    uint64_t barrier_id; // of the last collective that it joined and that needs all members
    struct ends ends;
    // Its offset is what must be added to its numbers to get the reference's.
    struct limit most, most_negated, elected, result;
    uint64_t votes_ns;
};

// The messages of one channel, or the collectives of one group. Their numbers are those of the
// reference: the sender, or the first member to be seen.
struct series {
    bool is_of_group;
    bool is_mixed; // several communicators have got the same hash, and each counts by itself
    struct party *reference;
    VEC(struct party *) others;
};

struct step {
    uint64_t ns, order, id;
    uint32_t capture, process;
    uint8_t kind, pattern;
};

struct mpi_offsets {
    struct map series, parties;
    VEC(struct step) round;
};

// A rank may send to itself.
static uint64_t party_key(uint64_t id, uint32_t capture, uint32_t process, uint8_t kind)
{
    bool receives = kind == ACTION_RECEIVE || kind == ACTION_PROBE;
    return hash_word(late_id_series(id) + receives) ^ hash_word(key_pair(capture, process));
}

static uint64_t skew_ns(const struct party *a, const struct party *b)
{
    return a->capture == b->capture ? 0 : MOST_SKEW_NS;
}

// What has ended at one party began at the other before the call that begins there now.
static void narrow(struct limit *limit, const struct ends *ends, struct mark begin, uint64_t skew)
{
    const struct mark marks[] = {ends->last, ends->before_gap};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        uint64_t offset = begin.id - 1 - marks[i].id;
        if (marks[i].ns && marks[i].ns + skew < begin.ns &&
            (!limit->is_known || late_id_distance(limit->offset, offset) < 0))
            *limit = (struct limit){.is_known = true, .offset = offset};
    }
}

// Members leave a barrier at about the same time. This is Boyer and Moore's majority vote.
static void vote(struct party *member)
{
    const struct party *reference = member->series->reference;
    const struct ends *a = &reference->ends, *b = &member->ends;
    uint64_t weight_ns = MIN(a->since_previous_ns, b->since_previous_ns),
             apart_ns = MAX(a->last.ns, b->last.ns) - MIN(a->last.ns, b->last.ns),
             offset = a->last.id - b->last.id;
    if (weight_ns <= 2 * MAX(apart_ns, skew_ns(reference, member)))
        return;
    if (!late_id_distance(member->elected.offset, offset)) {
        member->votes_ns += weight_ns;
    } else if (member->votes_ns >= weight_ns) {
        member->votes_ns -= weight_ns;
    } else {
        member->votes_ns = weight_ns - member->votes_ns;
        member->elected.offset = offset;
    }
    member->elected.is_known = true;
}

static void take_begin(struct party *party, struct mark now)
{
    struct series *series = party->series;
    series->is_mixed |= party->begun_id && late_id_distance(party->begun_id, now.id) <= 0;
    party->begun_id = now.id;
    if (party != series->reference) {
        narrow(&party->most_negated, &series->reference->ends, now,
               skew_ns(series->reference, party));
        return;
    }
    VEC_EACH (other, series->others)
        narrow(&(*other)->most, &(*other)->ends, now, skew_ns(party, *other));
}

static void take_end(struct party *party, struct mark now)
{
    struct ends *ends = &party->ends;
    ends->since_previous_ns = ends->last.ns ? now.ns - ends->last.ns : 0;
    if (ends->since_previous_ns > MOST_SKEW_NS)
        ends->before_gap = ends->last;
    ends->last = now;
    if (!party->series->is_of_group)
        return;
    if (party != party->series->reference)
        vote(party);
    else
        VEC_EACH (other, party->series->others)
            vote(*other);
}

static struct party *party_add(struct mpi_offsets *offsets, const struct step *step, uint64_t key)
{
    struct series *series = (struct series *)map_get(&offsets->series, late_id_series(step->id));
    if (!series)
        map_put(&offsets->series, late_id_series(step->id),
                (uintptr_t)(series = NEW(struct series)));
    series->is_of_group |= step->kind == ACTION_JOIN;
    struct party *party = NEW(struct party);
    *party = (struct party){.capture = step->capture, .series = series};
    map_put(&offsets->parties, key, (uintptr_t)party);
    if (!series->reference && step->kind != ACTION_RECEIVE)
        series->reference = party;
    else
        VEC_PUSH(series->others, party);
    return party;
}

static void take_step(struct mpi_offsets *offsets, const struct step *step)
{
    uint64_t key = party_key(step->id, step->capture, step->process, step->kind);
    struct party *party = (struct party *)map_get(&offsets->parties, key);
    if (!party && step->kind == ACTION_COMPLETE)
        return;
    party = party ? party : party_add(offsets, step, key);
    struct mark now = {.ns = step->ns, .id = step->id};
    if (step->kind == ACTION_SEND || step->kind == ACTION_JOIN)
        take_begin(party, now);
    else if (step->kind == ACTION_RECEIVE || step->id == party->barrier_id)
        take_end(party, now);
    if (step->kind == ACTION_JOIN && step->pattern == COLLECTIVE_OF_ALL)
        party->barrier_id = step->id;
}

static bool has_late_id(const struct mpi_action *action)
{
    return action->kind >= ACTION_SEND && action->kind <= ACTION_PROBE && late_id_is(action->id);
}

static void gather(void *context, uint32_t capture, uint32_t process, const mpi_action_vec *actions)
{
    struct mpi_offsets *offsets = context;
    VEC_EACH (action, *actions) {
        struct step step = {.ns = action->ns,
                            .order = offsets->round.count,
                            .id = action->id,
                            .capture = capture,
                            .process = process,
                            .kind = action->kind,
                            .pattern = action->kind == ACTION_JOIN ? action->pattern : 0};
        if (has_late_id(action) && action->kind != ACTION_PROBE)
            VEC_PUSH(offsets->round, step);
    }
}

static int step_order(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    return a->ns != b->ns ? ORDER_OF(a->ns, b->ns) : ORDER_OF(a->order, b->order);
}

static void take_round(void *context)
{
    struct mpi_offsets *offsets = context;
    VEC_SORT(offsets->round, step_order);
    VEC_EACH (step, offsets->round)
        take_step(offsets, step);
    offsets->round.count = 0;
}

// A receiver's limit is reached whenever it has taken all that was sent. A member's two limits stay
// apart if one of the two ranks is always in the next collective before the other has left this
// one.
static struct limit settle(const struct party *party)
{
    if (party->series->is_mixed)
        return (struct limit){0};
    if (party == party->series->reference)
        return (struct limit){.is_known = true};
    if (!party->series->is_of_group)
        return party->most;
    uint64_t least = -party->most_negated.offset, most = party->most.offset,
             elected = party->elected.offset;
    if (!party->most.is_known || !party->most_negated.is_known)
        return (struct limit){0};
    if (!late_id_distance(least, most))
        return party->most;
    return late_id_distance(least, elected) >= 0 && late_id_distance(elected, most) >= 0
               ? party->elected
               : (struct limit){0};
}

struct mpi_offsets *mpi_offsets_find(const struct run *run)
{
    bool is_attached = false;
    VEC_EACH (capture, *run)
        is_attached |= fact_value(&capture->catalog, FACT_ATTACHED) != 0;
    if (!is_attached)
        return NULL;
    struct mpi_offsets *offsets = NEW(struct mpi_offsets);
    mpi_actions_replay(
        run, (struct mpi_action_sink){.take = gather, .caught_up = take_round, .context = offsets});
    take_round(offsets);
    for (size_t i = 0; i < offsets->parties.capacity; i++) {
        struct party *party = (struct party *)offsets->parties.entries[i].value;
        if (party)
            party->result = settle(party);
    }
    return offsets;
}

uint64_t mpi_offsets_apply(const struct mpi_offsets *offsets, uint32_t capture, uint32_t process,
                           const struct mpi_action *action)
{
    if (!has_late_id(action))
        return action->id;
    uint64_t key = party_key(action->id, capture, process, action->kind);
    const struct party *party = (const struct party *)map_get(&offsets->parties, key);
    return party && party->result.is_known ? late_id(action->id, action->id + party->result.offset)
                                           : action->id ^ key;
}

void mpi_offsets_free(struct mpi_offsets *offsets)
{
    if (!offsets)
        return;
    for (size_t i = 0; i < offsets->parties.capacity; i++)
        free((void *)offsets->parties.entries[i].value);
    for (size_t i = 0; i < offsets->series.capacity; i++) {
        struct series *series = (struct series *)offsets->series.entries[i].value;
        if (series)
            VEC_FREE(series->others);
        free(series);
    }
    map_free(&offsets->parties);
    map_free(&offsets->series);
    VEC_FREE(offsets->round);
    free(offsets);
}

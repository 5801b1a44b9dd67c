#include "agent/tally.h"

#include "agent/intern.h"
#include "agent/signals.h"
#include "agent/stack.h"
#include "bare/hash.h"

#define REMEMBERED_PLACES 64
// Walking takes at most 0.3% of a thread's time, though new places may borrow some.
#define REST_PER_WALK 300
#define NEW_PLACE_CREDIT_MS 400

struct places {
    uint64_t paid_ticks;
    struct known_place {
        uint64_t identity;
        struct wire_tally *tally;
    } known[REMEMBERED_PLACES];
};

struct wanted_tally {
    struct interning base;
    struct tally_key key;
    const uint64_t *addresses;
};

static size_t addresses_bytes(const struct wanted_tally *wanted)
{
    return wanted->key.frame_count * sizeof *wanted->addresses;
}

static bool tally_matches(const struct interning *base, arena_ref ref)
{
    const struct wanted_tally *wanted = (const struct wanted_tally *)base;
    const struct wire_tally *tally = arena_at(&agent.session->arena, ref, tally_bytes(wanted->key));
    const struct tally_key *key = &wanted->key;
    if (!tally || tally->self != ref || tally->key.subject != key->subject ||
        tally->key.name != key->name || tally->key.kind != key->kind ||
        tally->key.frame_count != key->frame_count)
        return false;
    for (size_t i = 0; i < key->frame_count; i++)
        if (tally->values[TALLY_VALUES + i] != wanted->addresses[i])
            return false;
    return true;
}

static arena_ref tally_store(const struct interning *base)
{
    const struct wanted_tally *wanted = (const struct wanted_tally *)base;
    struct arena_view *arena = &agent.session->arena;
    size_t size = tally_bytes(wanted->key);
    arena_ref ref = arena_carve(arena, size);
    struct wire_tally *tally = arena_at(arena, ref, size);
    if (!tally)
        return 0;
    tally->self = ref;
    tally->key = wanted->key;
    memcpy(tally->values + TALLY_VALUES, wanted->addresses, addresses_bytes(wanted));
    return ref;
}

static struct wire_tally *tally_find(struct tally_key key, const uint64_t *addresses)
{
    static struct wire_tally nowhere = {.queued = 1, .values = {[FILE_VALUES - 1] = 0}};
    struct wanted_tally wanted = {{0, tally_matches, tally_store}, key, addresses};
    wanted.base.hash = hash_word(hash_bytes(addresses, addresses_bytes(&wanted)) ^
                                 hash_word(key.subject ^ (uint64_t)key.name << 32) ^ key.kind);
    struct wire_tally *tally = arena_at(&agent.session->arena, intern(&wanted.base), sizeof *tally);
    if (!tally)
        session_count(FAILURE_EVENT_DROPPED);
    return tally ? tally : &nowhere;
}

struct wire_tally *tally_for(enum tally_kind kind, arena_ref name, uint64_t subject)
{
    return tally_find((struct tally_key){subject, name, (uint16_t)kind}, NULL);
}

struct wire_tally *tally_for_site(enum tally_kind kind, arena_ref name, uint64_t subject,
                                  uint64_t return_address)
{
    uint64_t address = return_address - 1;
    return tally_find((struct tally_key){subject, name, (uint16_t)kind, return_address != 0},
                      &address);
}

struct stack_search {
    struct stack_event event;
    struct tally_key key;
    struct wire_tally *found;
};

static void find_by_stack(void *argument)
{
    struct stack_search *search = argument;
    struct walked_stack stack = stack_walk(&search->event);
    search->key.frame_count = (uint16_t)stack.count;
    search->found = tally_find(search->key, stack.addresses);
}

struct wire_tally *tally_for_stack(struct thread *thread, enum tally_kind kind, arena_ref name,
                                   uint64_t subject)
{
    uint64_t mask = signals_block_all();
    struct registers registers;
    registers_from_here(&registers);
    struct stack_search search = {{thread, .registers = &registers},
                                  {subject, name, (uint16_t)kind}};
    stack_switch(thread, find_by_stack, &search);
    signals_restore(mask);
    return search.found;
}

// Between walks, the same call at the same depth is taken to have the same stack.
struct wire_tally *tally_near(struct thread *thread, enum tally_kind kind, arena_ref name,
                              uint64_t subject, uint64_t return_address, uint64_t now_ticks)
{
    struct places *places = THREAD_STATE(thread, STATE_PLACES, struct places);
    if (!places)
        return tally_for_site(kind, name, subject, return_address);
    uint64_t identity =
        hash_word(return_address ^ cpu_stack_pointer() << 20) ^ hash_word(subject + kind);
    struct known_place *place = &places->known[identity % REMEMBERED_PLACES];
    bool is_known = place->identity == identity;
    uint64_t credit_ticks = is_known ? 0 : NEW_PLACE_CREDIT_MS * agent.options.ticks_per_ms;
    if (LIKELY(now_ticks + credit_ticks < places->paid_ticks))
        return is_known ? place->tally : tally_for_site(kind, name, subject, return_address);
    uint64_t start_ticks = ticks_now();
    struct wire_tally *tally = tally_for_stack(thread, kind, name, subject);
    // A walk that was interrupted must not cost the next ones their turn.
    uint64_t walk_ticks = MIN(ticks_now() - start_ticks, agent.options.ticks_per_ms / 20);
    places->paid_ticks = MAX(places->paid_ticks, start_ticks) + REST_PER_WALK * walk_ticks;
    *place = (struct known_place){identity, tally};
    return tally;
}

void tally_queue(struct wire_tally *tally)
{
    if (!EXCHANGE(tally->queued, 1))
        arena_push(&arena_header(&agent.session->arena)->tallies, tally->self, &tally->piece);
}

#include "agent/events/tally.h"

#include "agent/events/intern.h"
#include "agent/events/names.h"
#include "agent/sampling/signal_mask.h"
#include "agent/sampling/stack.h"
#include "agent/state.h"
#include "bare/hash.h"
#include "wire/named_frame.h"

// More than a loop has calls, at 4 KiB for each thread.
#define REMEMBERED_SITES 256
// After a stack walk, the next waits this many times as long, so walks take 0.3% of a thread's
// time. Call sites that are new may run ahead of that by the credit.
#define REST_PER_WALK 300
#define NEW_SITE_CREDIT_MS 400
// An interpreter's imports alone have a few hundred sites, and a call's own address tells nothing.
#define INTERPRETED_SITE_CREDIT_MS 20000
// Reading an interpreter's position takes 0.5 us, as long as a small write. So it takes at most 2%
// of a thread's time, after a burst of 4,000 calls.
#define POSITIONS_PER_MS 40
#define POSITION_CREDIT_MS 100
#define POSITION_UNREAD 1
// A folded stack keeps its innermost frames. About half of these are the agent's own.
#define FOLDED_FRAMES 8u

struct call_sites {
    uint64_t next_position_ticks;
    uint64_t next_walk_ticks;
    struct known_site {
        uint64_t identity;
        struct wire_tally *tally;
    } known[REMEMBERED_SITES];
};

THREAD_STATE(struct call_sites, call_sites_of);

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
    arena_ref ref = intern_carve(base, size);
    struct wire_tally *tally = arena_at(arena, ref, size);
    if (!tally)
        return 0;
    tally->self = ref;
    tally->key = wanted->key;
    memcpy(tally->values + TALLY_VALUES, wanted->addresses, addresses_bytes(wanted));
    return ref;
}

static struct wire_tally *tally_intern(struct tally_key key, const uint64_t *addresses,
                                       enum arena_table table, uint64_t weight)
{
    struct wanted_tally wanted = {
        .base = {.matches = tally_matches, .store = tally_store, .table = table, .weight = weight},
        .key = key,
        .addresses = addresses};
    wanted.base.hash = hash_word(hash_bytes(addresses, addresses_bytes(&wanted)) ^
                                 hash_word(key.subject ^ (uint64_t)key.name << 32) ^ key.kind);
    return arena_at(&agent.session->arena, intern(&wanted.base), sizeof(struct wire_tally));
}

// Gives up the lock's address first, then the outer frames, and then all frames.
static NOINLINE struct wire_tally *tally_of_parent(struct tally_key key, const uint64_t *addresses)
{
    intern_note_fold(TABLE_TALLIES);
    struct wire_tally *tally = NULL;
    if (key.kind == TALLY_LOCK) {
        key.subject = 0;
        tally = tally_intern(key, addresses, TABLE_PARENTS, 1);
    }
    if (tally)
        return tally;
    uint64_t rare = named_frame(CONSTANT_NAME(NAME_LABEL, RARE_PATHS), 0), kept[FOLDED_FRAMES + 1];
    if (key.frame_count > FOLDED_FRAMES) {
        memcpy(kept, addresses, FOLDED_FRAMES * sizeof *kept);
        kept[FOLDED_FRAMES] = rare;
        key.frame_count = FOLDED_FRAMES + 1;
        tally = tally_intern(key, kept, TABLE_PARENTS, 1);
    }
    key.frame_count = 1;
    return tally ? tally : tally_intern(key, &rare, TABLE_OWN, 0);
}

static struct wire_tally *or_nowhere(struct wire_tally *tally)
{
    static struct wire_tally nowhere = {.queued = 1, .values = {[FILE_VALUES - 1] = 0}};
    if (!tally)
        session_count(FAILURE_NO_MEMORY);
    return tally ? tally : &nowhere;
}

struct wire_tally *tally_find(struct tally_key key, const uint64_t *addresses)
{
    // These others are bounded by their names.
    if (!key.frame_count && key.kind != TALLY_LOCK)
        return or_nowhere(tally_intern(key, addresses, TABLE_OWN, 0));
    struct wire_tally *tally = tally_intern(key, addresses, TABLE_TALLIES, 1);
    return LIKELY(tally) ? tally : or_nowhere(tally_of_parent(key, addresses));
}

struct wire_tally *tally_for_file(arena_ref path, enum file_subject row)
{
    return or_nowhere(
        tally_intern((struct tally_key){.subject = row, .name = path, .kind = TALLY_FILE}, NULL,
                     row == ROW_OF_FILE ? TABLE_PATHS : TABLE_OWN, PRICE_UNPAYABLE));
}

struct wire_tally *tally_for(enum tally_kind kind, arena_ref name, uint64_t subject)
{
    return tally_find((struct tally_key){.subject = subject, .name = name, .kind = (uint16_t)kind},
                      NULL);
}

struct wire_tally *tally_for_site(enum tally_kind kind, arena_ref name, uint64_t subject,
                                  uint64_t return_address)
{
    uint64_t address = return_address - 1;
    return tally_find((struct tally_key){.subject = subject,
                                         .name = name,
                                         .kind = (uint16_t)kind,
                                         .frame_count = return_address != 0},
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
    struct stack_search search = {
        .event = {.thread = thread, .registers = &registers},
        .key = {.subject = subject, .name = name, .kind = (uint16_t)kind}};
    stack_switch(thread, find_by_stack, &search);
    signals_restore(mask);
    return search.found;
}

static uint64_t position_if_affordable(struct thread *thread, struct call_sites *sites,
                                       uint64_t now_ticks)
{
    uint64_t per_ms = agent.options.ticks_per_ms;
    if (now_ticks + POSITION_CREDIT_MS * per_ms < sites->next_position_ticks)
        return POSITION_UNREAD;
    uint64_t position = stack_position(thread);
    if (position)
        sites->next_position_ticks =
            MAX(sites->next_position_ticks, now_ticks) + per_ms / POSITIONS_PER_MS;
    return position;
}

// Between walks, the same call at the same depth is taken to have the same stack.
struct wire_tally *tally_for_likely_stack(struct thread *thread, enum tally_kind kind,
                                          arena_ref name, uint64_t subject, uint64_t return_address,
                                          uint64_t now_ticks)
{
    struct call_sites *sites = call_sites_of(thread);
    if (!sites)
        return tally_for_site(kind, name, subject, return_address);
    uint64_t position = position_if_affordable(thread, sites, now_ticks);
    uint64_t identity = hash_word(return_address ^ cpu_stack_pointer() << 20) ^
                        hash_word(subject + kind) ^ position;
    struct known_site *site = &sites->known[identity % REMEMBERED_SITES];
    bool is_known = site->identity == identity;
    uint64_t credit_ms = position ? INTERPRETED_SITE_CREDIT_MS : NEW_SITE_CREDIT_MS,
             credit_ticks = is_known ? 0 : credit_ms * agent.options.ticks_per_ms;
    if (LIKELY(now_ticks + credit_ticks < sites->next_walk_ticks))
        return is_known ? site->tally : tally_for_site(kind, name, subject, return_address);
    uint64_t start_ticks = ticks_now();
    struct wire_tally *tally = tally_for_stack(thread, kind, name, subject);
    // A walk of over 50 microseconds was preempted, and must not hold up the next ones.
    uint64_t walk_ticks = MIN(ticks_now() - start_ticks, agent.options.ticks_per_ms / 20);
    sites->next_walk_ticks = MAX(sites->next_walk_ticks, start_ticks) + REST_PER_WALK * walk_ticks;
    *site = (struct known_site){.identity = identity, .tally = tally};
    return tally;
}

void tally_queue(struct wire_tally *tally)
{
    if (!EXCHANGE(tally->queued, 1))
        arena_push(&arena_header(&agent.session->arena)->tallies, tally->self, &tally->node);
}

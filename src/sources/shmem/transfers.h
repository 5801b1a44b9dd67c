// The bytes and the peer of a call, and the tallies that count them.
#pragma once
#include "agent/events/tally.h"
#include "sources/shmem/pes.h"

#define KNOWN_PEERS 256

struct known_peers {
    struct wire_tally *tallies[KNOWN_PEERS];
};

static ALWAYS_INLINE void pe_tally_add(struct wire_tally *tally, unsigned index, uint64_t amount)
{
    if (UNLIKELY(pe_job.is_multithreaded))
        FETCH_ADD(tally->values[index], amount);
    else
        tally->values[index] += amount;
}

static ALWAYS_INLINE uint64_t bytes_of(const struct hook_call *call)
{
    uint64_t count = shmem_has(call, ROLE_COUNT)       ? (uint64_t)shmem_word(call, ROLE_COUNT)
                     : shmem_has(call, ROLE_INT_COUNT) ? (uint32_t)shmem_word(call, ROLE_INT_COUNT)
                                                       : 1;
    return count * shmem_function_of(call)->element_bytes;
}

// Negative if it has none, or none that is known.
static ALWAYS_INLINE int peer_of(const struct hook_call *call)
{
    if (!shmem_has(call, ROLE_PE) || (UNLIKELY(pe_job.has_team_contexts) &&
                                      shmem_has(call, ROLE_CONTEXT) && context_is_of_team(call->a)))
        return -1;
    int pe = (int)shmem_word(call, ROLE_PE);
    return pe < pe_job.pes ? pe : -1;
}

static ALWAYS_INLINE void count_traffic(struct known_peers *peers, int peer, uint64_t sent_bytes,
                                        uint64_t received_bytes)
{
    if (peer < 0)
        return;
    struct wire_tally **known = &peers->tallies[peer % KNOWN_PEERS], *tally = *known;
    if (UNLIKELY(!tally || tally->key.subject != (uint64_t)peer))
        tally = *known = tally_for(TALLY_TRAFFIC, 0, (uint64_t)peer);
    if (sent_bytes) {
        pe_tally_add(tally, TRAFFIC_PUTS, 1);
        pe_tally_add(tally, TRAFFIC_PUT_BYTES, sent_bytes);
    }
    if (received_bytes) {
        pe_tally_add(tally, TRAFFIC_GETS, 1);
        pe_tally_add(tally, TRAFFIC_GOT_BYTES, received_bytes);
    }
    tally_changed(tally);
}

static ALWAYS_INLINE void count_call(struct wire_tally *site, uint64_t sent_bytes,
                                     uint64_t received_bytes)
{
    pe_tally_add(site, CALLS_COUNT, 1);
    pe_tally_add(site, CALLS_SENT_BYTES, sent_bytes);
    pe_tally_add(site, CALLS_RECEIVED_BYTES, received_bytes);
}

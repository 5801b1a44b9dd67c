#include "sources/ucx/peers.h"

#include <netinet/in.h>

#include "agent/events/names.h"
#include "agent/events/tally.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "sources/ucx/abi.h"

// Each takes a tally for each function. Further peers are counted as one that is not known.
#define MOST_PEERS 16384
#define SOCKET_TEXT_BYTES sizeof "[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535"

struct peers {
    uint32_t spinlock;
    struct word_map by_endpoint, known;
};

PROCESS_FIELD(struct peers, peers_of_process);

uint32_t peers_version;

uint64_t peer_of_endpoint(uint64_t endpoint)
{
    struct peers *peers = peers_of_process();
    spinlock_acquire(&peers->spinlock);
    const uint64_t *place = word_map_find(&peers->by_endpoint, endpoint);
    uint64_t peer = place ? *place : 0;
    spinlock_release(&peers->spinlock);
    return peer;
}

void peer_set(uint64_t endpoint, uint64_t peer)
{
    struct peers *peers = peers_of_process();
    spinlock_acquire(&peers->spinlock);
    uint64_t *place = peer ? word_map_add(&peers->by_endpoint, endpoint, sizeof peer)
                           : word_map_find(&peers->by_endpoint, endpoint);
    if (place && peer)
        *place = peer;
    else if (place)
        word_map_remove(&peers->by_endpoint, place);
    FETCH_ADD(peers_version, 1);
    spinlock_release(&peers->spinlock);
}

// Gives it back, or 0 beyond the bound.
static uint64_t peer_admit(uint64_t peer)
{
    struct peers *peers = peers_of_process();
    spinlock_acquire(&peers->spinlock);
    bool fits = !peer || word_map_find(&peers->known, peer) ||
                (peers->known.count < MOST_PEERS && word_map_add(&peers->known, peer, 0));
    spinlock_release(&peers->spinlock);
    return fits ? peer : 0;
}

// UCX tells it from 1.12 on.
static uint64_t worker_id(const struct hook_call *call, const void *address)
{
    word_function *query = ucx_helper(call, UCX_ADDRESS_QUERY);
    struct {
        uint64_t mask, id;
    } attributes = {.mask = QUERY_FIRST_FIELD};
    if (!query || !address ||
        ucx_status(query((long)address, (long)&attributes, 0, 0, 0, 0)) != UCS_OK)
        return 0;
    return attributes.id >> 1; // a word_map cannot hold the greatest key
}

void peer_note_own_address(const struct hook_call *call, const void *address)
{
    uint64_t id = peer_admit(worker_id(call, address));
    if (id)
        tally_changed(tally_for(TALLY_UCX_PEER, 0, id));
}

static char *append_number(char *to, char before, unsigned number, unsigned base)
{
    *to = before;
    to += before != '\0';
    unsigned scale = 1;
    while (number / scale >= base)
        scale *= base;
    for (; scale; scale /= base)
        *to++ = "0123456789abcdef"[number / scale % base];
    return to;
}

// A client's port tells nothing, and is new each time.
static uint64_t socket_peer(const struct sockaddr *socket, bool has_port)
{
    char text[SOCKET_TEXT_BYTES], *at = text;
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)socket;
    if (socket && socket->sa_family == AF_INET) {
        for (int i = 0; i < 4; i++)
            at = append_number(at, i ? '.' : '\0', ((const uint8_t *)&v4->sin_addr)[i], 10);
    } else if (socket && socket->sa_family == AF_INET6) {
        const uint8_t *bytes = ((const struct sockaddr_in6 *)socket)->sin6_addr.s6_addr;
        for (int i = 0; i < 16; i += 2)
            at = append_number(at, i ? ':' : '[', (unsigned)bytes[i] << 8 | bytes[i + 1], 16);
        *at++ = ']';
    } else {
        return 0;
    }
    const uint8_t *port = (const uint8_t *)&v4->sin_port; // both families have it there
    if (has_port)
        at = append_number(at, ':', (unsigned)port[0] << 8 | port[1], 10);
    *at = '\0';
    uint64_t peer = peer_admit(hash_bytes(text, (size_t)(at - text)) >> 1);
    arena_ref name = peer ? name_intern(NAME_PLAIN, text) : 0;
    if (name)
        tally_changed(tally_for(TALLY_UCX_PEER, name, peer));
    return name ? peer : 0;
}

static uint64_t client_peer(const struct hook_call *call, const void *request)
{
    word_function *query = ucx_helper(call, UCX_CLIENT_QUERY);
    struct {
        uint64_t mask;
        struct sockaddr_storage socket;
    } attributes;
    attributes.mask = QUERY_FIRST_FIELD;
    if (!query || !request ||
        ucx_status(query((long)request, (long)&attributes, 0, 0, 0, 0)) != UCS_OK)
        return 0;
    return socket_peer((const struct sockaddr *)&attributes.socket, false);
}

uint64_t peer_to_connect(const struct hook_call *call)
{
    const struct ucx_endpoint_parameters *given = (const struct ucx_endpoint_parameters *)call->b;
    return given->mask & ENDPOINT_HAS_CLIENT    ? client_peer(call, given->client)
           : given->mask & ENDPOINT_HAS_SOCKET  ? socket_peer(given->socket, true)
           : given->mask & ENDPOINT_HAS_ADDRESS ? peer_admit(worker_id(call, given->address))
                                                : 0;
}

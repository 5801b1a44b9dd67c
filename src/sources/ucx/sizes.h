// How many bytes a call moves. A receive's size is known only once it is done, so its request is
// remembered until the program tests or frees it. The program's arguments are never changed.
#pragma once
#include "agent/events/tally.h"
#include "sources/ucx/functions.h"

#define SIZE_UNKNOWN UINT64_MAX

struct ucx_sizes {
    uint64_t sent, received; // either may be SIZE_UNKNOWN
};

// Before the call, since a callback may free its arguments. For a receive it is only a guess.
struct ucx_sizes sizes_before(const struct hook_call *call);
// After a receive that has not failed: its bytes, or SIZE_UNKNOWN.
uint64_t sizes_received(const struct hook_call *call, long result, uint64_t guess);

// When its size is known, it is added to the tally, and taken off UCX_UNSIZED.
void sizes_follow(uint64_t request, struct wire_tally *tally, bool is_stream);
// After ucp_tag_probe_nb has found a message.
void sizes_note_probe(const struct hook_call *call, uint64_t message);
// Makes a call that tests or frees a request.
long sizes_call_on_request(const struct hook_call *call);

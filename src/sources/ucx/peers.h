// Whom each endpoint leads to. A peer is a worker's id or a socket's address. Each process reports
// the ids of its own workers, and the report joins them.
#pragma once
#include "sources/ucx/functions.h"

// It changes whenever an endpoint comes or goes.
extern __attribute__((visibility("hidden"))) uint32_t peers_version;

// 0 if it is not known.
uint64_t peer_of_endpoint(uint64_t endpoint);
// Before ucp_ep_create, which uses up a client's request.
uint64_t peer_to_connect(const struct hook_call *call);
// With the peer 0, the endpoint is forgotten.
void peer_set(uint64_t endpoint, uint64_t peer);
void peer_note_own_address(const struct hook_call *call, const void *address);

// The communicators of NCCL and RCCL. Their calls return once they are queued, so only each
// member's count of them tells who is behind; see wire/sources/communication.h.
#pragma once
#include "sources/nccl/call.h"

struct membership {
    uint64_t id; // the same in all members; 0 if kymo has not seen it made
    uint32_t rank, size;
};

// For a handle that the program is about to use, and that must therefore be ready. `copy` is any
// hook in the same copy of the library. All zeros if the library refuses it.
struct membership communicator_meet(long handle, const struct hook_copy *copy);
// All zeros unless it has been met.
struct membership communicator_membership(long handle);
// Counts a call. Gives a collective's number or a message's identity; 0 if the id is not known.
uint64_t communicator_enter(const struct nccl_call *call);
// Takes that back, for a call that will not run.
void communicator_withdraw(const struct nccl_call *call);
void communicator_forget(long handle);

// How many hooked functions the thread is in. Some are made of others, which are then left alone.
// NULL if the thread is not followed.
unsigned *nccl_depth(void);

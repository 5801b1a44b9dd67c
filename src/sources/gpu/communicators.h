// The communicators of NCCL and RCCL. Their calls return once they are queued, so only each
// member's count of them tells who is behind; see wire/sources/communication.h.
#pragma once
#include "agent/patching/hook.h"
#include "agent/session.h"

#define IN_NCCL .modules = "libnccl.\0libnccl-\0librccl.\0librccl-\0", .wanted = &agent.options.gpu

// These ignore a communicator that kymo has not seen made. `root` is negative if there is none.
void communicator_enter(long handle, struct hook *hook, long count, int root);
void communicator_transfer(long handle, int peer, bool sends);
void communicator_forget(long handle);

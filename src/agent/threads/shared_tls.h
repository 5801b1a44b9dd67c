// A child of clone(CLONE_VM) without CLONE_SETTLS runs beside its creator on the same TLS, and so
// finds the creator's state. While one lives, the fast paths are closed, and the slow path asks the
// kernel who is calling. The creator is recorded, and the child is not.
#pragma once
#include "agent/threads/thread.h"

// Before a clone with these flags. False if its child will not run beside us on our TLS.
bool shared_tls_begin(uint64_t flags);
// After that clone, with its result. Without this call, the TLS counts as shared for good.
void shared_tls_note_child(long tid);

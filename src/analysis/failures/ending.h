// How a process ended, in words.
#pragma once
#include "base/units.h"
#include "capture/catalog.h"

// Such as "SIGSEGV".
struct short_text signal_name(uint64_t number);
// Such as "exit 0", "SIGTERM" or "out of memory". Empty if it is not known.
struct short_text ending_text(const struct track_item *process);
// Whether the process died of that fault, and did not go on after it.
bool fault_was_fatal(const struct catalog *catalog, const struct fault_item *fault);

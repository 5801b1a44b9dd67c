// Finds where an MPI call was made without walking the stack each time. One walk shows where the
// return addresses lie, and later calls only compare those words.
#pragma once
#include "agent/events/tally.h"

struct call_place {
    uint64_t return_address;
    const uint64_t *caller_sp;
};

#define CALL_PLACE_HERE \
    ((struct call_place){.return_address = CALLER, .caller_sp = __builtin_dwarf_cfa()})

// A TALLY_CALLS with the call's stack. The first frame outside MPI and its caller are certain, and
// after a long call four more. The rest are those of an earlier call with the same depth of stack.
struct wire_tally *site_find(struct thread *thread, arena_ref name, struct call_place place,
                             uint64_t call_ticks);

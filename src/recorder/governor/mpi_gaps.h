// Keeps MPI's slices under the overhead cap, by setting gaps in which the agents only tally calls.
// What lies between the gaps is chosen by the calendar, so it is the same on all nodes.
#pragma once
#include "recorder/core/sink.h"

// Sets the next gap if the last has ended, and the agents say that one is needed. Gives the time at
// which it must be called again, besides whenever events have come.
uint64_t mpi_gaps_update(uint64_t *gap_end_ns, struct sink *out, struct control_page *page);

// Reads the two chunks of an epoch. Damage is reported to the capture, and leaves them empty.
#pragma once
#include "capture/epochs/edges.h"
#include "capture/reader.h"

// An offset of 0 is that of the draft. The caller frees the result in any case.
MUST_USE bool epoch_read_totals(const struct capture *capture, uint64_t offset,
                                struct totals *totals);
MUST_USE bool epoch_read_edges(const struct capture *capture, uint64_t offset, uint64_t end_ns,
                               struct edges *edges);

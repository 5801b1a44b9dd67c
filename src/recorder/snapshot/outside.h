// Takes a snapshot of processes that have no agent. It writes nothing into them or to disk. Only a
// thread that is running is stopped, for as long as its stack takes to read.
#pragma once
#include "capture/snapshot/snapshot.h"
#include "settings/settings.h"

// The calling process must have one thread.
struct outside_reader *outside_reader_new(const struct settings *settings);
// `ranks` is 0 unless it is a rank. Nothing is added if its memory may not be read.
MUST_USE struct error *outside_reader_add(struct outside_reader *reader, int pid, uint64_t rank,
                                          uint64_t ranks);
// Frees the reader.
void outside_reader_finish(struct outside_reader *reader, struct snapshot *snapshot);

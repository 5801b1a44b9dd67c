// Reads the state of processes' threads into a snapshot, from /proc and from their memory. It stops
// and signals no thread, and needs no agent.
#pragma once
#include "capture/snapshot/snapshot.h"
#include "recorder/process/process.h"

struct remote_unwinder;

struct snapshot_reader *snapshot_reader_new(struct sink *out, struct remote_unwinder *unwinder);
void snapshot_reader_free(struct snapshot_reader *reader);

// Begin an empty snapshot, add each process, and finish it. Its stacks lie in the sink's catalog.
// Unless `is_thorough`, a thread that has not run is trusted to have kept its name too.
void snapshot_begin(struct snapshot_reader *reader, struct snapshot *snapshot, bool is_thorough);
void snapshot_add_process(struct snapshot_reader *reader, struct snapshot *snapshot,
                          struct process *process);
void snapshot_finish(struct snapshot_reader *reader, struct snapshot *snapshot);

// A running thread that the agent does not sample gets its stack one snapshot late. If this is
// true, another snapshot after SNAPSHOT_SAMPLE_NS will have newer stacks.
#define SNAPSHOT_SAMPLE_NS (50 * NS_PER_MS)
bool snapshot_reader_awaits_samples(const struct snapshot_reader *reader);

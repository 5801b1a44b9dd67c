// Takes snapshots of the node now and then, and when a reader asks; publishes them beside the
// capture; and chooses the one that the capture keeps.
#pragma once
#include "capture/snapshot/snapshot.h"
#include "recorder/process/process.h"

struct recording;
struct remote_unwinder;
struct wire_names;

struct snapshots *snapshots_open(struct sink *out, const struct recording *recording,
                                 struct processes *processes, struct remote_unwinder *unwinder,
                                 struct wire_names *names);
// Removes the published one too.
void snapshots_close(struct snapshots *snapshots);

// Does what is due, for a few milliseconds at most, and gives the time of the next step.
uint64_t snapshots_step(struct snapshots *snapshots);
// The newest that has been published, until the next step. NULL before the first.
const struct snapshot *snapshots_latest(const struct snapshots *snapshots);

// The job has been sent a signal that asks it to end, so later snapshots would show it dying.
void snapshots_note_cancel(struct snapshots *snapshots);
// Puts the last one into the catalog, once all processes have ended.
void snapshots_store_last(struct snapshots *snapshots);

// How snapshots of a running job reach readers on any node that sees the run's folder.
//
// A recorder replaces the file .CAPTURE.status beside its capture with each snapshot. To ask for a
// new one, a reader writes a number into .status-request, which the recorders read twice a second;
// a snapshot carries the last number that its recorder saw. Both files are opened anew each time,
// since only that makes a network file system check its cache.
#pragma once
#include "capture/reader.h"
#include "capture/snapshot/snapshot.h"

MUST_USE struct error *status_file_write(const char *capture_path, const struct snapshot *snapshot);
// 0 if there has been none.
uint64_t status_file_read_request(const char *capture_path);
void status_file_remove(const char *capture_path);

// The snapshot of each capture of a run that is open, in their order. The run must outlast them.
// No recorder is asked.
void snapshots_of_run(snapshot_vec *snapshots, const struct run *run);

// The same for a folder, a capture or a bundle, of which it reads as little as it can. With some
// `patience_ns` it asks the recorders for new snapshots, and waits so long for those that are slow.
struct run_status {
    snapshot_vec nodes;
    VEC(capture_vec) opened;
};

MUST_USE struct error *run_status_open(struct run_status *status, const char *path,
                                       uint64_t patience_ns);
void run_status_close(struct run_status *status);

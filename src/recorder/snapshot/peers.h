// Whom a thread waits for among the node's processes: a child, the other end of a pipe, or the
// holder of a lock on a file.
#pragma once
#include "recorder/snapshot/look.h"

typedef VEC(struct process_look *) process_look_vec;

// `looks` are those of the snapshot's processes, and the snapshot is sorted.
void peers_find(struct snapshot *snapshot, const process_look_vec *looks);

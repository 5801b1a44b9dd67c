// What the `sources` of a snapshot say. A process's entries lie together, and each need or
// collective follows the call or group that it belongs to.
#pragma once
#include "bare/communication.h"
#include "capture/snapshot/snapshot.h"

// Captures hold these numbers, so the list only grows at its end.
enum source_kind {
    // A thread that has made calls of MPI or the like. since_ns: when the last one completed, or 0.
    SOURCE_CALLER = 1,
    // flags: an enum need_kind. group, peer, tag and number: as in wire/sources/communication.h.
    SOURCE_NEED,
    // number: the identity of the latest message that the process has sent, or received, in a
    // channel.
    SOURCE_MESSAGE,
    // group: its id. text: its name. flags: GROUP_*. peer: the process's rank in it. tag: its size.
    // number: the collectives entered. With GROUP_QUEUES, tid entered the last at since_ns.
    // Of a channel, tag is the id of its group, and peer the other end's rank in that.
    SOURCE_GROUP,
    // One of the last that the process has entered: its number, name, root as peer, and count as
    // tag.
    SOURCE_COLLECTIVE,
    // A rank that has ended. peer: its rank. tag: the job's size. flags and number: its ending and
    // status.
    SOURCE_GONE,
    // number: the nanoseconds of the node's longest wait that has ended, of those that can be a
    // hang.
    SOURCE_LONGEST_WAIT,
};

static inline bool wait_is_for_ranks(enum wait_kind kind)
{
    return kind == WAIT_MPI || kind == WAIT_COLLECTIVE;
}

// A healthy program does not stay in these. In others, such as a join or a read of an empty pipe,
// it may well spend its whole run.
static inline bool wait_should_be_short(enum wait_kind kind)
{
    return wait_is_for_ranks(kind) || kind == WAIT_MUTEX || kind == WAIT_RWLOCK ||
           kind == WAIT_SPINLOCK || kind == WAIT_GIL || kind == WAIT_BARRIER ||
           kind == WAIT_OMP_BARRIER || kind == WAIT_OMP_LOCK || kind == WAIT_OMP_TASK ||
           kind == WAIT_PIPE_WRITE || kind == WAIT_FILE_LOCK;
}

// A wait is a hang only if it is this many times as long as any that has ended.
#define TIMES_THE_LONGEST_WAIT 3

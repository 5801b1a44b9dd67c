// Finds who last wrote to an object that a call of OpenSHMEM waited for. Nothing numbers those
// writes, so only their times tell, and they come in no order between the processes.
#pragma once
#include "analysis/waits/mpi_actions.h"
#include "base/map.h"

struct remote_write {
    uint64_t object;
    struct rank_time time;
};

typedef VEC(struct remote_write) remote_write_vec;

// A zeroed one is empty.
struct remote_writes {
    remote_write_vec fresh; // since they were last settled
    bool is_sorted;
    // The last write to each object. When the first is full, it replaces the second.
    struct {
        struct map places; // each plus one
        remote_write_vec last;
    } settled[2];
};

void remote_writes_add(struct remote_writes *writes, uint64_t object, struct rank_time time);
// The last one up to that moment, which may not be before a settled one. NULL if none is known.
const struct rank_time *remote_writes_find(struct remote_writes *writes, uint64_t object,
                                           uint64_t ns);
// Once no earlier moment will be asked for.
void remote_writes_settle(struct remote_writes *writes);
void remote_writes_free(struct remote_writes *writes);

// The calls of torch.distributed, as slices in the form of MPI's non-blocking ones: a back end's
// method launches an operation and returns a Work, and a later wait completes it. See
// bare/vocabulary.h.
#pragma once
#include "sources/torch/groups.h"
#include "sources/torch/libtorch.h"

enum transfer_kind { TRANSFER_COLLECTIVE, TRANSFER_SEND, TRANSFER_RECEIVE, TRANSFER_RECEIVE_ANY };

// What a wait needs to know of the launch.
struct transfer {
    struct ticket ticket;
    enum transfer_kind kind;
    int tag;
    long back_end;
    arena_ref name, wait_name;
    uint64_t sent_bytes, received_bytes, posted_ticks;
    bool is_complete;
};

// `work` may be 0.
void transfer_launched(long work, const struct transfer *transfer);
void transfer_add_arguments(const struct transfer *transfer, struct arguments *arguments);
// At the end of a slice. Short calls have no site if they come too fast.
void transfer_add_site(struct span span, struct arguments *arguments);
// Ends the slice of a launch or a wait that has thrown.
void transfer_end_with_error(struct thread *thread, const struct cleanup *cleanup);

// One call of NCCL or RCCL, which have the same functions. It only queues work.
#pragma once
#include "agent/patching/hook.h"
#include "agent/session.h"

// Beside the libraries themselves, those that are often linked with a static copy.
#define IN_NCCL                                                                                 \
    .modules = "libnccl.\0libnccl-\0librccl.\0librccl-\0libtorch_cuda.\0libtorch_hip.\0mpi_lib" \
               "\0libxgboost\0libmxnet\0" MAIN_PROGRAM,                                         \
    .may_be_hidden = true, .wanted = &agent.options.gpu

// The shapes differ in how nccl-tests counts their bytes, and in who waits for whom.
enum call_shape {
    SHAPE_ALL_REDUCE,
    SHAPE_PARTS_OF_ALL, // the count is of one member's part: all-gather, reduce-scatter, all-to-all
    SHAPE_ROOTED,       // broadcast and reduce
    SHAPE_PARTS_OF_ROOT, // gather and scatter
    SHAPE_SEND,
    SHAPE_RECEIVE,
};

struct nccl_call {
    struct hook *hook;
    long handle;
    uint64_t stream, count;
    int32_t peer; // or the root; negative if there is neither
    uint8_t shape, element_bytes;
};

static inline bool call_is_message(const struct nccl_call *call)
{
    return call->shape >= SHAPE_SEND;
}

// A zeroed one is empty.
struct call_list {
    struct nccl_call *items;
    size_t count, capacity;
};

// False without memory, which is counted.
bool call_list_add(struct call_list *list, const struct nccl_call *call);
void call_list_free(struct call_list *list);

// Stands in for NCCL on the stand-in of CUDA or, with HIP defined, for RCCL on that of HIP. It
// follows enqueue.cc and group.cc of NCCL 2.30, and moves no data. The ranks are forked after the
// id is made.
//
// With PRETENDED_TRANSFER_NS, a kernel ends that long after the last member's has begun. Its launch
// then waits for theirs, unlike a real one.
// NOLINTBEGIN(misc-unused-parameters)
#include "nccl.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KERNEL "_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE"
#define TASKS_IN_KERNEL 8
#define MAX_RANKS 4
#define BOARDS 16

// What each member has said in each exchange, plus one.
struct board {
    volatile uint64_t words[256][MAX_RANKS];
};

struct ncclComm {
    int size, rank, device, tasks, exchanges;
    volatile int state;
    bool is_blocking, has_joined;
    struct board *board;
    void *stream;
    ncclComm_t next;
    // Of a split that is still to be done.
    ncclComm_t *child;
    int color;
};

static __thread int depth, group_error;
static __thread ncclComm_t group;

static const volatile uint64_t *exchange(ncclComm_t comm, uint64_t word)
{
    volatile uint64_t *words = comm->board->words[comm->exchanges++];
    words[comm->rank] = word + 1;
    for (int rank = 0; rank < comm->size; rank++)
        while (!words[rank])
            usleep(200);
    return words;
}

int pretended_has_arrived(ncclComm_t comm, int rank)
{
    return comm->board->words[comm->exchanges][rank] != 0;
}

static ncclComm_t make(int size, int rank, struct board *board, bool is_blocking)
{
    ncclComm_t comm = calloc(1, sizeof *comm);
    *comm = (struct ncclComm){size, rank, .is_blocking = is_blocking, .board = board};
    return comm;
}

static void split(ncclComm_t parent)
{
    const volatile uint64_t *colors = exchange(parent, (unsigned)parent->color);
    ncclComm_t child = make(0, 0, parent->board + 1 + parent->color, parent->is_blocking);
    for (int rank = 0; rank < parent->size; rank++) {
        child->rank = rank == parent->rank ? child->size : child->rank;
        child->size += colors[rank] == colors[parent->rank];
    }
    *parent->child = child;
    parent->child = NULL;
}

#ifdef HIP
int hipExtLaunchKernel(const void *, struct dimensions, struct dimensions, void **, size_t, void *,
                       void *, void *, int);

static void launch(ncclComm_t comm)
{
    struct dimensions one = {1, 1, 1};
    hipExtLaunchKernel(KERNEL, one, one, NULL, 0, comm->stream, NULL, NULL, 0);
}
#else
struct launch_config {
    unsigned shape[6], shared_bytes;
    void *stream, *attributes;
    unsigned attribute_count;
};

int cuLaunchKernelEx(const struct launch_config *, const void *, void **, void **);

static uint64_t end_of_kernel(void *argument, uint64_t start_ns)
{
    ncclComm_t comm = argument;
    const volatile uint64_t *starts = exchange(comm, start_ns - 1);
    for (int rank = 0; rank < comm->size; rank++)
        start_ns = starts[rank] > start_ns ? starts[rank] : start_ns;
    const char *transfer = getenv("PRETENDED_TRANSFER_NS");
    return start_ns + (transfer ? strtoull(transfer, NULL, 10) : 0);
}

static void launch(ncclComm_t comm)
{
    void *extra[] = {end_of_kernel, comm};
    cuLaunchKernelEx(&(struct launch_config){{1, 1, 1, 1, 1, 1}, .stream = comm->stream}, KERNEL,
                     NULL, getenv("PRETENDED_TRANSFER_NS") ? extra : NULL);
}
#endif

// Each round launches one kernel for each communicator that has tasks left.
static void *launch_group(void *first)
{
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (ncclComm_t comm = first; comm; comm = comm->next) {
            if (comm->child)
                split(comm);
            if (comm->tasks <= 0)
                continue;
            GPU(SetDevice)(comm->device);
            launch(comm);
            has_more |= (comm->tasks -= TASKS_IN_KERNEL) > 0;
        }
    }
    for (ncclComm_t comm = first, next; comm; comm = next) {
        next = comm->next;
        comm->tasks = comm->has_joined = 0;
        comm->state = ncclSuccess;
    }
    return NULL;
}

static int end_group(void)
{
    if (!depth || --depth)
        return depth ? ncclSuccess : ncclInvalidUsage;
    ncclComm_t first = group;
    int error = group_error;
    group = NULL;
    group_error = ncclSuccess;
    for (ncclComm_t comm = first; comm; comm = comm->next) {
        comm->tasks = error ? 0 : comm->tasks;
        comm->state = ncclInProgress;
    }
    if (error || !first || first->is_blocking) {
        launch_group(first);
        return error;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, launch_group, first);
    pthread_detach(thread);
    return ncclInProgress;
}

static void join_group(ncclComm_t comm)
{
    if (comm->has_joined)
        return;
    comm->has_joined = true;
    comm->next = group;
    group = comm;
}

static int enqueue(ncclComm_t comm, size_t count, int datatype, int peer, bool is_message,
                   void *stream)
{
    depth++;
    bool is_valid = comm && !comm->state && datatype < 12 && peer < comm->size;
    if (!is_valid) {
        group_error = ncclInvalidArgument;
    } else if (comm->size == 1 && count && !is_message) {
        GPU(MemcpyAsync)(NULL, NULL, count * sizeof(float), 3, stream);
    } else if (count || is_message) {
        join_group(comm);
        comm->tasks++;
        comm->stream = stream;
    }
    int result = end_group();
    return is_valid ? result : ncclInvalidArgument;
}

int ncclGetUniqueId(ncclUniqueId *id)
{
    void *boards = mmap(NULL, BOARDS * sizeof(struct board), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *id = (ncclUniqueId){0};
    // At its end, so that it shows whether a hook passes on all of the id.
    memcpy(id->internal + sizeof *id - sizeof boards, &boards, sizeof boards);
    return ncclSuccess;
}

static int initialize(ncclComm_t *comm, int size, const ncclUniqueId *id, int rank, bool blocks)
{
    void *board;
    memcpy(&board, id->internal + sizeof *id - sizeof board, sizeof board);
    *comm = make(size, rank, board, blocks);
    return blocks ? ncclSuccess : ncclInProgress;
}

int ncclCommInitAll(ncclComm_t *comms, int ndev, const int *devlist)
{
    for (int rank = 0; rank < ndev; rank++) {
        comms[rank] = make(ndev, rank, NULL, true);
        comms[rank]->device = rank;
    }
    return ncclSuccess;
}

int ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config)
{
    depth++;
    *newcomm = NULL;
    comm->child = newcomm;
    comm->color = color;
    join_group(comm);
    return end_group();
}

static void await_launches(ncclComm_t comm)
{
    while (comm->state == ncclInProgress)
        usleep(200);
}

static int answer(ncclComm_t comm, int *place, int value)
{
    *place = value;
    return comm->state ? ncclInvalidArgument : ncclSuccess;
}

// clang-format off
int ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank) { return initialize(comm, nranks, &id, rank, true); }
int ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank, ncclConfig_t *config) { return initialize(comm, nranks, &id, rank, config->blocking); }
int ncclCommCount(ncclComm_t comm, int *count) { return answer(comm, count, comm->size); }
int ncclCommUserRank(ncclComm_t comm, int *rank) { return answer(comm, rank, comm->rank); }
int ncclCommGetAsyncError(ncclComm_t comm, int *error) { *error = comm->state; return ncclSuccess; }
int ncclCommDestroy(ncclComm_t comm) { await_launches(comm); free(comm); return ncclSuccess; }
int ncclGroupStart(void) { depth++; return ncclSuccess; }
int ncclGroupEnd(void) { return end_group(); }

#define COLLECTIVE(root) { return enqueue(comm, count, datatype, root, false, stream); }
int ncclAllReduce(BUFFERS, int op, PLACE) COLLECTIVE(0)
int ncclReduceScatter(BUFFERS, int op, PLACE) COLLECTIVE(0)
int ncclAllGather(BUFFERS, PLACE) COLLECTIVE(0)
int ncclReduce(BUFFERS, int op, int root, PLACE) COLLECTIVE(root)
int ncclBroadcast(BUFFERS, int root, PLACE) COLLECTIVE(root)
int ncclGather(BUFFERS, int root, PLACE) COLLECTIVE(root)
int ncclScatter(BUFFERS, int root, PLACE) COLLECTIVE(root)
int ncclBcast(void *buff, size_t count, int datatype, int root, PLACE) { return ncclBroadcast(buff, buff, count, datatype, root, comm, stream); }
int ncclSend(const void *sendbuff, size_t count, int datatype, int peer, PLACE) { return enqueue(comm, count, datatype, peer, true, stream); }
int ncclRecv(void *recvbuff, size_t count, int datatype, int peer, PLACE) { return enqueue(comm, count, datatype, peer, true, stream); }
// clang-format on

// As RCCL makes it.
int ncclAlltoAll(BUFFERS, PLACE)
{
    ncclGroupStart();
    for (int peer = 0; peer < comm->size; peer++) {
        ncclSend(sendbuff, count, datatype, peer, comm, stream);
        ncclRecv(recvbuff, count, datatype, peer, comm, stream);
    }
    return ncclGroupEnd();
}

// The device's code, by which a static copy is suspected.
__attribute__((used, section(".nv_fatbin"))) static const char device_code[] = "none";
// NOLINTEND(misc-unused-parameters)

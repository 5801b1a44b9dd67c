// NCCL's interface as its nccl.h declares it, so that programs also link with the real library; and
// the calls of CUDA or, with HIP defined, of HIP that the stand-in and its programs make.
#pragma once
#include <stddef.h>

enum { ncclSuccess, ncclInvalidArgument = 4, ncclInvalidUsage, ncclInProgress = 7 };
enum { ncclFloat = 7, ncclDouble };

typedef struct {
    char internal[128];
} ncclUniqueId;

typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} ncclConfig_t;

typedef struct ncclComm *ncclComm_t;

// clang-format off
#define BUFFERS const void *sendbuff, void *recvbuff, size_t count, int datatype
#define PLACE ncclComm_t comm, void *stream
int ncclGetUniqueId(ncclUniqueId *id);
int ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank);
int ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank, ncclConfig_t *config);
int ncclCommInitAll(ncclComm_t *comms, int ndev, const int *devlist);
int ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config);
int ncclCommGetAsyncError(ncclComm_t comm, int *error);
int ncclCommDestroy(ncclComm_t comm);
int ncclGroupStart(void), ncclGroupEnd(void);
int ncclAllReduce(BUFFERS, int op, PLACE), ncclReduceScatter(BUFFERS, int op, PLACE);
int ncclAllGather(BUFFERS, PLACE), ncclAlltoAll(BUFFERS, PLACE);
int ncclReduce(BUFFERS, int op, int root, PLACE), ncclBroadcast(BUFFERS, int root, PLACE);
int ncclGather(BUFFERS, int root, PLACE), ncclScatter(BUFFERS, int root, PLACE);
int ncclBcast(void *buff, size_t count, int datatype, int root, PLACE);
int ncclSend(const void *sendbuff, size_t count, int datatype, int peer, PLACE);
int ncclRecv(void *recvbuff, size_t count, int datatype, int peer, PLACE);
// Not NCCL's: whether that member has launched the kernel that this one will launch next.
int pretended_has_arrived(ncclComm_t comm, int rank);

#ifdef HIP
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif
struct dimensions {
    unsigned x, y, z;
};
int GPU(SetDevice)(int device), GPU(DeviceSynchronize)(void), GPU(StreamCreate)(void **stream);
int GPU(LaunchKernel)(const void *kernel, struct dimensions grid, struct dimensions block, void **arguments, size_t shared, void *stream);
int GPU(MemcpyAsync)(void *to, const void *from, size_t bytes, int kind, void *stream);
int GPU(StreamBeginCapture)(void *stream, int mode), GPU(StreamEndCapture)(void *stream, void **graph);
int GPU(GraphInstantiate)(void **executable, void *graph, void *, void *, size_t);
int GPU(GraphDestroy)(void *graph), GPU(GraphLaunch)(void *executable, void *stream);
// clang-format on

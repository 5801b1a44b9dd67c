// The kinds of waits. Captures hold these numbers, so the list only grows at its end.
#pragma once
#include "bare/compiler.h"

// X(constant, name, whether another track of the job ends it). The others are work of a kind.
#define WAIT_KINDS(X)                       \
    X(UNKNOWN, "unknown", false)            \
    X(SLEEP, "sleep", false)                \
    X(TIMEOUT, "timeout", false)            \
    X(STORAGE, "storage", false)            \
    X(OUTSIDE, "outside", false)            \
    X(MUTEX, "mutex", true)                 \
    X(RWLOCK, "rwlock", true)               \
    X(SPINLOCK, "spinlock", true)           \
    X(CONDITION, "condition", true)         \
    X(SEMAPHORE, "semaphore", true)         \
    X(BARRIER, "barrier", true)             \
    X(FUTEX, "futex", true)                 \
    X(FILE_LOCK, "file lock", true)         \
    X(PIPE_READ, "pipe read", true)         \
    X(PIPE_WRITE, "pipe write", true)       \
    X(SOCKET_READ, "socket read", true)     \
    X(SOCKET_WRITE, "socket write", true)   \
    X(EVENTFD_READ, "eventfd read", true)   \
    X(EVENTFD_WRITE, "eventfd write", true) \
    X(JOIN, "join", true)                   \
    X(CHILD, "child", true)                 \
    X(START, "start", true)                 \
    X(GIL, "gil", true)                     \
    X(OMP_BARRIER, "omp barrier", true)     \
    X(OMP_LOCK, "omp lock", true)           \
    X(OMP_TASK, "omp task", true)           \
    X(OMP_IDLE, "omp idle", true)           \
    X(MPI, "mpi", true)                     \
    X(COLLECTIVE, "collective", true)       \
    X(DEVICE, "device", true)

#define WAIT_KIND_CONSTANT(constant, ...) WAIT_##constant,
enum wait_kind { WAIT_KINDS(WAIT_KIND_CONSTANT) WAIT_KIND_COUNT };

enum {
    WAIT_SPINS = 1,      // on the CPU: the samples inside it are no work
    WAIT_UNFINISHED = 2, // the run, the window or the thread ended first
    WAIT_POLLED = 4,     // the recorder saw it from outside; a long one comes in pieces
    WAIT_PART = 8,       // only carries sleep, of a wait that is reported whole later
    WAIT_SUM = 16,       // many short ones, of one kind, stack and waker
};

static inline const char *wait_kind_name(enum wait_kind kind)
{
#define WAIT_KIND_NAME(constant, name, is_for_track) name,
    static const char *const names[] = {WAIT_KINDS(WAIT_KIND_NAME)};
    return names[kind];
}

static inline bool wait_is_for_track(enum wait_kind kind)
{
#define WAIT_KIND_BIT(constant, name, is_for_track) | (uint64_t)(is_for_track) << WAIT_##constant
    return (0 WAIT_KINDS(WAIT_KIND_BIT)) >> kind & 1;
}

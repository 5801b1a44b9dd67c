// The tables that a run can be shown as.
#pragma once
#include "analysis/summaries/window.h"

// X(name, description)
#define VIEWS(X)                                                                      \
    X(findings, "what is slow, why, and what it costs")                               \
    X(path, "what the length of the run depends on, and what removing it would gain") \
    X(steps, "each step of the main loop, and what differed in the slow ones")        \
    X(functions, "time and calls by function, region and loop")                       \
    X(tree, "the same by call path")                                                  \
    X(lines, "samples by source line")                                                \
    X(waits, "blocked time by the call that waited and its caller")                   \
    X(files, "I/O by file")                                                           \
    X(folders, "the same by folder")                                                  \
    X(mounts, "the same by mount point")                                              \
    X(io, "I/O by the stack that did it")                                             \
    X(locks, "waiting for locks and holding them, by lock and place")                 \
    X(mpi, "MPI calls by rank, with the time lost to late ranks")                     \
    X(ranks, "the same for each rank as a whole")                                     \
    X(traffic, "bytes between each pair of ranks")                                    \
    X(matrix, "the same as a matrix")                                                 \
    X(imbalance, "each function's least, mean and greatest time across the ranks")    \
    X(ucx, "UCX calls: their time, bytes and waiting")                                \
    X(peers, "bytes that each process moved through UCX, by peer")                    \
    X(openmp, "work and waiting in each parallel region")                             \
    X(gil, "who waited for Python's GIL, and what its holder ran")                    \
    X(gc, "Python's garbage collections by the line that set them off")               \
    X(asyncio, "each task's steps, and what held the event loop")                     \
    X(startup, "time in imports, compilers, the loader and MPI_Init")                 \
    X(efficiency, "the POP metrics: how much of the threads' time was useful work")   \
    X(layers, "time by layer of a PyTorch model, forward and backward")               \
    X(metrics, "counters, metrics and bytes by function and region")                  \
    X(heap, "allocations by stack")                                                   \
    X(gpu, "kernels and copies by name, and each device's idle time")                 \
    X(nccl, "NCCL and RCCL by communicator: bandwidth, late ranks and overlap")       \
    X(collectives, "each of their collectives, with its number and its late rank")    \
    X(launches, "the time of kernels and copies by the stack that launched them")     \
    X(gpu_memory, "the memory of GPU runtimes by the stack that allocated it")        \
    X(migrations, "faults and migrations of unified memory, by allocation")           \
    X(causal, "what speeding up each function or line would gain")                    \
    X(threads, "each thread's life, CPU time and blocked time")                       \
    X(processes, "each process's command, CPU time and memory")                       \
    X(counters, "process, system and user counters")                                  \
    X(coverage, "how often functions and lines ran")                                  \
    X(health, "what was recorded, lost and skipped, and what it cost")

// Where a view has a row for all together.
#define WHOLE_ROW_NAME "(all)"

#define VIEW_DECLARATION(name, description) \
    void view_##name(const struct profile *profile, struct table *table);
VIEWS(VIEW_DECLARATION)

struct view {
    const char *name, *description;
    void (*make)(const struct profile *profile, struct table *table);
};

// The list ends with an empty entry.
extern const struct view views[];

MUST_USE struct error *view_find(const char *name, const struct view **view);
// Whether it compares the times of different nodes, and so needs clocks_align.
bool view_needs_aligned_clocks(const struct view *view);
// What it needs from the events beside the totals, for profile_load_with. May be NULL.
profile_consumer *view_consumer(const struct view *view);
// All of its rows in their order, with their caveats.
void view_fill(const struct view *view, const struct profile *profile, struct table *table);
// Also applies the settings that choose and order rows.
MUST_USE struct error *view_make(const struct view *view, const struct profile *profile,
                                 struct table *table);

// Sentences about what the profile lacks, and why.
text_vec profile_notes(const struct profile *profile);

// What the kernel counted beyond what the hooks saw.
struct unseen_bytes {
    bool is_known;
    uint64_t read, written;
};
struct unseen_bytes profile_unseen_bytes(const struct profile *profile);

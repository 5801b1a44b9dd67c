// Says what is slow, why, and what it costs. Each rule looks at the evidence, and stays silent
// unless a notable share of the wall time is at stake.
#pragma once
#include "analysis/profile.h"

#define IMBALANCE_ADVICE \
    "Divide the work more evenly, or hand it out in small pieces as threads become free."
#define SERIAL_ADVICE "Make that part parallel too: no number of threads will shorten it."

// Time that threads spent in something.
struct spent {
    uint64_t total_ns, most_ns; // of all threads, and of the one with most
};

// A stack of one thread, with what the rules want to know of it.
struct sampled {
    const struct profile_part *part;
    uint32_t track;
    uint32_t culprit;               // see culprits.h
    uint32_t busiest;               // the innermost function that is more than a runtime's
    uint32_t root;                  // the outermost of the user's own
    uint32_t loop;                  // the innermost traced one, or 0
    const struct frame_item *frame; // of `busiest`; NULL for Python
    uint64_t samples, cpu_ns, blocked_ns;
    bool in_mpi, in_openmp;
    bool in_region;     // in code that OpenMP called; a program without regions can be in_openmp
    bool awaits_work;   // if blocked: on a queue, a pipe or a socket
    bool awaits_others; // on those, or on a lock, a barrier or a child
    bool at_barrier;    // one that is neither MPI's nor OpenMP's
};

struct finding {
    const char *kind;
    char *subject, *message;
    const char *advice;
    uint64_t cost_ns;
    uint32_t function; // whose place it has; its time counts as explained
    const char *file;  // a more exact place
    uint64_t line;
};

struct evidence {
    const struct profile *profile;
    uint64_t wall_ns, cpu_ns, notable_ns;
    VEC(struct sampled) stacks; // by part and track
    VEC(struct finding) findings;
};

// In this order. The last leaves out what the others have explained.
// clang-format off
#define RULES(X)        \
    X(late_rank)        \
    X(contended_lock)   \
    X(files)            \
    X(starved_consumer) \
    X(barrier)          \
    X(imbalance)        \
    X(serial_section)   \
    X(gpu)              \
    X(oversubscription) \
    X(growing_memory)   \
    X(outliers)         \
    X(hot_code)
// clang-format on

#define RULE_DECLARATION(name) void rule_##name(struct evidence *evidence);
RULES(RULE_DECLARATION)

// Takes over its texts. Of two about the same thing, the first stands.
void evidence_report(struct evidence *evidence, struct finding finding);
// How much of the wall time that is.
uint64_t evidence_wall_share(const struct evidence *evidence, struct spent spent);
double evidence_percent(const struct evidence *evidence, uint64_t ns);

static inline const struct known_function *evidence_function(const struct evidence *evidence,
                                                             uint32_t function)
{
    return &evidence->profile->functions.items[function];
}

static inline const char *evidence_name(const struct evidence *evidence, uint32_t function)
{
    return function ? evidence_function(evidence, function)->name : "an unknown place";
}

// Sums the time that `measure` gives each stack by the function that it sets.
struct leader {
    uint32_t function;
    struct spent spent;
    uint64_t all_ns; // of all functions
};
typedef uint64_t stack_measure(const struct sampled *stack, uint32_t *function,
                               const void *context);
struct leader evidence_leader(const struct evidence *evidence, stack_measure *measure,
                              const void *context);

// A thread that took part in the run.
struct worker_thread {
    const struct profile_part *part;
    uint32_t id;
    const struct track_item *track;
    uint64_t life_ns, cpu_ns, blocked_ns, awaited_work_ns, barrier_ns;
    uint32_t root;
    bool in_openmp; // it worked in a region
};
typedef VEC(struct worker_thread) worker_thread_vec;

// The caller frees them.
worker_thread_vec evidence_threads(const struct evidence *evidence);
// Its context is a worker_thread.
stack_measure work_of_thread;

static inline bool stack_is_of(const struct sampled *stack, const struct worker_thread *thread)
{
    return stack->part == thread->part && stack->track == thread->id;
}

static inline bool is_main_thread(const struct worker_thread *thread)
{
    return thread->track->tid == thread->track->pid;
}

static inline bool threads_share_process(const struct worker_thread *a,
                                         const struct worker_thread *b)
{
    return a->part == b->part && a->track->parent == b->track->parent;
}

// How the core tells sources of what happens, without knowing them. A source subscribes to an event
// with ON, which puts an entry into a linker section. The order of the callbacks is not defined.
//
// Callbacks run on the program's threads, often inside a signal handler or a child of vfork.
#pragma once
#include "bare/compiler.h"

struct hook;
struct mixed_stack;
struct module;
struct record_usage;
struct stack_event;
struct thread;
struct unwind_target;

struct futex_call {
    const struct hook *hook; // of `syscall`
    const long *words;       // six, without the call's number
    uint64_t caller;
    bool is_made;
    long result;
};

// X(event, the parameters of its callbacks)
#define NOTIFICATIONS(X)                                                                          \
    /* The process has joined a recorder: at start-up, after a fork, or on attaching. */          \
    X(session_start, (void))                                                                      \
    /* The process is about to exit. */                                                           \
    X(process_exit, (void))                                                                       \
    /* The module's code has not run yet, unless kymo has attached. */                            \
    X(module_load, (const struct module *module))                                                 \
    X(modules_unloaded, (void))                                                                   \
    /* On the creator, around pthread_create. The child may be gone by the second. */             \
    X(before_thread_create, (struct thread * creator, struct thread * child, struct hook * hook)) \
    X(after_thread_create, (struct thread * creator))                                             \
    /* On the thread, with signals blocked, as its recording begins in this session. */           \
    X(thread_start, (struct thread * thread))                                                     \
    /* On a new thread, before its start function. `child` is as its creator left it. */          \
    X(thread_main, (struct thread * child))                                                       \
    /* On the thread, as it ends or is attached to. Callbacks add their figures to the record. */ \
    X(thread_usage, (struct record_usage * usage))                                                \
    /* The thread is dead, or its recorder is. On any thread, and maybe more than once. */        \
    X(thread_release, (struct thread * thread))                                                   \
    /* Before a fork, an exec, a futex call, or a thread's creation or end. */                    \
    X(before_wake, (void))                                                                        \
    /* Just after that, for these two. An exec may come from a child of vfork. */                 \
    X(before_fork, (void))                                                                        \
    X(before_exec, (void))                                                                        \
    /* Through libc's `syscall`. A callback may make the call itself. */                          \
    X(futex_call, (struct futex_call * call))                                                     \
    /* A child of posix_spawn or clone is about to run on this thread's memory and TLS. */        \
    X(before_vfork, (void))                                                                       \
    /* Any descriptor may have been closed, or may now share its position with a child. */        \
    X(descriptors_changed, (void))                                                                \
    /* On the private stack. If it has a callback, that records the sample, not the sampler. */   \
    X(take_sample, (const struct stack_event *event))                                             \
    /* On the private stack. No sample is recorded while recording is off. */                     \
    X(after_sample, (struct thread * thread, bool recorded))                                      \
    /* On the private stack, among the modules' readers. A callback inserts its frames. */        \
    X(stack_walked,                                                                               \
      (struct thread * thread, struct unwind_target * target, struct mixed_stack * stack))        \
    /* A callback mixes in what its frames would be, cheaply. */                                  \
    X(stack_position, (struct thread * thread, bool is_whole, uint64_t *position))                \
    /* Just before a region or a traced call begins or ends. */                                   \
    X(slice_boundary, (struct thread * thread))                                                   \
    /* After span_push and span_pop. */                                                           \
    X(span_pushed, (struct thread * thread, unsigned kind, uint32_t name))                        \
    X(span_popped, (struct thread * thread, unsigned kind, uint32_t name))

#define NOTIFICATION_CONSTANT(event, parameters) NOTIFICATION_##event,
#define NOTIFICATION_CALLBACK(event, parameters) typedef void event##_callback parameters;
enum notification { NOTIFICATIONS(NOTIFICATION_CONSTANT) NOTIFICATION_COUNT };
NOTIFICATIONS(NOTIFICATION_CALLBACK)

struct notifier {
    enum notification event;
    void (*callback)(void);
    const bool *wanted; // if set, only in sessions with this option
    const struct notifier *next;
};

// `option` is as `wanted`. A function with the wrong parameters does not compile.
#define ON(event, function, option)                                                         \
    static struct notifier notifier_##event                                                 \
        __attribute__((used, section("notifiers"), aligned(_Alignof(struct notifier)))) = { \
            NOTIFICATION_##event,                                                           \
            (void (*)(void)) _Generic(&(function), event##_callback *                       \
                                      : (function)),                                        \
            option}
#define IN_EVERY_SESSION NULL

extern __attribute__((visibility("hidden")))
const struct notifier *notifier_chains[NOTIFICATION_COUNT];

// Chains the notifiers that the session's options want. No other thread may be recording.
void notifiers_select(void);

// An event that nobody wants costs this one test. Fast paths that skip an event must make it too.
#define HAS_NOTIFIER(event) UNLIKELY(notifier_chains[NOTIFICATION_##event])

#define NOTIFY(event, ...)                                                         \
    for (const struct notifier *notifier_ = notifier_chains[NOTIFICATION_##event]; \
         UNLIKELY(notifier_); notifier_ = notifier_->next)                         \
    ((event##_callback *)notifier_->callback)(__VA_ARGS__)

void notify_slice_boundary_slowly(struct thread *thread);

// NOTIFY for the hottest paths, which have no register to spare for its loop.
static ALWAYS_INLINE void notify_slice_boundary(struct thread *thread)
{
    if (HAS_NOTIFIER(slice_boundary))
        notify_slice_boundary_slowly(thread);
}

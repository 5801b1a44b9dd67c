#include "agent/threads/shared_tls.h"

#include "agent/notifiers.h"
#include <errno.h>
#include <sched.h>

// In a lane's `owner_sp`, this sends the probes' assembly to the slow path.
#define LANE_IS_CLOSED 1
// Asking whether the children still live costs a system call for each.
#define CALLS_PER_CHECK 256

static void reopen_if_alone(struct thread *thread)
{
    if (LOAD(thread->session->tls_sharers.count))
        return;
    thread->session->lane[0].owner_sp = 0;
    thread->session->thread = thread;
}

bool shared_tls_begin(uint64_t flags)
{
    if ((flags & (CLONE_VM | CLONE_SETTLS | CLONE_VFORK)) != CLONE_VM)
        return false;
    struct thread *thread = thread_current();
    if (!thread) {
        // One such child makes another, whose end the TLS's owner will never notice.
        if (this_thread_session->tls_sharers.count)
            FETCH_ADD(this_thread_session->tls_sharers.count, 1);
        return false;
    }
    struct tls_sharers *sharers = &thread->session->tls_sharers;
    sharers->shares_descriptors |= (flags & CLONE_FILES) != 0;
    FETCH_ADD(sharers->count, 1);
    thread->session->lane[0].owner_sp = LANE_IS_CLOSED;
    STORE(thread->session->thread, NULL);
    return true;
}

void shared_tls_note_child(long tid)
{
    struct tls_sharers *sharers = &this_thread_session->tls_sharers;
    if (tid < 0) {
        FETCH_ADD(sharers->count, -1u);
        reopen_if_alone(this_thread);
        return;
    }
    session_count(FAILURE_CHILD_SHARES_TLS);
    for (size_t i = 0; i < COUNT_OF(sharers->tids) && tid; i++)
        if (!sharers->tids[i])
            sharers->tids[i] = (int)EXCHANGE(tid, 0);
}

static void forget_dead_children(struct tls_sharers *sharers)
{
    for (size_t i = 0; i < COUNT_OF(sharers->tids); i++) {
        if (sharers->tids[i] && SYS(tkill, sharers->tids[i], 0) == -ESRCH &&
            EXCHANGE(sharers->tids[i], 0))
            FETCH_ADD(sharers->count, -1u);
    }
}

struct thread *shared_tls_owner(void)
{
    struct thread *thread = this_thread;
    struct tls_sharers *sharers = &this_thread_session->tls_sharers;
    if (SYS(gettid) != thread->tid) {
        // The child may be about to close or open a descriptor.
        if (sharers->shares_descriptors)
            NOTIFY(descriptors_changed);
        return NULL;
    }
    if (++sharers->calls % CALLS_PER_CHECK == 0) {
        forget_dead_children(sharers);
        reopen_if_alone(thread);
    }
    return thread;
}

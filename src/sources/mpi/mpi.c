// Hooks every function of the table, and makes the outermost call on a thread a slice.
//
// Messages are numbered even while recording is off, since the other end may be recorded.
#include "agent/events/tally.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "sources/causal/delays.h"
#include "sources/mpi/cap.h"
#include "sources/mpi/describe.h"
#include "sources/mpi/open_calls.h"
#include "sources/mpi/requests.h"
#include "sources/mpi/start.h"
#include "sources/mpi/traffic.h"

#define MPI_WORDS                                                                            \
    (long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, \
     long l, long m)

struct mpi_thread {
    struct scratch scratch;
    struct poll_run polls;
    struct open_call *open;
    struct poll_loop loop;
    struct slice_cap cap;
    uint64_t failed_polls;
    unsigned calls_after_window; // the last one
};

THREAD_STATE(struct mpi_thread, mpi_state_of);

static struct mpi_function functions[MPI_FUNCTION_COUNT];
static uint32_t ready_generation; // the agent's, once the tables describe a running MPI
static bool is_of_unknown_family, needs_spinlock;
static uint32_t spinlock;

static NOINLINE void function_prepare(struct mpi_function *function, const char *roles,
                                      unsigned traits)
{
    for (uint8_t i = 0; roles[i]; i++) {
        if (roles[i] != '-')
            function->argument_of[roles[i] - FIRST_ROLE] = i + 1;
        for (const char *role = "cwfxyz"; *role && !function->group_role; role++)
            function->group_role = *role == roles[i] ? (uint8_t)*role : 0;
    }
    for (const char *role = "CWFxyz"; *role; role++)
        function->changes_groups |= function->argument_of[*role - FIRST_ROLE] != 0;
    const uint8_t *has = function->argument_of;
    function->may_block = !(traits & (MPI_POLLS | MPI_STARTS | MPI_FREES_REQUEST)) &&
                          !has['R' - FIRST_ROLE] &&
                          (function->group_role || has['q' - FIRST_ROLE] || traits & MPI_FINALIZES);
    STORE(function->prepared, true);
}

static void get_ready(bool in_step)
{
    if (!mpi_abi_find()) {
        session_count(FAILURE_MPI_UNKNOWN);
        is_of_unknown_family = true;
        return;
    }
    needs_spinlock = mpi_is_multithreaded();
    requests_begin();
    traffic_begin();
    groups_begin(in_step);
    STORE(ready_generation, agent.generation);
}

// After attaching, MPI is running already. A forked child must leave it alone.
static NOINLINE bool get_ready_late(void)
{
    spinlock_acquire(&spinlock);
    if (!is_of_unknown_family && ready_generation != agent.generation && !agent.arguments &&
        mpi_is_initialized())
        get_ready(false);
    spinlock_release(&spinlock);
    return ready_generation == agent.generation;
}

static bool poll_failed(const struct mpi_call *call)
{
    return !*(const int *)(call_word(call, 'l') | call_word(call, 'o'));
}

// Without a lock on its tables, MPI is called by one thread at a time.
static ALWAYS_INLINE void site_add(struct wire_tally *site, unsigned index, uint64_t amount)
{
    if (UNLIKELY(needs_spinlock))
        FETCH_ADD(site->values[index], amount);
    else
        site->values[index] += amount;
}

static void fold_poll(struct mpi_call *call, uint64_t start_ticks, bool is_timed)
{
    struct wire_tally *site = site_find(call->thread, call->name, call->place, 0);
    call->state->failed_polls++;
    site_add(site, CALLS_FOLDED, 1);
    if (is_timed) {
        site_add(site, CALLS_TIME, call->ticks - start_ticks);
        poll_run_extend(&call->state->polls, site, start_ticks, call->ticks);
    } else {
        call->state->polls.untimed++;
        call->state->polls.untimed_left--;
    }
    tally_changed(site);
}

// A loop of polls may also end in a call that blocks until the same thing has come.
static bool can_end_polls(const struct mpi_call *call)
{
    return call->traits & MPI_POLLS || call_has(call, 'S');
}

static void settle_polls(struct mpi_call *call, uint64_t start_ticks)
{
    struct poll_run *run = &call->state->polls;
    if (!can_end_polls(call))
        run->start_ticks = 0;
    else if (call->has_partner)
        poll_run_finish(run, start_ticks);
    else
        poll_run_extend(run, NULL, start_ticks, call->ticks);
}

static void begin_slice(struct mpi_call *call, arena_ref name, uint64_t ticks)
{
    if (call->state->failed_polls && call->traits & MPI_POLLS) {
        CALL_ARGUMENT(call, "failed_before", ARGUMENT_UINT, call->state->failed_polls);
        call->state->failed_polls = 0;
    }
    slice_cap_count(&call->state->cap, ticks);
    call->state->cap.calls_in_gap += call->state->cap.calls_in_gap < MPI_CALLS_AFTER_STRETCH;
    call->state->calls_after_window += call->recorded && !calls_are_followed();
    if (call->recorded)
        emit_at(call->thread, RECORD_BEGIN, name, &call->arguments, ticks);
    call->arguments.count = 0;
}

// The arguments come before all that the call waited for.
static struct wire_tally *describe_place(struct mpi_call *call, uint64_t start_ticks,
                                         uint64_t slice_ticks)
{
    uint64_t polled_ticks = can_end_polls(call) ? call->state->polls.start_ticks : 0,
             since_ticks = polled_ticks ? polled_ticks : start_ticks;
    struct wire_tally *site =
        site_find(call->thread, call->name, call->place, call->ticks - since_ticks);
    CALL_ARGUMENT(call, ARG_SITE, ARGUMENT_SITE, site->self);
    if (since_ticks < slice_ticks)
        CALL_ARGUMENT(call, ARG_POLLED, ARGUMENT_TICKS, slice_ticks - since_ticks);
    return site;
}

// A call that outlasts its gap has waited in a stretch. A slice cannot begin in the past, so it
// gets one without length that tells of the wait, as after failed polls.
static NOINLINE void slice_late(struct mpi_call *call)
{
    call->recorded = true;
    emit_at(call->thread, RECORD_BEGIN, call->name, NULL, call->ticks);
}

static void tally_in_gap(const struct mpi_call *call, struct wire_tally *site, uint64_t start_ticks)
{
    site_add(site, CALLS_TIME, call->ticks - start_ticks);
    if (!call->recorded) {
        site_add(site, CALLS_COUNT, 1);
        site_add(site, CALLS_SENT_BYTES, call->sent_bytes);
        site_add(site, CALLS_RECEIVED_BYTES, call->received_bytes);
    }
    tally_changed(site);
}

static ALWAYS_INLINE void tables_lock(bool ready)
{
    if (ready && needs_spinlock)
        spinlock_acquire(&spinlock);
}

static ALWAYS_INLINE void tables_unlock(bool ready)
{
    if (ready && needs_spinlock)
        spinlock_release(&spinlock);
}

static long call_original(const struct hook *hook, const long *w)
{
    return ((long(*) MPI_WORDS)hook->original)(w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9],
                                               w[10], w[11], w[12], w[13]);
}

// Its start is the first collective, as MPI_Init would be.
void mpi_join_if_started(void)
{
    if (ready_generation == agent.generation || !mpi_is_initialized())
        return;
    get_ready(true);
    struct group *world = group_find(GROUP_COMMUNICATOR, mpi_abi.world);
    if (world)
        world->published.shared->entered = ++world->collectives;
}

// MPI_Init is a collective, but who takes part is known only afterwards.
static NOINLINE void finish_initializing(struct mpi_call *call)
{
    get_ready(true);
    if (ready_generation != agent.generation)
        return;
    struct transfer transfer = {.group = group_find(GROUP_COMMUNICATOR, mpi_abi.world),
                                .is_collective = true,
                                .pattern = COLLECTIVE_OF_INIT};
    transfer.group_id = transfer.group ? transfer.group->id : 0;
    transfer_arrive(&transfer, call);
    transfer_complete(&transfer, call);
}

static long observe(struct mpi_call *call, struct hook *hook)
{
    bool ready = LIKELY(ready_generation == agent.generation) ||
                 (!(call->traits & MPI_INITIALIZES) && get_ready_late()),
         polls = call->traits & MPI_POLLS;
    arena_ref name = cached_name_get(&hook->cached_name, NAME_MPI, hook->name + 1, hook->address);
    call->name = name;
    struct progress progress;
    progress.requests = 0;
    struct poll_run *run = &call->state->polls;
    bool is_timed = !polls || !run->untimed_left || !thread_is_recording(call->thread) ||
                    poll_loop_is_due(&call->state->loop, run->last_end_ticks);
    call->ticks = is_timed ? ticks_now() : run->last_end_ticks;
    call->is_in_gap = ready && slice_cap_is_in_gap(&call->state->cap, call->ticks) &&
                      !(call->traits & (MPI_FINALIZES | MPI_ABORTS)) &&
                      thread_is_recording(call->thread);
    call->recorded &= !call->is_in_gap;
    if (HAS_NOTIFIER(slice_boundary) && call->recorded && !polls) {
        notify_slice_boundary_slowly(call->thread);
        call->ticks = ticks_now();
    }
    progress.start_ticks = call->ticks;
    if (run->start_ticks && is_timed)
        poll_run_reach(run, call->ticks);
    tables_lock(ready);
    if (ready)
        describe_before(call, &progress);
    if (!polls)
        begin_slice(call, name, progress.start_ticks);
    if (ready && call_has(call, 'q'))
        progress.requests = requests_before(call, &call->state->scratch);
    if (ready && call->function->may_block)
        mpi_publish_call(call, &progress.transfer);
    tables_unlock(ready);

    if (UNLIKELY(call->traits & MPI_INITIALIZES))
        mpi_publish_start(call);
    if (UNLIKELY(call->traits & MPI_ABORTS))
        recorder_flush_before_abort();
    if (UNLIKELY(causal_page))
        delays_wait_begin();
    long result = call_original(hook, call->words);
    if (UNLIKELY(causal_page))
        delays_wait_end(name ^ cpu_stack_pointer());

    bool succeeded = (int)result == 0, has_failed_poll = polls && succeeded && poll_failed(call);
    if (is_timed || !has_failed_poll)
        call->ticks = ticks_now();
    if (UNLIKELY(!thread_recorded() || progress.start_ticks < agent.joined_ticks))
        return result;
    if (has_failed_poll) {
        if (thread_is_recording(call->thread))
            fold_poll(call, progress.start_ticks, is_timed);
        else
            poll_run_extend(run, NULL, progress.start_ticks, call->ticks);
        if (UNLIKELY(poll_loop_is_due(&call->state->loop, call->ticks)) && ready) {
            tables_lock(ready);
            mpi_publish_poll(call, &progress.transfer, &call->state->loop, &call->state->polls);
            tables_unlock(ready);
        }
        return result;
    }
    if (!is_timed) {
        progress.start_ticks = MAX(call->ticks - run->poll_ticks, progress.start_ticks);
        poll_run_reach(run, progress.start_ticks);
    }
    if (polls)
        begin_slice(call, name, progress.start_ticks);
    if (call->is_in_gap && UNLIKELY(call->ticks >= call->state->cap.gap_end_ticks) &&
        !(call->traits & MPI_STARTS))
        slice_late(call);
    struct wire_tally *site =
        call->recorded || call->is_in_gap
            ? describe_place(call, progress.start_ticks,
                             call->is_in_gap ? call->ticks : progress.start_ticks)
            : NULL;
    tables_lock(ready);
    if (ready && succeeded)
        describe_after(call, &progress);
    else if (ready && !call_has(call, 'q') && !progress.transfer.is_persistent)
        transfer_withdraw(&progress.transfer);
    if (call->is_in_gap)
        tally_in_gap(call, site, progress.start_ticks);
    tables_unlock(ready);
    if (call->has_partner) // which MPI_Init has only later
        call->open->shared->completed_ticks = call->ticks;
    if (call->has_partner || call->function->may_block || call->traits & MPI_INITIALIZES)
        open_call_end(call->open);
    if (call->state->polls.start_ticks)
        settle_polls(call, progress.start_ticks);
    if (UNLIKELY(call->traits & MPI_INITIALIZES) && succeeded)
        finish_initializing(call);
    if (UNLIKELY(!succeeded))
        CALL_ARGUMENT(call, "error", ARGUMENT_INT, (int)result);
    if (call->recorded && HAS_NOTIFIER(slice_boundary))
        emit(call->thread, RECORD_END, name, &call->arguments);
    else if (call->recorded)
        emit_at(call->thread, RECORD_END, name, &call->arguments, call->ticks);
    if (UNLIKELY(call->traits & MPI_FINALIZES))
        STORE(ready_generation, 0);
    return result;
}

// An error handler may leave a call by an exception, so being inside one is told by the stack.
static NOINLINE long mpi_call(unsigned number, const char *roles, unsigned traits, long *words,
                              struct call_place place)
{
    struct thread *thread = thread_current();
    struct mpi_thread *state = thread ? mpi_state_of(thread) : NULL;
    uintptr_t sp = cpu_stack_pointer();
    if (state && UNLIKELY(!state->open))
        state->open = open_call_of(thread);
    if (!state || !state->open || sp < state->open->outermost_sp)
        return call_original(mpi_hooks[number], words);
    if (UNLIKELY(!LOAD(functions[number].prepared)))
        function_prepare(&functions[number], roles, traits);
    struct mpi_call call;
    call.function = &functions[number];
    call.traits = traits;
    call.words = words;
    call.thread = thread;
    call.state = state;
    call.open = state->open;
    call.recorded = calls_are_followed() || state->calls_after_window < MPI_CALLS_AFTER_WINDOW;
    call.place = place;
    call.has_message = call.has_partner = false;
    call.sent_bytes = call.received_bytes = 0;
    call.group = NULL;
    call.arguments.count = 0;
    state->open->outermost_sp = sp;
    long result = observe(&call, mpi_hooks[number]);
    state->open->outermost_sp = 0;
    return result;
}

// Fortran calls the profiling names, and the plain ones are their aliases.
#define MPI_HOOK(name, roles, traits)                                               \
    HOOK(long, PMPI_##name, MPI_WORDS, IN_MPI, ALWAYS_REPORTS)                      \
    {                                                                               \
        long words[MPI_MAX_WORDS + 1] = {0, a, b, c, d, e, f, g, h, i, j, k, l, m}; \
        return mpi_call(MPI_NUMBER_##name, roles, traits, words, CALL_PLACE_HERE);  \
    }
#define MPI_HOOKS(name, roles, traits) \
    MPI_HOOK(name, roles, traits) MPI_HOOK(name##_c, roles, MPI_IS_LARGE | (traits))
MPI_FUNCTIONS(MPI_HOOK, MPI_HOOKS)

#define MPI_ENTRY(name, ...) &hook_PMPI_##name,
#define MPI_ENTRIES(name, ...) &hook_PMPI_##name, &hook_PMPI_##name##_c,
struct hook *const mpi_hooks[MPI_FUNCTION_COUNT] = {MPI_FUNCTIONS(MPI_ENTRY, MPI_ENTRIES)};

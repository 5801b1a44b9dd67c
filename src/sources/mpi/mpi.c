// Hooks every function of the table, and makes the outermost call on a thread a slice.
//
// Messages are numbered even while recording is off, since the other end may be recorded.
#include "agent/delays.h"
#include "agent/latch.h"
#include "agent/tally.h"
#include "sources/mpi/requests.h"

#define MPI_WORDS                                                                            \
    (long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, \
     long l, long m)

struct mpi_thread {
    uintptr_t outermost_sp; // of the call that it is in; 0 outside MPI
    struct scratch scratch;
    uint64_t status[4];
    arena_ref polled; // the function whose failures are being folded
    struct wire_tally *poll_tally;
    uint64_t failed_polls;
};

// What is kept between the two halves of a call.
struct progress {
    struct transfer transfer;
    long requests;
    mpi_handle group_handle;
    uint64_t start_ticks;
};

static struct mpi_function functions[MPI_FUNCTION_COUNT];
static uint32_t ready_generation; // the agent's, once the tables describe a running MPI
static bool is_of_unknown_family, needs_latch;
static uint32_t latch;

static NOINLINE void function_prepare(struct mpi_function *function, const char *roles)
{
    for (uint8_t i = 0; roles[i]; i++) {
        if (roles[i] != '-')
            function->places[roles[i] - FIRST_ROLE] = i + 1;
        for (const char *role = "cwfxyz"; *role && !function->group_role; role++)
            function->group_role = *role == roles[i] ? (uint8_t)*role : 0;
    }
    for (const char *role = "CWFxyz"; *role; role++)
        function->changes_groups |= function->places[*role - FIRST_ROLE] != 0;
    STORE(function->prepared, true);
}

static void get_ready(bool in_step)
{
    if (!mpi_abi_find()) {
        session_count(FAILURE_MPI_UNKNOWN);
        is_of_unknown_family = true;
        return;
    }
    needs_latch = mpi_is_multithreaded();
    requests_begin();
    groups_begin(in_step);
    STORE(ready_generation, agent.generation);
}

// After attaching, MPI is running already. A forked child must leave it alone.
static NOINLINE bool get_ready_late(void)
{
    latch_take(&latch);
    if (!is_of_unknown_family && ready_generation != agent.generation && !agent.arguments &&
        mpi_is_initialized())
        get_ready(false);
    latch_release(&latch);
    return ready_generation == agent.generation;
}

static enum group_kind kind_of(char role)
{
    return role == 'c' || role == 'x'   ? GROUP_COMMUNICATOR
           : role == 'w' || role == 'y' ? GROUP_WINDOW
                                        : GROUP_FILE;
}

static mpi_handle group_handle_at(enum group_kind kind, long place)
{
    return !place ? 0 : kind == GROUP_FILE ? *(const uint64_t *)place : handle_at(place, 0);
}

static void find_group(struct mpi_call *call, struct progress *progress)
{
    char role = (char)call->function->group_role;
    if (call->traits & MPI_FINALIZES)
        call->group = group_find(GROUP_COMMUNICATOR, mpi_abi.world);
    if (!role)
        return;
    enum group_kind kind = kind_of(role);
    long word = call_word(call, role);
    progress->group_handle = role >= 'x'          ? group_handle_at(kind, word)
                             : kind == GROUP_FILE ? (uint64_t)word
                                                  : handle_in(word);
    call->group = group_find(kind, progress->group_handle);
    if (call->group)
        ADD_ARGUMENT(&call->arguments, "communicator", ARGUMENT_UINT,
                     call->group->handle == mpi_abi.world ? 0 : call->group->id >> 40);
}

static void add_world_rank(struct mpi_call *call, arena_ref name, int rank)
{
    int tag = MAX(call_int(call, 'h'), 0); // the channel that it will use anyway
    const struct channel *channel = call->group ? group_channel(call->group, rank, tag) : NULL;
    if (channel)
        arguments_add(&call->arguments, name, ARGUMENT_INT, (uint64_t)(int64_t)channel->world_rank);
}

static void describe_before(struct mpi_call *call, struct progress *progress)
{
    if (call_has(call, 'q'))
        return;
    find_group(call, progress);
    if (call_has(call, 'M') && call_word(call, 'M'))
        progress->transfer = requests_take_message(handle_at(call_word(call, 'M'), 0));
    else
        transfer_describe(&progress->transfer, call);
    if (call_has(call, 'r'))
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, "root"), call_int(call, 'r'));
    if (call_has(call, 's') && call_has(call, 'R') && !call_has(call, 'd')) {
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, ARG_PEER), call_int(call, 's'));
        ADD_ARGUMENT(&call->arguments, ARG_TAG, ARGUMENT_INT, (int64_t)call_int(call, 'h'));
    }
    if (call_has(call, 'd') && !call_has(call, 'g'))
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, ARG_PEER), call_int(call, 'd'));
    // So that a receive that never returns shows whom it waits for.
    if (call_has(call, 's') && !call_has(call, 'R') && !(call->traits & MPI_POLLS))
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, "source"), call_int(call, 's'));
    if (!progress->transfer.is_persistent)
        transfer_arrive(&progress->transfer, call);
    if (call_has(call, 'S') && call_word(call, 'S') == mpi_abi.ignored_status)
        *call_place(call, 'S') = (long)call->state->status;
}

static void update_groups(struct mpi_call *call, const struct progress *progress)
{
    char role = (char)call->function->group_role;
    if (role == 'c' && !call->group)
        call->group = group_register(GROUP_COMMUNICATOR, progress->group_handle, NULL, false);
    if (role >= 'x' && call->group)
        group_forget(call->group);
    for (enum group_kind kind = 0; kind < GROUP_KINDS; kind++) {
        long place = call_word(call, "CWF"[kind]);
        bool is_like_it = kind != GROUP_COMMUNICATOR || call->traits & MPI_COPIES;
        if (place && (call->group || !is_like_it))
            group_register(kind, group_handle_at(kind, place), is_like_it ? call->group : NULL,
                           agent.arguments != NULL);
    }
}

static void describe_receive(struct mpi_call *call, struct transfer *transfer)
{
    struct mpi_status status = mpi_status_at(call_word(call, 'S'), 0);
    if (call->traits & MPI_PROBES) {
        transfer_probe(transfer, call, status, call_has(call, 'm'));
        if (call_has(call, 'm'))
            requests_hold_message(handle_at(call_word(call, 'm'), 0), transfer);
        return;
    }
    transfer_finish_receive(transfer, call, &status);
    // The slice's own peer and tag are those of the send.
    if (transfer->sends)
        call_flush(call);
}

static void describe_after(struct mpi_call *call, struct progress *progress)
{
    struct transfer *transfer = &progress->transfer;
    if (call_has(call, 'q')) {
        if (progress->requests)
            requests_after(call, progress->requests);
        return;
    }
    if (transfer->receives && call_has(call, 'S'))
        describe_receive(call, transfer);
    if (call_has(call, 't') || call_has(call, 'T') || call_has(call, 'u'))
        transfer->volume = call_volume(call);
    if (!transfer->is_persistent)
        call_add_volume(call, (struct volume){transfer->volume.sent,
                                              transfer->receives ? 0 : transfer->volume.received});
    if (!call_has(call, 'R')) {
        transfer_complete(transfer, call);
    } else if (transfer->sends || transfer->receives || transfer->is_collective) {
        if (transfer->receives && !transfer->is_persistent && !call_has(call, 'M'))
            transfer_post_receive(transfer, progress->start_ticks);
        requests_add(call, handle_at(call_word(call, 'R'), 0), transfer);
    }
    if (UNLIKELY(call->function->changes_groups || (call_has(call, 'c') && !call->group)))
        update_groups(call, progress);
}

static bool poll_failed(const struct mpi_call *call)
{
    return !*(const int *)(call_word(call, 'l') | call_word(call, 'o'));
}

static void fold_poll(struct mpi_thread *state, arena_ref name, uint64_t ticks)
{
    if (state->polled != name)
        state->poll_tally = tally_for(TALLY_CALLS, state->polled = name, 0);
    state->failed_polls++;
    FETCH_ADD(state->poll_tally->values[CALLS_TIME], ticks);
    tally_add(state->poll_tally, CALLS_FOLDED, 1);
}

static void begin_slice(struct mpi_call *call, arena_ref name, uint64_t ticks)
{
    if (call->state->failed_polls && call->traits & MPI_POLLS)
        ADD_ARGUMENT(&call->arguments, "failed_before", ARGUMENT_UINT,
                     EXCHANGE(call->state->failed_polls, 0));
    if (call->recorded)
        emit_at(call->thread, RECORD_BEGIN, name, &call->arguments, ticks);
    call->arguments.count = 0;
}

static ALWAYS_INLINE void tables_lock(bool ready)
{
    if (ready && needs_latch)
        latch_take(&latch);
}

static ALWAYS_INLINE void tables_unlock(bool ready)
{
    if (ready && needs_latch)
        latch_release(&latch);
}

static long call_original(const struct hook *hook, const long *w)
{
    return ((long(*) MPI_WORDS)hook->original)(w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9],
                                               w[10], w[11], w[12], w[13]);
}

// A scheduler may kill the recorder along with the ranks.
static void flush_recorder(void)
{
    struct letter letter = letter_begin(REQUEST_FLUSH, 0);
    if (letter.request)
        letter_send(&letter, true);
    if (letter_await(&letter))
        letter_discard(&letter);
}

static long observe(struct mpi_call *call, struct hook *hook)
{
    bool ready = LIKELY(ready_generation == agent.generation) ||
                 (!(call->traits & MPI_INITIALIZES) && get_ready_late()),
         polls = call->traits & MPI_POLLS;
    arena_ref name = label_name(&hook->label, NAME_MPI, hook->name + 1, hook->address);
    struct progress progress;
    progress.requests = 0;
    if (UNLIKELY(agent.options.meters_regions) && call->recorded && !polls)
        meters_charge_region(call->thread);
    call->ticks = progress.start_ticks = ticks_now();
    tables_lock(ready);
    if (ready)
        describe_before(call, &progress);
    if (!polls)
        begin_slice(call, name, progress.start_ticks);
    if (ready && call_has(call, 'q'))
        progress.requests = requests_before(call, &call->state->scratch);
    tables_unlock(ready);

    if (UNLIKELY(call->traits & MPI_ABORTS))
        flush_recorder();
    if (UNLIKELY(agent.causal))
        delays_wait_begin();
    long result = call_original(hook, call->words);
    if (UNLIKELY(agent.causal))
        delays_wait_end(name ^ cpu_stack_pointer());

    call->ticks = ticks_now();
    bool succeeded = (int)result == 0;
    if (UNLIKELY(!this_lanes->thread || progress.start_ticks < agent.joined_ticks))
        return result;
    if (polls && succeeded && poll_failed(call)) {
        if (call->recorded)
            fold_poll(call->state, name, call->ticks - progress.start_ticks);
        return result;
    }
    if (polls)
        begin_slice(call, name, progress.start_ticks);
    tables_lock(ready);
    if (ready && succeeded)
        describe_after(call, &progress);
    else if (ready && !call_has(call, 'q') && !progress.transfer.is_persistent)
        transfer_withdraw(&progress.transfer);
    tables_unlock(ready);
    if (UNLIKELY(!succeeded))
        ADD_ARGUMENT(&call->arguments, "error", ARGUMENT_INT, (int)result);
    if (call->recorded && UNLIKELY(agent.options.meters_regions))
        emit(call->thread, RECORD_END, name, &call->arguments);
    else if (call->recorded)
        emit_at(call->thread, RECORD_END, name, &call->arguments, call->ticks);
    if (UNLIKELY(call->traits & MPI_INITIALIZES) && succeeded)
        get_ready(true);
    if (UNLIKELY(call->traits & MPI_FINALIZES))
        STORE(ready_generation, 0);
    return result;
}

// An error handler may leave a call by an exception, so being inside one is told by the stack.
static NOINLINE long mpi_call(unsigned number, const char *roles, unsigned traits, long *words)
{
    struct thread *thread = thread_current();
    struct mpi_thread *state = thread ? THREAD_STATE(thread, STATE_MPI, struct mpi_thread) : NULL;
    uintptr_t sp = cpu_stack_pointer();
    if (!state || sp < state->outermost_sp)
        return call_original(mpi_hooks[number], words);
    if (UNLIKELY(!LOAD(functions[number].prepared)))
        function_prepare(&functions[number], roles);
    struct mpi_call call;
    call.function = &functions[number];
    call.traits = traits;
    call.words = words;
    call.thread = thread;
    call.state = state;
    call.recorded = thread_is_recording(thread);
    call.has_message = false;
    call.group = NULL;
    call.arguments.count = 0;
    state->outermost_sp = sp;
    long result = observe(&call, mpi_hooks[number]);
    state->outermost_sp = 0;
    return result;
}

// Fortran calls the profiling names, and the plain ones are their aliases.
#define MPI_HOOK(name, roles, traits)                                               \
    HOOK(long, PMPI_##name, MPI_WORDS, IN_MPI, ALWAYS_REPORTS)                      \
    {                                                                               \
        long words[MPI_MAX_WORDS + 1] = {0, a, b, c, d, e, f, g, h, i, j, k, l, m}; \
        return mpi_call(MPI_NUMBER_##name, roles, traits, words);                   \
    }
#define MPI_HOOKS(name, roles, traits) \
    MPI_HOOK(name, roles, traits) MPI_HOOK(name##_c, roles, MPI_IS_LARGE | (traits))
MPI_FUNCTIONS(MPI_HOOK, MPI_HOOKS)

#define MPI_ENTRY(name, ...) &hook_PMPI_##name,
#define MPI_ENTRIES(name, ...) &hook_PMPI_##name, &hook_PMPI_##name##_c,
struct hook *const mpi_hooks[MPI_FUNCTION_COUNT] = {MPI_FUNCTIONS(MPI_ENTRY, MPI_ENTRIES)};

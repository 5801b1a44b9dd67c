// Records the calls of UCX's upper layer, UCP. Each is tallied by its peer, and has a slice while
// the overhead cap allows. Polls never have one.
#include "agent/events/spans.h"
#include "agent/patching/hook_table.h"
#include "agent/state.h"
#include "bare/hash.h"
#include "sources/ucx/abi.h"
#include "sources/ucx/callers.h"
#include "sources/ucx/peers.h"
#include "sources/ucx/sizes.h"
#include "sources/waits/communication.h"

#define KNOWN_CALLERS 64
#define KNOWN_ROWS 256
// As for MPI: polls that come within 2 microseconds are a loop, whose turns count as their time.
#define LOOP_TURNS_PER_MS 500

struct row {
    const struct hook_copy *function;
    uint64_t endpoint;
    uint32_t peers_version;
    struct wire_tally *tally, *unsliced;
};

// The innermost call that is being recorded.
struct open_ucx_call {
    uintptr_t sp; // 0 if there is none. After an exception or longjmp, the stack is above it
    bool runs_callbacks;
};

struct ucx_thread {
    bool is_counted; // among the calling threads
    struct open_ucx_call open;
    uint64_t counted_ticks;  // in all calls, so that those made by callbacks count once
    uint64_t idle_end_ticks; // if the last call was a poll that found nothing
    struct {
        uint64_t address;
        enum ucx_caller caller;
    } callers[KNOWN_CALLERS];
    struct row rows[KNOWN_ROWS];
};

THREAD_STATE(struct ucx_thread, ucx_state_of);
// Those that have called UCX. Its own thread makes every process one with several.
PROCESS_FIELD(uint32_t, calling_threads);

static bool is_hooked, is_left_alone;

static ALWAYS_INLINE void add(struct wire_tally *tally, unsigned index, uint64_t amount)
{
    if (LOAD(*calling_threads()) > 1)
        FETCH_ADD(tally->values[index], amount);
    else
        cpu_add_locally(&tally->values[index], amount);
}

// UCX calls its own functions, and a callback that ends in a call seems to be UCX.
static ALWAYS_INLINE bool is_wanted(const struct thread *thread, struct ucx_thread *state,
                                    uint64_t address, uintptr_t sp)
{
    bool is_all = agent.options.ucx_inside_mpi, is_nested = sp < state->open.sp;
    const struct open_call *mpi = is_all ? NULL : open_call_if_any(thread);
    if (mpi && sp < mpi->outermost_sp)
        return false;
    __auto_type known = &state->callers[(address ^ address >> 6) % KNOWN_CALLERS];
    if (UNLIKELY(known->address != address)) {
        known->caller = ucx_caller_at(address);
        known->address = address;
    }
    if (known->caller == CALLER_PROGRAM || known->caller == CALLER_RUNTIME)
        return known->caller == CALLER_PROGRAM || is_all;
    return is_nested ? state->open.runs_callbacks : known->caller == CALLER_AGENT;
}

// By value, since a callback's call may take its place.
static ALWAYS_INLINE struct row row_of(struct ucx_thread *state, const struct hook_call *call)
{
    uint64_t endpoint = ucx_word(call, ROLE_ENDPOINT);
    uint32_t version = endpoint ? LOAD(peers_version) : 0;
    struct row *row = &state->rows[hash_word(endpoint + (uintptr_t)call->copy) % KNOWN_ROWS];
    if (UNLIKELY(row->function != call->copy || row->endpoint != endpoint ||
                 row->peers_version != version)) {
        arena_ref name = hook_name(&call->copy->hook, NAME_UCX);
        *row = (struct row){
            .function = call->copy,
            .endpoint = endpoint,
            .peers_version = version,
            .tally = tally_for(TALLY_UCX, name, endpoint ? peer_of_endpoint(endpoint) : 0),
            .unsliced = NULL};
    }
    if (UNLIKELY(!row->unsliced))
        row->unsliced = tally_for(TALLY_CALLS, row->tally->key.name, 0);
    return *row;
}

static ALWAYS_INLINE bool has_failed(const struct ucx_function *function, long result)
{
    return function->result == GIVES_STATUS    ? ucx_status(result) < 0
           : function->result == GIVES_REQUEST ? ucx_is_error(result)
                                               : false;
}

// Makes the call, and keeps track of its endpoint even while recording is off.
static ALWAYS_INLINE long make_call(struct ucx_thread *state, const struct hook_call *call)
{
    enum ucx_action action = ucx_function_of(call)->action;
    uint64_t peer = UNLIKELY(action == UCX_CONNECTS) ? peer_to_connect(call) : 0;
    if (UNLIKELY(action == UCX_CLOSES))
        peer_set((uint64_t)call->a, 0);
    struct open_ucx_call outer = state->open;
    state->open =
        (struct open_ucx_call){.sp = (uintptr_t)call, .runs_callbacks = action == UCX_PROGRESSES};
    long result = hook_call_original_wide(call);
    state->open = outer;
    if (UNLIKELY(action == UCX_CONNECTS) && ucx_status(result) == UCS_OK)
        peer_set(*(const uint64_t *)call->c, peer);
    if (action == UCX_PROBES && result)
        sizes_note_probe(call, (uint64_t)result);
    return result;
}

// False if the call has forked, or kymo has attached anew.
static ALWAYS_INLINE bool is_same_session(const struct thread *thread, uint64_t start_ticks)
{
    return LIKELY(thread == thread_recorded() && start_ticks >= agent.joined_ticks);
}

static ALWAYS_INLINE void count_time(struct ucx_thread *state, const struct row *row,
                                     uint64_t ticks, bool is_idle)
{
    state->counted_ticks += ticks;
    add(row->tally, UCX_CALLS, 1);
    add(row->tally, UCX_TIME, ticks);
    if (is_idle)
        add(row->tally, UCX_IDLE_TIME, ticks);
    tally_changed(row->tally);
}

static ALWAYS_INLINE void count_unsliced(const struct row *row, unsigned counter, uint64_t ticks)
{
    add(row->unsliced, counter, 1);
    add(row->unsliced, CALLS_TIME, ticks);
    tally_changed(row->unsliced);
}

static long record_poll(struct thread *thread, struct ucx_thread *state,
                        const struct hook_call *call)
{
    struct row row = row_of(state, call);
    uint64_t counted_ticks = state->counted_ticks, start_ticks = ticks_now();
    uint64_t gap_ticks = start_ticks - state->idle_end_ticks;
    long result = make_call(state, call);
    uint64_t end_ticks = ticks_now();
    if (!is_same_session(thread, start_ticks))
        return result;
    bool is_idle = ucx_function_of(call)->action == UCX_PROGRESSES ? !(unsigned)result : !result;
    uint64_t ticks = excess(end_ticks - start_ticks, state->counted_ticks - counted_ticks);
    if (is_idle && gap_ticks < agent.options.ticks_per_ms / LOOP_TURNS_PER_MS)
        ticks += gap_ticks;
    state->idle_end_ticks = is_idle ? end_ticks : 0;
    count_time(state, &row, ticks, is_idle);
    count_unsliced(&row, CALLS_FOLDED, ticks);
    return result;
}

static void count_bytes(const struct hook_call *call, struct wire_tally *tally,
                        struct ucx_sizes sizes, long result)
{
    enum ucx_action action = ucx_function_of(call)->action;
    if (sizes.sent != SIZE_UNKNOWN && sizes.received != SIZE_UNKNOWN) {
        if (sizes.sent)
            add(tally, UCX_SENT_BYTES, sizes.sent);
        if (sizes.received)
            add(tally, UCX_RECEIVED_BYTES, sizes.received);
        return;
    }
    add(tally, UCX_UNSIZED, 1);
    uint64_t request =
        ucx_has(call, ROLE_REQUEST) ? ucx_word(call, ROLE_REQUEST) : (uint64_t)result;
    if (request && (action == UCX_RECEIVES_TAGGED || action == UCX_RECEIVES_STREAM))
        sizes_follow(request, tally, action == UCX_RECEIVES_STREAM);
}

static void begin_slice(struct thread *thread, const struct hook_call *call, const struct row *row,
                        uint64_t ticks)
{
    struct arguments arguments;
    arguments.count = 0;
    if (row->endpoint)
        ADD_ARGUMENT(&arguments, "endpoint", ARGUMENT_POINTER, row->endpoint);
    if (ucx_has(call, ROLE_TAG))
        ADD_ARGUMENT(&arguments, ARG_TAG, ARGUMENT_UINT, ucx_word(call, ROLE_TAG));
    emit_at(thread, RECORD_BEGIN, row->tally->key.name, &arguments, ticks);
}

// Its bytes are no amount to be summed, since not every call has a slice.
static void end_slice(struct thread *thread, const struct row *row, struct ucx_sizes sizes,
                      int error)
{
    struct arguments arguments;
    arguments.count = 0;
    uint64_t bytes = MAX(sizes.sent, sizes.received);
    if (error)
        ADD_ARGUMENT(&arguments, "error", ARGUMENT_INT, error);
    else if (bytes && bytes != SIZE_UNKNOWN)
        ADD_ARGUMENT(&arguments, ARG_BYTES, ARGUMENT_UINT, bytes);
    emit(thread, RECORD_END, row->tally->key.name, &arguments);
}

static long record_call(struct thread *thread, struct ucx_thread *state,
                        const struct hook_call *call)
{
    const struct ucx_function *function = ucx_function_of(call);
    struct row row = row_of(state, call);
    struct ucx_sizes sizes = sizes_before(call);
    notify_slice_boundary(thread);
    uint64_t counted_ticks = state->counted_ticks, start_ticks = ticks_now();
    bool has_slice = row.tally->key.name && slice_is_affordable(thread, start_ticks);
    if (has_slice)
        begin_slice(thread, call, &row, start_ticks);
    long result = make_call(state, call);
    uint64_t ticks = excess(ticks_now() - start_ticks, state->counted_ticks - counted_ticks);
    if (!is_same_session(thread, start_ticks))
        return result;
    bool failed = has_failed(function, result);
    if (!failed) {
        sizes.received = sizes_received(call, result, sizes.received);
        count_bytes(call, row.tally, sizes, result);
    }
    state->idle_end_ticks = 0;
    count_time(state, &row, ticks, function->action == UCX_WAITS);
    if (has_slice)
        end_slice(thread, &row, sizes, failed ? ucx_status(result) : 0);
    else
        count_unsliced(&row, CALLS_COUNT, ticks);
    return result;
}

static NOINLINE long note_worker(const struct hook_call *call)
{
    long result = hook_call_original(call);
    const struct ucx_worker_attributes *attributes = (const struct ucx_worker_attributes *)call->b;
    if (ucx_status(result) == UCS_OK && ucx_function_of(call)->action == UCX_GIVES_ADDRESS)
        peer_note_own_address(call, *(const void *const *)call->b);
    else if (ucx_status(result) == UCS_OK && attributes->mask & WORKER_HAS_ADDRESS)
        peer_note_own_address(call, attributes->address);
    return result;
}

static long ucx_call(struct hook_call *call)
{
    struct thread *thread = thread_current();
    struct ucx_thread *state = thread ? ucx_state_of(thread) : NULL;
    if (!state)
        return hook_call_original_wide(call);
    if (UNLIKELY(!state->is_counted)) {
        state->is_counted = true;
        FETCH_ADD(*calling_threads(), 1);
    }
    enum ucx_action action = ucx_function_of(call)->action;
    // Whoever makes these, they only tell of what has been recorded.
    if (action >= UCX_FREES_REQUEST)
        return action >= UCX_GIVES_ADDRESS ? note_worker(call) : sizes_call_on_request(call);
    if (!is_wanted(thread, state, call->caller, (uintptr_t)call))
        return hook_call_original_wide(call);
    return !thread_is_recording(thread) ? make_call(state, call)
           : action >= UCX_PROGRESSES   ? record_poll(thread, state, call)
                                        : record_call(thread, state, call);
}

// Once UCX runs, its thread does too, and then it can no longer be patched.
static void hook_if_of_ucx(const struct module *module)
{
    if (module_has_prefix(module, UCX_MODULES)) {
        is_hooked =
            agent.options.ucx && (agent.options.ucx_inside_mpi || !only_runtimes_call_ucx());
        is_left_alone = agent.options.ucx && !is_hooked;
        if (is_hooked)
            ucx_functions_hook(ucx_call, &is_hooked);
    } else if (is_left_alone && module_calls_ucx(module)) {
        session_note("the UCX calls of %s are missing, since MPI had loaded UCX before it: use "
                     "--ucx all",
                     module->name);
    }
}
ON(module_load, hook_if_of_ucx, IN_EVERY_SESSION);

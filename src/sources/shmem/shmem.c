// Records the calls of OpenSHMEM in the form of MPI's, so that the same analyses find their waits.
// A wait for a variable or a lock is matched with the last call that wrote to it.
#include "agent/patching/hook_table.h"
#include "agent/state.h"
#include "bare/hash.h"
#include "bare/late_id.h"
#include "sources/causal/delays.h"
#include "sources/mpi/cap.h"
#include "sources/mpi/polls.h"
#include "sources/mpi/sites.h"
#include "sources/mpi/start.h"
#include "sources/shmem/transfers.h"

// A small put takes less time than reading the clock twice. So where calls have no slices, a
// transfer of under a microsecond stands for the next 16 from its site.
#define QUICK_CALLS_PER_MS 1000
#define UNTIMED_CALLS 16
#define QUICK_SITES 16
// A larger put is data, and no flag that anybody waits for.
#define LARGEST_FLAG_BYTES 8

struct quick_site {
    uint64_t key;
    struct wire_tally *tally;
    uint64_t bytes, call_ticks; // of the call that was timed
    uint32_t calls_left;
};

struct shmem_thread {
    struct open_call *open;
    struct slice_cap cap;
    struct poll_run polls;
    unsigned calls_after_window; // the last one
    bool is_in_gap;              // as of the last call that was timed
    struct quick_site quick_sites[QUICK_SITES];
    struct known_peers peers;
};

THREAD_STATE(struct shmem_thread, shmem_state_of);

struct shmem_call {
    const struct hook_call *hooked;
    unsigned traits;
    struct thread *thread;
    struct shmem_thread *state;
    arena_ref name;
    bool is_ready, has_slice, is_in_gap;
    uint64_t start_ticks, end_ticks;
    uint64_t sent_bytes, received_bytes;
    uint64_t collective_id; // 0 if the others cannot know it
    struct arguments arguments;
};

#define SLICE_ARGUMENT(call, name, type, value) \
    ((call)->has_slice ? ADD_ARGUMENT(&(call)->arguments, name, type, value) : (void)0)

static ALWAYS_INLINE uint64_t site_key(const struct hook_call *call)
{
    return hash_word(call->caller ^ (uintptr_t)call << 20) ^ (uintptr_t)call->copy;
}

static ALWAYS_INLINE struct quick_site *quick_site_of(struct shmem_thread *state,
                                                      const struct hook_call *call)
{
    return &state->quick_sites[(call->caller ^ call->caller >> 4) % QUICK_SITES];
}

static void add_need(const struct shmem_call *call, const struct pe_set *set, enum need_kind kind,
                     uint64_t number)
{
    open_call_need(call->state->open, (struct wire_need){.group = set->published.ref,
                                                         .kind = kind,
                                                         .peer = PEER_ANY,
                                                         .tag = TAG_ANY,
                                                         .number = number});
}

static void join(struct shmem_call *call, struct pe_set *set, int members, int root,
                 enum collective_pattern pattern)
{
    uint64_t number = ++set->collectives;
    call->collective_id =
        pe_job.is_in_step ? hash_word(set->id) + number : late_id(set->id, number);
    // A PE may start by any of several functions.
    arena_ref name = pattern == COLLECTIVE_OF_INIT ? 0 : call->name;
    if (pe_job.is_in_step)
        group_enter(&set->published, number,
                    (struct wire_collective){.name = name, .root = root, .count = 0});
    SLICE_ARGUMENT(call, ARG_MEMBERS, ARGUMENT_INT, members);
    SLICE_ARGUMENT(call, ARG_PATTERN, ARGUMENT_KEY, pattern);
    SLICE_ARGUMENT(call, ARG_JOINS, ARGUMENT_KEY, call->collective_id);
}

static void begin_collective(struct shmem_call *call)
{
    struct members members = members_of(call->hooked);
    bool moves_data = call->traits & SHMEM_SENDS;
    enum collective_pattern pattern =
        call->traits & SHMEM_FINALIZES ? COLLECTIVE_OF_FINALIZE
        : call->traits & SHMEM_NEEDS_ALL && (call->sent_bytes || !moves_data) ? COLLECTIVE_OF_ALL
                                                                              : COLLECTIVE_LOOSE;
    call->sent_bytes *= call->traits & SHMEM_SENDS_EACH ? (uint64_t)members.count : 1;
    call->received_bytes *= call->traits & SHMEM_RECEIVES_EACH ? (uint64_t)members.count : 1;
    int root = shmem_has(call->hooked, ROLE_ROOT) ? (int)shmem_word(call->hooked, ROLE_ROOT) : -1;
    if (root >= 0) {
        pattern = root == members.index ? COLLECTIVE_AS_ROOT : COLLECTIVE_NEEDS_ROOT;
        *(root == members.index ? &call->received_bytes : &call->sent_bytes) = 0;
    }
    if (root >= 0 && members.stride)
        SLICE_ARGUMENT(call, "root", ARGUMENT_INT, members.first + (int64_t)root * members.stride);
    if (!members.set)
        return;
    join(call, members.set, members.count, root, pattern);
    add_need(call, members.set, NEED_COLLECTIVE, pe_job.is_in_step ? members.set->collectives : 0);
}

static void begin_transfer(struct shmem_call *call)
{
    const struct hook_call *hooked = call->hooked;
    int peer = peer_of(hooked);
    if (peer >= 0)
        SLICE_ARGUMENT(call, ARG_PEER, ARGUMENT_INT, peer);
    if (thread_is_recording(call->thread))
        count_traffic(&call->state->peers, peer, call->sent_bytes, call->received_bytes);
    enum shmem_role role = shmem_has(hooked, ROLE_SIGNAL) ? ROLE_SIGNAL : ROLE_WRITTEN;
    if (shmem_has(hooked, role) && (peer >= 0 || call->traits & SHMEM_OF_LOCK) &&
        (role == ROLE_SIGNAL || call->sent_bytes <= LARGEST_FLAG_BYTES))
        SLICE_ARGUMENT(call, ARG_WRITES, ARGUMENT_KEY,
                       symmetric_id((uint64_t)shmem_word(hooked, role), peer));
}

static void begin_slice(struct shmem_call *call)
{
    struct shmem_thread *state = call->state;
    slice_cap_count(&state->cap, call->start_ticks);
    state->cap.calls_in_gap += state->cap.calls_in_gap < MPI_CALLS_AFTER_STRETCH;
    state->calls_after_window += call->has_slice && !calls_are_followed();
    if (call->has_slice)
        emit_at(call->thread, RECORD_BEGIN, call->name, &call->arguments, call->start_ticks);
    call->arguments.count = 0;
}

static void begin_call(struct shmem_call *call)
{
    struct open_call *open = call->state->open;
    open_call_end(open);
    if (call->is_ready && call->traits & SHMEM_COLLECTIVE)
        begin_collective(call);
    else if (call->is_ready && shmem_has(call->hooked, ROLE_WATCHED))
        add_need(call, pe_set_of_all(), NEED_MESSAGE, 0);
    else if (call->is_ready)
        begin_transfer(call);
    begin_slice(call);
    if (open->count)
        open_call_begin(open, call->name, false, call->start_ticks);
}

static struct wire_tally *site_of(const struct shmem_call *call, uint64_t ticks)
{
    struct call_place place = {.return_address = call->hooked->caller,
                               .caller_sp = (const uint64_t *)call->hooked->more_words};
    return site_find(call->thread, call->name, place, ticks);
}

static bool poll_has_failed(unsigned traits, long result)
{
    return traits & SHMEM_GIVES_INDEX ? result == -1
                                      : !(int)result != !!(traits & SHMEM_GIVES_ERROR);
}

// A loop that has spun for a millisecond is published as one call.
static void fold_poll(const struct shmem_call *call, bool is_timed)
{
    struct poll_run *run = &call->state->polls;
    struct open_call *open = call->state->open;
    struct wire_tally *site = thread_is_recording(call->thread) ? site_of(call, 0) : NULL;
    if (site) {
        pe_tally_add(site, CALLS_FOLDED, 1);
        pe_tally_add(site, CALLS_TIME, call->end_ticks - call->start_ticks);
        tally_changed(site);
    }
    if (!is_timed) {
        run->untimed++;
        run->untimed_left--;
        return;
    }
    poll_run_extend(run, site, call->start_ticks, call->end_ticks);
    if (!call->is_ready || !run->start_ticks ||
        call->end_ticks - run->start_ticks < agent.options.ticks_per_ms) {
        open_call_end(open);
        return;
    }
    if (!open->count)
        add_need(call, pe_set_of_all(), NEED_MESSAGE, 0);
    open->shared->polled_ticks = call->end_ticks;
    open_call_begin(open, call->name, true, run->start_ticks);
}

// It is a collective, but who takes part is known only afterwards.
static NOINLINE void finish_initializing(struct shmem_call *call)
{
    if (call->is_ready)
        return;
    pe_job_begin(true);
    mpi_join_if_started();
    if (pe_job.generation == agent.generation)
        join(call, pe_set_of_all(), pe_job.pes, -1, COLLECTIVE_OF_INIT);
}

static void describe_end(struct shmem_call *call, long result)
{
    const struct hook_call *hooked = call->hooked;
    if (UNLIKELY(call->traits & SHMEM_INITIALIZES) &&
        !(call->traits & SHMEM_GIVES_ERROR && (int)result))
        finish_initializing(call);
    if (UNLIKELY(call->traits & SHMEM_ALLOCATES))
        symmetric_note_allocation((uint64_t)result);
    if (UNLIKELY(call->traits & SHMEM_MAKES_CONTEXT) && call->is_ready && !(int)result)
        pe_job_note_context(hooked);
    if (UNLIKELY(call->traits & SHMEM_FINALIZES))
        pe_job_end();
    if (call->sent_bytes)
        SLICE_ARGUMENT(call, ARG_SENT, ARGUMENT_AMOUNT, call->sent_bytes);
    if (call->received_bytes)
        SLICE_ARGUMENT(call, ARG_RECEIVED, ARGUMENT_AMOUNT, call->received_bytes);
    if (call->collective_id)
        SLICE_ARGUMENT(call, ARG_COMPLETES, ARGUMENT_KEY, call->collective_id);
    if (!call->is_ready || !shmem_has(hooked, ROLE_WATCHED))
        return;
    uint64_t index = call->traits & SHMEM_GIVES_INDEX && result > 0 ? (uint64_t)result : 0,
             address = (uint64_t)hooked->a + index * shmem_function_of(hooked)->element_bytes;
    SLICE_ARGUMENT(call, ARG_WATCHES, ARGUMENT_KEY,
                   symmetric_id(address, call->traits & SHMEM_OF_LOCK ? -1 : pe_job.pe));
}

static void tally_in_gap(const struct shmem_call *call, struct wire_tally *site, bool may_wait)
{
    uint64_t ticks = call->end_ticks - call->start_ticks;
    pe_tally_add(site, CALLS_TIME, ticks);
    if (!call->has_slice)
        count_call(site, call->sent_bytes, call->received_bytes);
    tally_changed(site);
    if (!may_wait && !call->has_slice && shmem_has(call->hooked, ROLE_PE) &&
        ticks * QUICK_CALLS_PER_MS < agent.options.ticks_per_ms)
        *quick_site_of(call->state, call->hooked) =
            (struct quick_site){.key = site_key(call->hooked),
                                .tally = site,
                                .bytes = bytes_of(call->hooked),
                                .call_ticks = ticks,
                                .calls_left = UNTIMED_CALLS};
}

static void end_call(struct shmem_call *call, long result)
{
    struct shmem_thread *state = call->state;
    bool watches = shmem_has(call->hooked, ROLE_WATCHED),
         may_wait = watches || call->traits & SHMEM_COLLECTIVE;
    uint64_t slice_ticks = call->start_ticks, since_ticks = watches && state->polls.start_ticks
                                                                ? state->polls.start_ticks
                                                                : call->start_ticks;
    // A call that outlasts its gap has waited in a stretch. A slice cannot begin in the past, so it
    // gets one without length that tells of the wait.
    if (call->is_in_gap && may_wait && UNLIKELY(call->end_ticks >= state->cap.gap_end_ticks)) {
        call->has_slice = true;
        emit_at(call->thread, RECORD_BEGIN, call->name, NULL, slice_ticks = call->end_ticks);
    }
    struct wire_tally *site =
        call->has_slice || call->is_in_gap ? site_of(call, call->end_ticks - since_ticks) : NULL;
    SLICE_ARGUMENT(call, ARG_SITE, ARGUMENT_SITE, site->self);
    if (since_ticks < slice_ticks)
        SLICE_ARGUMENT(call, ARG_POLLED, ARGUMENT_TICKS, slice_ticks - since_ticks);
    describe_end(call, result);
    if (call->is_in_gap)
        tally_in_gap(call, site, may_wait);
    if (watches && state->polls.start_ticks)
        poll_run_finish(&state->polls, call->start_ticks);
    state->polls.start_ticks = state->polls.untimed_left = 0;
    state->open->shared->completed_ticks = call->end_ticks;
    open_call_end(state->open);
    if (call->has_slice && HAS_NOTIFIER(slice_boundary))
        emit(call->thread, RECORD_END, call->name, &call->arguments);
    else if (call->has_slice)
        emit_at(call->thread, RECORD_END, call->name, &call->arguments, call->end_ticks);
}

static NOINLINE long observe(struct thread *thread, struct shmem_thread *state,
                             const struct hook_call *hooked)
{
    unsigned traits = shmem_function_of(hooked)->traits;
    struct poll_run *run = &state->polls;
    bool polls = traits & SHMEM_POLLS,
         is_timed = !polls || !run->untimed_left || !thread_is_recording(thread);
    struct shmem_call call;
    call.hooked = hooked;
    call.traits = traits;
    call.thread = thread;
    call.state = state;
    call.name = hook_name(&hooked->copy->hook, NAME_SHMEM);
    call.is_ready = pe_job_get_ready(traits);
    call.sent_bytes = traits & SHMEM_SENDS ? bytes_of(hooked) : 0;
    call.received_bytes = traits & SHMEM_RECEIVES ? bytes_of(hooked) : 0;
    call.collective_id = call.arguments.count = 0;
    call.start_ticks = is_timed ? ticks_now() : run->last_end_ticks;
    call.is_in_gap = call.is_ready && slice_cap_is_in_gap(&state->cap, call.start_ticks) &&
                     !(traits & (SHMEM_FINALIZES | SHMEM_ABORTS)) && thread_is_recording(thread);
    state->is_in_gap = call.is_in_gap;
    call.has_slice = !call.is_in_gap &&
                     (calls_are_followed() || state->calls_after_window < MPI_CALLS_AFTER_WINDOW);
    if (HAS_NOTIFIER(slice_boundary) && call.has_slice && !polls) {
        notify_slice_boundary_slowly(thread);
        call.start_ticks = ticks_now();
    }
    if (run->start_ticks && is_timed)
        poll_run_reach(run, call.start_ticks);
    if (!polls)
        begin_call(&call);

    if (UNLIKELY(traits & SHMEM_ABORTS))
        recorder_flush_before_abort();
    if (UNLIKELY(causal_page))
        delays_wait_begin();
    long result = hook_call_original_wide(hooked);
    if (UNLIKELY(causal_page))
        delays_wait_end(call.name ^ cpu_stack_pointer());

    bool has_failed = polls && poll_has_failed(traits, result);
    call.end_ticks = is_timed || !has_failed ? ticks_now() : call.start_ticks;
    if (UNLIKELY(!thread_recorded() || call.start_ticks < agent.joined_ticks))
        return result;
    if (has_failed) {
        fold_poll(&call, is_timed);
        return result;
    }
    if (!is_timed) {
        call.start_ticks = MAX(call.end_ticks - run->poll_ticks, call.start_ticks);
        poll_run_reach(run, call.start_ticks);
    }
    if (polls)
        begin_slice(&call);
    end_call(&call, result);
    return result;
}

// False if the call has to be timed.
static ALWAYS_INLINE bool count_untimed(struct thread *thread, struct shmem_thread *state,
                                        const struct hook_call *call)
{
    struct quick_site *site = quick_site_of(state, call);
    if (!state->is_in_gap || !site->calls_left || site->key != site_key(call) ||
        site->bytes != bytes_of(call) || !thread_is_recording(thread))
        return false;
    unsigned traits = shmem_function_of(call)->traits;
    uint64_t sent_bytes = traits & SHMEM_SENDS ? site->bytes : 0,
             received_bytes = traits & SHMEM_RECEIVES ? site->bytes : 0;
    site->calls_left--;
    count_call(site->tally, sent_bytes, received_bytes);
    pe_tally_add(site->tally, CALLS_TIME, site->call_ticks);
    tally_changed(site->tally);
    count_traffic(&state->peers, peer_of(call), sent_bytes, received_bytes);
    if (UNLIKELY(++state->cap.calls == CALLS_PER_CHECK))
        slice_cap_check(&state->cap, ticks_now());
    return true;
}

// The agent touches no floating-point register, so such arguments and results pass through it.
static long shmem_call(struct hook_call *call)
{
    struct thread *thread = thread_current();
    struct shmem_thread *state = thread ? shmem_state_of(thread) : NULL;
    uintptr_t sp = cpu_stack_pointer();
    if (state && UNLIKELY(!state->open))
        state->open = open_call_of(thread);
    if (!state || !state->open || sp < state->open->outermost_sp || pe_job_ends_again(call))
        return hook_call_original_wide(call);
    struct open_call *open = state->open;
    open->outermost_sp = sp;
    long result = count_untimed(thread, state, call) ? hook_call_original_wide(call)
                                                     : observe(thread, state, call);
    open->outermost_sp = 0;
    return result;
}

static void hook_if_of_shmem(const struct module *module)
{
    if (module_has_prefix(module, SHMEM_MODULES))
        shmem_functions_hook(shmem_call);
}
ON(module_load, hook_if_of_shmem, &agent.options.shmem);

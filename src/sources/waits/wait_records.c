#include "sources/waits/wait_records.h"

#include "agent/events/lane.h"
#include "agent/notifiers.h"
#include "agent/sampling/signal_mask.h"
#include "agent/sampling/stack.h"
#include "agent/state.h"
#include "bare/hash.h"

// A wait costs half as much as a slice, so at this price waits take a twentieth of the overhead
// cap.
#define SLICE_PRICES_PER_WAIT 10
// A thread may report this many ahead of its rate, so that short runs lose none.
#define WAIT_BURST 20000
// Once the budget is spent, waits are summed until it covers this many. Single waits then come in
// stretches without gaps, through which a path can be followed.
#define SHORTEST_STRETCH 1000
// Short enough for sums to tell the phases of a run apart.
#define LONGEST_SUM_MS 10
// The rest of the table is kept for sums without a waker, of which there is one for each site.
#define MOST_SUMS_WITH_WAKERS (WAIT_SUMS * 3 / 4)
// A walk takes some microseconds. Those for short waits come this rarely, and take 0.1% of the
// time.
#define WALK_PERIOD_MS 4
// New call sites may run ahead of that rate by so many walks.
#define NEW_SITE_BURST 100
// With so many numbers to choose from, the few sites of a loop do not displace each other.
#define SITE_CHOICES 4

struct wait_log {
    uintptr_t owner_sp; // of the code that is changing this; 0 if none is
    uint64_t paid_ticks, next_walk_ticks;
    bool is_summing;
    struct wait_sums *sums;
    uint32_t sum_count;
    uint64_t sums_since_ticks;
    uint64_t sites[WAIT_SITES]; // the identity of each that the recorder has a stack for
};

THREAD_STATE(struct wait_log, log_of);

static void append(struct thread *thread, const struct record_wait *wait,
                   const struct walked_stack *stack, uint64_t ticks)
{
    size_t stack_bytes = stack ? stack->count * sizeof *stack->addresses : 0,
           bytes = record_bytes_for(sizeof *wait + stack_bytes);
    struct lane *lane = lane_claim(thread);
    struct record *record = lane ? lane_reserve(thread, lane, bytes) : NULL;
    if (!record)
        return;
    *record = record_make(RECORD_WAIT, 0, sizeof *wait + stack_bytes, ticks);
    struct record_wait *payload = (struct record_wait *)(record + 1);
    *payload = *wait;
    if (stack) {
        payload->stack_flags = (uint8_t)stack->flags;
        memcpy(payload + 1, stack->addresses, stack_bytes);
    }
    lane_commit(lane, bytes);
}

static void sums_flush(struct thread *thread, struct wait_log *log, uint64_t ticks)
{
    for (size_t i = 0; log->sum_count && i < WAIT_SUMS; i++) {
        struct record_wait *sum = &log->sums->items[i];
        if (sum->count)
            append(thread, sum, NULL, ticks);
        sum->count = 0;
    }
    log->sum_count = 0;
}

static bool sums_make(struct wait_log *log)
{
    struct arena_view *arena = &agent.session->arena;
    arena_ref ref = arena_carve(arena, sizeof *log->sums);
    if ((log->sums = arena_at(arena, ref, sizeof *log->sums)))
        this_thread_session->wait_state->sums = ref;
    return log->sums;
}

// The sum that the wait belongs to, or a free one; NULL if there is neither.
static struct record_wait *sum_for(struct wait_log *log, const struct record_wait *wait)
{
    uint64_t hash = hash_word(wait->wake.thread ^ (uint64_t)wait->site << 24);
    for (size_t i = 0; i < WAIT_SUMS; i++) {
        struct record_wait *sum = &log->sums->items[(hash + i) % WAIT_SUMS];
        if (!sum->count || (sum->wake.thread == wait->wake.thread && sum->site == wait->site &&
                            sum->kind == wait->kind))
            return sum;
    }
    return NULL;
}

static bool sums_add(struct wait_log *log, struct record_wait *wait)
{
    if (!log->sums && !sums_make(log))
        return false;
    struct record_wait *sum = sum_for(log, wait);
    if (sum && !sum->count && log->sum_count >= MOST_SUMS_WITH_WAKERS) {
        wait->wake = (struct wake){0};
        sum = sum_for(log, wait);
    }
    if (!sum)
        return false;
    if (!sum->count) {
        log->sums_since_ticks = log->sum_count++ ? log->sums_since_ticks : wait->start_ticks;
        *sum = *wait;
        sum->flags |= WAIT_SUM;
        return true;
    }
    sum->end_ticks = wait->end_ticks;
    sum->waited_ticks += wait->waited_ticks;
    sum->wake.ticks = wait->wake.ticks;
    sum->object = sum->object == wait->object ? sum->object : 0;
    sum->count++;
    return true;
}

static bool sums_are_due(const struct wait_log *log, uint64_t ticks)
{
    return log->sum_count &&
           ticks - log->sums_since_ticks > LONGEST_SUM_MS * agent.options.ticks_per_ms;
}

// A token bucket, like that of slices.
static bool single_is_affordable(struct wait_log *log, uint64_t ticks)
{
    uint64_t price = agent.options.slice_price_ticks * SLICE_PRICES_PER_WAIT,
             paid = MAX(log->paid_ticks, ticks);
    log->is_summing =
        paid - ticks > price * (log->is_summing ? WAIT_BURST - SHORTEST_STRETCH : WAIT_BURST);
    if (!log->is_summing)
        log->paid_ticks = price ? paid + price : 0;
    return !log->is_summing;
}

struct walked_wait {
    struct stack_event event;
    const struct record_wait *wait;
};

static void walk_and_append(void *argument)
{
    const struct walked_wait *walked = argument;
    struct walked_stack stack = stack_walk(&walked->event);
    stack.flags |= STACK_OF_CALL;
    append(walked->event.thread, walked->wait, &stack, walked->wait->end_ticks);
}

static NOINLINE void append_with_stack(struct thread *thread, const struct record_wait *wait,
                                       uint64_t function)
{
    uint64_t mask = signals_block_all();
    struct registers registers;
    registers_from_here(&registers);
    struct walked_wait walked = {.wait = wait};
    walked.event.thread = thread;
    walked.event.innermost = function;
    walked.event.registers = &registers;
    stack_switch(thread, walk_and_append, &walked);
    signals_restore(mask);
}

static bool walk_is_affordable(struct wait_log *log, bool is_new_site, uint64_t ticks)
{
    uint64_t period = WALK_PERIOD_MS * agent.options.ticks_per_ms;
    if (ticks + (is_new_site ? NEW_SITE_BURST * period : 0) < log->next_walk_ticks)
        return false;
    log->next_walk_ticks = MAX(log->next_walk_ticks, ticks) + period;
    return true;
}

// For waits whose stack is not known, since new call sites came faster than they can be walked.
#define NO_SITE 0

// The site's number, or else the one to give it: a free one among a few, if there is one.
static size_t site_for(const struct wait_log *log, uint64_t identity)
{
    for (size_t i = 0; i < SITE_CHOICES; i++) {
        size_t site = 1 + (identity + i) % (WAIT_SITES - 1);
        if (log->sites[site] == identity || !log->sites[site])
            return site;
    }
    return 1 + (identity + log->next_walk_ticks % SITE_CHOICES) % (WAIT_SITES - 1);
}

// Without a walk, a site's stack is only the call itself.
static void append_with_call(struct thread *thread, const struct record_wait *wait,
                             const struct wait_report *report)
{
    const uint64_t addresses[] = {report->function, report->caller - 1};
    size_t first = !report->function;
    append(thread, wait,
           &(struct walked_stack){.addresses = addresses + first,
                                  .count = COUNT_OF(addresses) - first,
                                  .flags = STACK_CUT | STACK_OF_CALL},
           wait->end_ticks);
}

static void log_add(struct thread *thread, struct wait_log *log, const struct wait_report *report,
                    struct record_wait *wait, bool needs_own_stack)
{
    // An interpreter's position costs more than a sum. There, the walks sample it.
    uint64_t ticks = report->end_ticks,
             identity = hash_word(report->caller ^ cpu_stack_pointer() << 20) ^ report->function ^
                        (log->is_summing ? 0 : stack_position(thread));
    size_t site = site_for(log, identity);
    bool is_new = log->sites[site] != identity,
         walks = needs_own_stack || walk_is_affordable(log, is_new, ticks),
         is_single = walks || single_is_affordable(log, ticks);
    if (sums_are_due(log, ticks) || (is_new && is_single))
        sums_flush(thread, log, ticks);
    wait->site = (uint8_t)(is_new && !is_single ? NO_SITE : site);
    if (is_single)
        log->sites[site] = identity;
    if (walks) {
        log->next_walk_ticks =
            MAX(log->next_walk_ticks, ticks + WALK_PERIOD_MS * agent.options.ticks_per_ms);
        append_with_stack(thread, wait, report->function);
    } else if (is_single && is_new) {
        append_with_call(thread, wait, report);
    } else if (is_single || !sums_add(log, wait)) {
        append(thread, wait, NULL, ticks);
    }
}

// False in a signal handler that has interrupted the owner. One that has left by siglongjmp was
// deeper in the stack.
static bool log_claim(struct wait_log *log)
{
    uintptr_t sp = cpu_stack_pointer();
    if (log->owner_sp && (sp < log->owner_sp || !thread_stack_holds(this_thread, sp)))
        return false;
    log->owner_sp = sp;
    SIGNAL_FENCE();
    return true;
}

static void log_release(struct wait_log *log)
{
    SIGNAL_FENCE();
    log->owner_sp = 0;
}

void wait_record(struct thread *thread, const struct wait_report *report, uint64_t slept_ns)
{
    uint64_t threshold = agent.options.wait_threshold_ticks;
    if (!threshold || !thread_is_recording(thread) || !session_alive())
        return;
    struct record_wait wait = {.start_ticks = report->start_ticks,
                               .end_ticks = report->end_ticks,
                               .waited_ticks = report->end_ticks - report->start_ticks,
                               .slept_ns = slept_ns,
                               .object = report->object,
                               .wake = report->wake,
                               .count = 1,
                               .kind = (uint8_t)report->kind,
                               .flags = (uint8_t)report->flags,
                               .site = NO_SITE};
    bool needs_own_stack = slept_ns || wait.waited_ticks >= threshold;
    struct wait_log *log = report->kind == WAIT_START ? NULL : log_of(thread);
    if (log && log_claim(log)) {
        log_add(thread, log, report, &wait, needs_own_stack);
        log_release(log);
    } else if (needs_own_stack) {
        append_with_stack(thread, &wait, report->function);
    } else {
        append(thread, &wait, NULL, report->end_ticks);
    }
}

static void flush_own_sums(bool only_if_due)
{
    struct thread *thread = thread_recorded();
    struct wait_log *log = thread ? log_of_if_made(thread) : NULL;
    if (!log || !log->sum_count || !log_claim(log))
        return;
    uint64_t ticks = ticks_now();
    if (!only_if_due || sums_are_due(log, ticks))
        sums_flush(thread, log, ticks);
    log_release(log);
}

// The thread may have stopped waiting, and gone on to work.
static void flush_after_sample(struct thread *thread, UNUSED bool recorded)
{
    const struct wait_log *log = log_of_if_made(thread);
    if (log && !log->owner_sp && !this_thread_session->lane[0].owner_sp)
        flush_own_sums(true);
}
ON(after_sample, flush_after_sample, IN_EVERY_SESSION);

// The next thread may take over the wait state before the recorder has looked at it.
static void flush_at_end(UNUSED struct record_usage *usage)
{
    flush_own_sums(false);
}
ON(thread_usage, flush_at_end, IN_EVERY_SESSION);

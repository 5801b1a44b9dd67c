#include "recorder/events/waits.h"

#include "binary/elf/elf_image.h"
#include "recorder/events/off_cpu.h"
#include "recorder/symbols/stacks.h"

struct thread_waits {
    struct site_stack {
        uint32_t stack;
        bool cut;
    } sites[WAIT_SITES]; // the first never has one
};

// These are reported even if the waker came first.
static bool may_follow_waker(enum wait_kind kind)
{
    return kind == WAIT_START || kind == WAIT_JOIN || kind == WAIT_CHILD;
}

static void emit(struct sink *out, const struct process *process, struct traced_thread *thread,
                 const struct record_wait *record, struct site_stack site, uint64_t reported_ns)
{
    struct wait wait = {.kind = record->kind,
                        .flags = record->flags,
                        .start_ns = timebase_ns(&out->time, record->start_ticks),
                        .end_ns = MIN(timebase_ns(&out->time, record->end_ticks), reported_ns),
                        .object = record->object,
                        .count = record->count,
                        .waited_ns = ticks_scaled(record->waited_ticks, out->time.latest.slope)};
    struct event event = {.kind = EVENT_BLOCKED,
                          .id = site.stack,
                          .detail = site.cut,
                          .ns = reported_ns,
                          .value = record->slept_ns};
    if (!(wait.flags & WAIT_SUM))
        off_cpu_reconcile(out, thread, &event, &wait);
    if (record->wake.thread) {
        uint64_t ns = timebase_ns(&out->time, MIN(record->wake.ticks, record->end_ticks));
        wait.waker_ns = may_follow_waker(wait.kind) ? ns : MAX(ns, wait.start_ns);
        wait.waker = track_of_waker(out, process->all, record->wake.thread, ns);
        wait.waker = wait.waker == thread->track ? 0 : wait.waker;
    }
    if (event.value || !(wait.flags & WAIT_PART))
        thread_emit_wait(out, thread, LANE_FOR_WAITS, event, wait);
}

static bool is_sound(const struct record_wait *record)
{
    return record->kind < WAIT_KIND_COUNT && record->site < WAIT_SITES &&
           record->start_ticks <= record->end_ticks;
}

bool waits_take(struct sink *out, struct stacks *stacks, struct process *process,
                struct traced_thread *thread, struct bytes payload, uint64_t reported_ns)
{
    struct record_wait record;
    if (!ELF_ITEM(payload, 0, &record) || !is_sound(&record))
        return false;
    struct site_stack unkept = {0},
                      *site = record.site ? &STATE_OF(thread->waits)->sites[record.site] : &unkept;
    size_t count = (payload.size - sizeof record) / sizeof(uint64_t);
    if (count)
        *site = (struct site_stack){
            .stack = stack_intern_timed(stacks, process,
                                        (const uint64_t *)(payload.data + sizeof record), count,
                                        record.stack_flags, record.slept_ns),
            .cut = record.stack_flags & STACK_CUT};
    emit(out, process, thread, &record, *site, reported_ns);
    return true;
}

void waits_end_thread(struct sink *out, struct process *process, struct traced_thread *thread)
{
    const struct wait_sums *sums =
        thread->waits && !thread->has_exited
            ? arena_at(&process->space.arena, off_cpu_wait_state(process, thread).sums,
                       sizeof *sums)
            : NULL;
    uint64_t now_ticks = timebase_ticks_now(&out->time);
    for (size_t i = 0; sums && i < WAIT_SUMS; i++) {
        struct record_wait sum = sums->items[i];
        if (sum.count && is_sound(&sum) && sum.end_ticks <= now_ticks)
            emit(out, process, thread, &sum, thread->waits->sites[sum.site],
                 timebase_ns(&out->time, sum.end_ticks));
    }
    free(thread->waits);
}

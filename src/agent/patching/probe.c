#include "agent/patching/probe.h"

#include "agent/events/lane.h"
#include "agent/notifiers.h"
#include "agent/patching/patch.h"
#include "agent/sampling/signal_mask.h"
#include "arch/agent/probe_layout.h"

_Static_assert(offsetof(struct record, detail_low) == PROBE_RECORD_SP_OFFSET &&
                   offsetof(struct record, ticks_low) == PROBE_RECORD_TICKS_OFFSET &&
                   sizeof(struct record) == PROBE_RECORD_BYTES,
               "the probes' assembly writes records");

// In the processor's probes.S.
__attribute__((visibility("hidden"))) extern const char probe_event[], probe_count[], probe_slow[],
    probe_jump[];

__attribute__((visibility("hidden"))) void probe_repeat(uint64_t routine, uint64_t times);

// The fastest of several short rounds is taken, since any one may be interrupted.
#define CALIBRATION_PROBES 128
#define CALIBRATION_ROUNDS 8

// What the assembly calls when it cannot append by itself. `target` is that of a tail jump, or 0.
__attribute__((visibility("hidden"))) void probe_record(uint32_t tag, uint64_t sp, uint64_t target);

uint64_t probe_routine(enum plan_slot slot)
{
    if (slot == PLAN_SLOT_EVENT)
        return (uintptr_t)(agent.options.use_cycle_counter && !HAS_NOTIFIER(slice_boundary)
                               ? probe_event
                               : probe_slow);
    return (uintptr_t)(slot == PLAN_SLOT_JUMP ? probe_jump : probe_count);
}

void probe_calibrate(void)
{
    static struct {
        struct record records[CALIBRATION_PROBES];
        struct block_tail tail;
    } block;
    static struct thread_session thread_session;
    static struct thread thread = {.session = &thread_session};
    struct arena_header *header = arena_header(&agent.session->arena);
    if (header->probe_milliticks)
        return;

    uint64_t mask = signals_block_all(), least_ticks = UINT64_MAX;
    struct thread_session *own = this_thread_session;
    this_thread_session = &thread_session;
    thread_session.thread = &thread;
    for (int i = 0; i < CALIBRATION_ROUNDS; i++) {
        thread_session.lane[0] =
            (struct lane){.left = -(int64_t)sizeof block.records, .tail = &block.tail};
        uint64_t start = ticks_now();
        probe_repeat(probe_routine(PLAN_SLOT_EVENT), CALIBRATION_PROBES);
        uint64_t ticks = ticks_now() - start;
        least_ticks = MIN(least_ticks, ticks);
    }
    this_thread_session = own;
    signals_restore(mask);
    STORE(header->probe_milliticks, least_ticks * 1000 / CALIBRATION_PROBES);
}

void probe_record(uint32_t tag, uint64_t sp, uint64_t target)
{
    struct thread *thread = thread_current();
    if (!thread && !session_alive() && !agent.session->probes_are_off) {
        uint64_t mask = signals_block_all();
        patch_apply_commands();
        signals_restore(mask);
    }
    if (!thread || !calls_are_followed())
        return;

    if (HAS_NOTIFIER(slice_boundary) && thread->tid)
        notify_slice_boundary_slowly(thread);
    size_t bytes = target ? 2 * RECORD_BYTES : RECORD_BYTES;
    struct lane *lane = lane_claim(thread);
    struct record *record = lane ? lane_reserve(thread, lane, bytes) : NULL;
    if (!record)
        return;
    uint64_t ticks = ticks_now();
    if (target)
        *record++ = record_make(RECORD_TAIL_TARGET, 0, target, ticks);
    *record = record_make(RECORD_PROBE, tag >> RECORD_KIND_BITS, sp, ticks);
    lane_commit(lane, bytes);
}

#include "agent/probe.h"

#include "agent/lane.h"
#include "agent/meters.h"
#include "agent/patch.h"
#include "agent/signals.h"

// In probe_x86_64.S.
__attribute__((visibility("hidden"))) extern const char probe_event[], probe_count[], probe_slow[],
    probe_jump[];

__attribute__((visibility("hidden"))) void probe_rehearse(uint64_t routine, uint64_t times);

#define REHEARSAL_PROBES 128
#define REHEARSALS 8

// What the assembly calls when it cannot append by itself. `target` is that of a tail jump, or 0.
__attribute__((visibility("hidden"))) void probe_record(uint32_t tag, uint64_t sp, uint64_t target);

uint64_t probe_routine(enum plan_slot slot)
{
    if (slot == PLAN_SLOT_EVENT)
        return (uintptr_t)(agent.options.use_cycle_counter && !agent.options.meters_regions
                               ? probe_event
                               : probe_slow);
    return (uintptr_t)(slot == PLAN_SLOT_JUMP ? probe_jump : probe_count);
}

void probe_calibrate(void)
{
    static struct {
        struct record records[REHEARSAL_PROBES];
        struct block_tail tail;
    } block;
    static struct lanes lanes;
    static struct thread thread = {.lanes = &lanes};
    struct arena_header *header = arena_header(&agent.session->arena);
    if (header->probe_milliticks)
        return;

    uint64_t mask = signals_block_all(), least_ticks = UINT64_MAX;
    struct lanes *own = this_lanes;
    this_lanes = &lanes;
    lanes.thread = &thread;
    for (int i = 0; i < REHEARSALS; i++) {
        lanes.lane[0] = (struct lane){.left = -(int64_t)sizeof block.records, .tail = &block.tail};
        uint64_t start = ticks_now();
        probe_rehearse(probe_routine(PLAN_SLOT_EVENT), REHEARSAL_PROBES);
        uint64_t ticks = ticks_now() - start;
        least_ticks = MIN(least_ticks, ticks);
    }
    this_lanes = own;
    signals_restore(mask);
    STORE(header->probe_milliticks, least_ticks * 1000 / REHEARSAL_PROBES);
}

void probe_record(uint32_t tag, uint64_t sp, uint64_t target)
{
    struct thread *thread = thread_current();
    if (!thread && !session_alive() && !agent.session->wound_down) {
        uint64_t mask = signals_block_all();
        patch_follow_orders();
        signals_restore(mask);
    }
    if (!thread || !thread_is_recording(thread))
        return;

    if (agent.options.meters_regions && thread->tid)
        meters_charge_region(thread);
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

#include <inttypes.h>

#include "analysis/findings/findings.h"
#include "analysis/tally_rows.h"
#include "base/units.h"

struct lock {
    uint64_t waits, wait_ns, hold_ns;
    const struct tally_row *holder, *waiter; // the worst of each
};

static void report(struct evidence *evidence, const struct lock *lock)
{
    // The share of the threads' time that went on waiting for it.
    uint64_t cost_ns = (uint64_t)((__uint128_t)evidence->wall_ns * lock->wait_ns /
                                  MAX(lock->wait_ns + MAX(evidence->cpu_ns, lock->hold_ns), 1));
    if (!lock->holder || MIN(cost_ns, lock->wait_ns) < evidence->notable_ns)
        return;
    const struct stack_text *held = &lock->holder->text;
    evidence_report(
        evidence,
        (struct finding){"contended_lock", text_copy(lock->holder->subject),
                         text_format("Threads waited %s for the %s %s, %" PRIu64
                                     " times, most in %s. It was held by %s.",
                                     format_ns((double)lock->wait_ns).text, lock->holder->name,
                                     lock->holder->subject, lock->waits, lock->waiter->text.site,
                                     *held->site ? held->site : "an unknown place"),
                         "Move work out of the critical section, or give each part of the data a "
                         "lock of its own.",
                         MIN(cost_ns, lock->wait_ns), held->function, held->file, held->line});
}

// Conditions, semaphores and barriers have no holder.
void rule_contended_lock(struct evidence *evidence)
{
    SCOPED(tally_rows_free) struct tally_rows sums;
    SCOPED(map_free) struct map index = {0};
    VEC(struct lock) locks = {0};
    tally_rows_sum(&sums, evidence->profile, TALLY_LOCK, 0);
    VEC_EACH (row, sums.rows) {
        if (!map_get(&index, (uintptr_t)row->subject)) {
            VEC_PUSH(locks, {.waiter = row});
            map_put(&index, (uintptr_t)row->subject, locks.count);
        }
        struct lock *lock = &locks.items[map_get(&index, (uintptr_t)row->subject) - 1];
        lock->waits += row->values[LOCK_WAITS];
        lock->wait_ns += row->values[LOCK_WAIT_TIME];
        lock->hold_ns += row->values[LOCK_HOLD_TIME];
        lock->waiter =
            row->values[LOCK_WAIT_TIME] > lock->waiter->values[LOCK_WAIT_TIME] ? row : lock->waiter;
        lock->holder = row->values[LOCK_CAUSED_TIME] >
                               (lock->holder ? lock->holder->values[LOCK_CAUSED_TIME] : 0)
                           ? row
                           : lock->holder;
    }
    VEC_EACH (lock, locks)
        report(evidence, lock);
    VEC_FREE(locks);
}

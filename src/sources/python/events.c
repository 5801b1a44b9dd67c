#include "sources/python/events.h"

#include "agent/events/lane.h"
#include "agent/sampling/signal_mask.h"
#include "agent/sampling/stack.h"

// A report takes up to half a microsecond. Events of 100 microseconds always get one, and the
// shorter ones share five each millisecond, so that it all stays under 0.5%.
#define LONG_EVENTS_PER_MS 10
#define SHORT_REPORTS_PER_MS 5
#define SHORT_REPORT_BURST 5000

bool python_event_admit(struct event_series *series, uint64_t start_ticks, uint64_t end_ticks,
                        struct record_python *record)
{
    uint64_t ticks = end_ticks - start_ticks;
    bool is_long = ticks >= agent.options.ticks_per_ms / LONG_EVENTS_PER_MS;
    if (!is_long &&
        !allowance_take(&series->allowance, end_ticks, SHORT_REPORTS_PER_MS, SHORT_REPORT_BURST)) {
        series->folded_count++;
        series->folded_ticks += ticks;
        return false;
    }
    memset(record, 0, sizeof *record);
    record->ticks = ticks;
    if (!is_long) {
        record->folded_count = series->folded_count;
        record->folded_ticks = series->folded_ticks;
        series->folded_count = series->folded_ticks = 0;
    }
    return true;
}

struct report {
    struct stack_event event;
    enum python_event_kind kind;
    const struct record_python *record;
};

static void append(void *argument)
{
    const struct report *report = argument;
    struct thread *thread = report->event.thread;
    struct walked_stack stack = {.count = 0};
    if (report->event.registers)
        stack = stack_walk(&report->event);
    size_t stack_bytes = stack.count * sizeof *stack.addresses,
           payload_bytes = sizeof *report->record + stack_bytes;
    struct lane *lane = lane_claim(thread);
    struct record *record =
        lane ? lane_reserve(thread, lane, record_bytes_for(payload_bytes)) : NULL;
    if (!record)
        return;
    *record = record_make(RECORD_WAIT, PAYLOAD_PYTHON_EVENT + report->kind, payload_bytes,
                          report->event.ticks);
    struct record_python *payload = memcpy(record + 1, report->record, sizeof *payload);
    if (stack_bytes)
        memcpy(payload + 1, stack.addresses, stack_bytes);
    lane_commit(lane, record_bytes_for(payload_bytes));
}

void python_event_report(struct thread *thread, enum python_event_kind kind, uint64_t end_ticks,
                         const struct record_python *record, bool with_stack)
{
    struct report report = {
        .event = {.thread = thread, .ticks = end_ticks}, .kind = kind, .record = record};
    if (!with_stack) {
        append(&report);
        return;
    }
    uint64_t mask = signals_block_all();
    struct registers registers;
    registers_from_here(&registers);
    report.event.registers = &registers;
    stack_switch(thread, append, &report);
    signals_restore(mask);
}

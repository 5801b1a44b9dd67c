// The one form of a wait, whatever its source: the arguments of an EVENT_BLOCKED.
//
// The event's value is the sleep that is charged to its stack. That is 0 for a wait that spins, and
// the sleep of short waits is sampled, so the wait's length is not to be taken from it.
#pragma once
#include "bare/waits.h"
#include "capture/event.h"

struct wait {
    enum wait_kind kind;
    uint32_t flags;
    uint64_t start_ns, end_ns; // only a sum is reported later than its end
    uint64_t object;           // an address, an inode or a pid; 0 if none
    uint32_t waker;            // the track that ended it, or 0
    uint64_t waker_ns; // when: at most the end. Before the start only for a start, join or child
    uint64_t count, waited_ns; // 1 and its length, unless it is a sum
};

// Times are coded as distances, so they hold when the event is moved to another clock.
static inline void wait_write(struct buffer *out, const struct wait *wait, uint64_t reported_ns)
{
    const uint64_t fields[] = {wait->kind,
                               wait->flags,
                               wait->object,
                               wait->waker,
                               excess(wait->end_ns, wait->start_ns),
                               wait->waker ? excess(wait->end_ns, wait->waker_ns) : 0,
                               excess(reported_ns, wait->end_ns),
                               wait->count,
                               wait->waited_ns};
    size_t count = COUNT_OF(fields) - (wait->flags & WAIT_SUM ? 0 : 3);
    for (size_t i = 0; i < count; i++)
        buffer_varint(out, fields[i]);
}

// Captures of version 1 have only the sleep.
static inline struct wait wait_read(const struct event *event)
{
    struct wait wait = {.end_ns = event->ns, .count = 1};
    uint64_t length_ns = event->value, latency_ns = 0;
    struct cursor in = cursor_over(event->arguments);
    if (event->arguments.size) {
        uint64_t kind = cursor_varint(&in);
        wait.kind = kind < WAIT_KIND_COUNT ? (enum wait_kind)kind : WAIT_UNKNOWN;
        wait.flags = (uint32_t)cursor_varint(&in);
        wait.object = cursor_varint(&in);
        wait.waker = (uint32_t)cursor_varint(&in);
        length_ns = cursor_varint(&in);
        latency_ns = cursor_varint(&in);
    }
    wait.waited_ns = length_ns;
    if (wait.flags & WAIT_SUM) {
        wait.end_ns = excess(event->ns, cursor_varint(&in));
        wait.count = cursor_varint(&in);
        wait.waited_ns = cursor_varint(&in);
    }
    wait.start_ns = excess(wait.end_ns, length_ns);
    wait.waited_ns = MIN(wait.waited_ns, wait.end_ns - wait.start_ns);
    wait.waker_ns = wait.waker ? excess(wait.end_ns, latency_ns) : 0;
    return wait;
}

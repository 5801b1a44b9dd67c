// Events, and how a run of them from one track is coded.
//
// What repeats (kinds, names, stack pointers) and what does not (times, values) go into separate
// columns, which compress far better apart. Kinds are only added at the end.
#pragma once
#include "bare/vocabulary.h"
#include "base/buffer.h"

enum event_kind {
    EVENT_ENTER,     // id: a function or loop. sp
    EVENT_EXIT,      // likewise
    EVENT_TAIL_EXIT, // likewise. detail: the name of the function that it jumps to, or 0
    EVENT_UNWOUND,   // the stack has been unwound to sp
    EVENT_BEGIN,     // id: a region. arguments
    EVENT_END,       // id: a region, or 0 for the innermost. arguments
    EVENT_INSTANT,   // id: its function. arguments
    EVENT_COUNTER,   // id: a counter. value: a double
    EVENT_SAMPLE,    // id: a stack. value: CPU time in ns. detail: 1 if the stack is cut short
    EVENT_BLOCKED,   // likewise, with the time slept until now. arguments: see wait.h
    EVENT_DETAIL,    // more arguments for the innermost slice
    EVENT_SWITCH,  // detail: 1 if recording starts on this track and those below it, 0 if it stops
    EVENT_DEMOTED, // id: a function whose probes this process has lost
    EVENT_LOSS,    // value: how many events were dropped
    EVENT_CLOSE,   // the thread ends, or runs a new program on `value` bytes of stack below sp
    EVENT_CHARGE,  // id: a sample's stack, or 0 for the innermost slice. arguments: amounts
    EVENT_OPERATION, // id: its function. arguments: see operation.h. The time is that of its report
    EVENT_FIBER, // the thread leaves the stack `sp` for the stack `value`. detail: 1 if that is new
    EVENT_RUNNING, // id: the Python function at depth `detail` of the stack; 0 if that ends there
    EVENT_PYTHON,  // id: a stack. The rest is in python_event.h
    EVENT_KINDS,
};

struct event {
    enum event_kind kind;
    uint32_t id, track, detail;
    uint64_t ns, sp, value;
    struct bytes arguments;
};

struct argument {
    uint64_t name, type, value;
    struct bytes text;
};

static ALWAYS_INLINE void argument_write(struct buffer *out, const struct argument *argument)
{
    uint8_t *at = buffer_room(out, 3 * VARINT_MAX_BYTES);
    at = varint_write(varint_write(at, argument->name), argument->type);
    at =
        varint_write(at, argument->type == ARGUMENT_STRING ? argument->text.size : argument->value);
    out->count = (size_t)(at - out->items);
    if (argument->type == ARGUMENT_STRING)
        buffer_append(out, argument->text.data, argument->text.size);
}

// False at the end.
static ALWAYS_INLINE bool argument_read(struct cursor *in, struct argument *argument)
{
    if (!cursor_left(in))
        return false;
    *argument = (struct argument){.name = cursor_varint(in)};
    argument->type = cursor_varint(in);
    argument->value = cursor_varint(in);
    if (argument->type == ARGUMENT_STRING)
        argument->text = cursor_bytes(in, argument->value);
    return !in->failed;
}

#define EVENT_KIND_BITS 5

struct event_encoder {
    struct buffer shapes, numbers;
    uint64_t first_ns, last_ns, last_sp;
    uint32_t count;
};

// A run of events of the kinds that probes make: the recorder's inner loop keeps it in registers.
struct probe_run {
    uint8_t *shapes, *numbers;
    uint64_t first_ns, last_ns, last_sp;
    uint32_t count;
};

static ALWAYS_INLINE struct probe_run probe_run_begin(struct event_encoder *encoder,
                                                      size_t most_events)
{
    return (struct probe_run){
        .shapes = buffer_room(&encoder->shapes, most_events * 3 * VARINT_MAX_BYTES),
        .numbers = buffer_room(&encoder->numbers, most_events * VARINT_MAX_BYTES),
        .first_ns = encoder->first_ns,
        .last_ns = encoder->last_ns,
        .last_sp = encoder->last_sp,
        .count = encoder->count};
}

// For any event but the first. The caller raises `count`.
static ALWAYS_INLINE void probe_run_append(struct probe_run *run, enum event_kind kind, uint32_t id,
                                           uint64_t ns, uint64_t sp)
{
    ns = MAX(ns, run->last_ns);
    run->shapes = varint_write(run->shapes, (uint64_t)id << EVENT_KIND_BITS | kind);
    run->shapes = varint_write(run->shapes, zigzag_encode((int64_t)(sp - run->last_sp)));
    run->numbers = varint_write(run->numbers, ns - run->last_ns);
    run->last_ns = ns;
    run->last_sp = sp;
}

static ALWAYS_INLINE void probe_run_add(struct probe_run *run, enum event_kind kind, uint32_t id,
                                        uint64_t ns, uint64_t sp, uint32_t callee)
{
    if (UNLIKELY(!run->count++))
        run->first_ns = run->last_ns = MAX(ns, run->last_ns);
    probe_run_append(run, kind, id, ns, sp);
    if (kind == EVENT_TAIL_EXIT)
        run->shapes = varint_write(run->shapes, callee);
}

// A beginning or an end without arguments.
static ALWAYS_INLINE void probe_run_add_region(struct probe_run *run, enum event_kind kind,
                                               uint32_t id, uint64_t ns)
{
    probe_run_add(run, kind, id, ns, run->last_sp, 0);
    *run->shapes++ = 0;
}

static ALWAYS_INLINE void probe_run_end(const struct probe_run *run, struct event_encoder *encoder)
{
    encoder->shapes.count = (size_t)(run->shapes - encoder->shapes.items);
    encoder->numbers.count = (size_t)(run->numbers - encoder->numbers.items);
    encoder->first_ns = run->first_ns;
    encoder->last_ns = run->last_ns;
    encoder->last_sp = run->last_sp;
    encoder->count = run->count;
}

// Time never runs backwards within an encoder: an early event is moved up.
void event_encode(struct event_encoder *encoder, const struct event *event);
// Moves the events so far into `out`, and gives the size of the first column there.
size_t event_encoder_take(struct event_encoder *encoder, struct buffer *out);

struct event_decoder {
    struct cursor shapes, numbers;
    struct event event;
};

void event_decoder_begin(struct event_decoder *decoder, struct bytes coded, uint32_t track,
                         uint64_t first_ns);
bool event_decode_extras(struct event_decoder *decoder);

// What all kinds of events have.
static ALWAYS_INLINE void event_decode_head(struct event_decoder *decoder)
{
    struct event *event = &decoder->event;
    uint64_t head = cursor_varint(&decoder->shapes);
    event->kind = (enum event_kind)(head % (1 << EVENT_KIND_BITS));
    event->id = (uint32_t)(head >> EVENT_KIND_BITS);
    event->sp += (uint64_t)zigzag_decode(cursor_varint(&decoder->shapes));
    event->ns += cursor_varint(&decoder->numbers);
}

// False at the end, and at anything that makes no sense.
static ALWAYS_INLINE bool event_decode(struct event_decoder *decoder)
{
    struct event *event = &decoder->event;
    if (!cursor_left(&decoder->shapes))
        return false;
    event_decode_head(decoder);
    if (event->kind > EVENT_EXIT)
        return event_decode_extras(decoder);
    event->detail = 0;
    event->value = 0;
    event->arguments = (struct bytes){0};
    return !decoder->shapes.failed && !decoder->numbers.failed;
}

// For looking ahead with a copy of a decoder. False unless the next event is an entry or an exit.
static ALWAYS_INLINE bool event_decode_call(struct event_decoder *copy)
{
    event_decode_head(copy);
    return copy->event.kind <= EVENT_EXIT && !copy->shapes.failed && !copy->numbers.failed;
}

// Moves the decoder past the events that its copy has read.
static ALWAYS_INLINE void event_decoder_catch_up(struct event_decoder *decoder,
                                                 const struct event_decoder *copy)
{
    decoder->shapes.at = copy->shapes.at;
    decoder->numbers.at = copy->numbers.at;
    decoder->event.ns = copy->event.ns;
    decoder->event.sp = copy->event.sp;
}

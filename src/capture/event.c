#include "capture/event.h"

enum { HAS_DETAIL = 1, HAS_VALUE = 2, HAS_ARGUMENTS = 4 };

// In the coded detail of an EVENT_BLOCKED, which had no arguments in version 1.
#define DETAIL_HAS_WAIT 2u

// Every event has a kind, an id, a stack pointer and a time.
static const uint8_t extras[EVENT_KINDS] = {
    [EVENT_TAIL_EXIT] = HAS_DETAIL,
    [EVENT_BEGIN] = HAS_ARGUMENTS,
    [EVENT_END] = HAS_ARGUMENTS,
    [EVENT_INSTANT] = HAS_ARGUMENTS,
    [EVENT_COUNTER] = HAS_VALUE,
    [EVENT_SAMPLE] = HAS_VALUE | HAS_DETAIL,
    [EVENT_BLOCKED] = HAS_VALUE | HAS_DETAIL,
    [EVENT_DETAIL] = HAS_ARGUMENTS,
    [EVENT_CHARGE] = HAS_ARGUMENTS,
    [EVENT_OPERATION] = HAS_ARGUMENTS,
    [EVENT_SWITCH] = HAS_DETAIL,
    [EVENT_LOSS] = HAS_VALUE,
    [EVENT_CLOSE] = HAS_VALUE,
    [EVENT_FIBER] = HAS_VALUE | HAS_DETAIL,
    [EVENT_RUNNING] = HAS_DETAIL,
    [EVENT_PYTHON] = HAS_VALUE | HAS_DETAIL | HAS_ARGUMENTS,
};

void event_encode(struct event_encoder *encoder, const struct event *event)
{
    struct probe_run run = probe_run_begin(encoder, 1);
    probe_run_add(&run, event->kind, event->id, event->ns, event->sp ? event->sp : encoder->last_sp,
                  event->detail);
    probe_run_end(&run, encoder);
    bool has_wait = event->kind == EVENT_BLOCKED && event->arguments.size;
    if (extras[event->kind] & HAS_DETAIL && event->kind != EVENT_TAIL_EXIT)
        buffer_varint(&encoder->shapes, event->detail | (has_wait ? DETAIL_HAS_WAIT : 0));
    if (extras[event->kind] & HAS_ARGUMENTS || has_wait)
        buffer_sized(&encoder->shapes, event->arguments.data, event->arguments.size);
    if (extras[event->kind] & HAS_VALUE)
        buffer_varint(&encoder->numbers, event->value);
}

size_t event_encoder_take(struct event_encoder *encoder, struct buffer *out)
{
    out->count = 0;
    buffer_sized(out, encoder->shapes.items, encoder->shapes.count);
    size_t first_column_bytes = out->count;
    buffer_append(out, encoder->numbers.items, encoder->numbers.count);
    encoder->shapes.count = encoder->numbers.count = 0;
    encoder->count = 0;
    encoder->last_sp = 0;
    return first_column_bytes;
}

void event_decoder_begin(struct event_decoder *decoder, struct bytes coded, uint32_t track,
                         uint64_t first_ns)
{
    decoder->numbers = cursor_over(coded);
    decoder->shapes = cursor_over(cursor_sized(&decoder->numbers));
    decoder->event = (struct event){.track = track, .ns = first_ns};
}

bool event_decode_extras(struct event_decoder *decoder)
{
    struct event *event = &decoder->event;
    if (event->kind >= EVENT_KINDS) {
        cursor_fail(&decoder->shapes);
        return false;
    }
    uint8_t has = extras[event->kind];
    event->detail = has & HAS_DETAIL ? (uint32_t)cursor_varint(&decoder->shapes) : 0;
    if (event->kind == EVENT_BLOCKED && event->detail & DETAIL_HAS_WAIT) {
        event->detail &= ~DETAIL_HAS_WAIT;
        has |= HAS_ARGUMENTS;
    }
    event->arguments = has & HAS_ARGUMENTS ? cursor_sized(&decoder->shapes) : (struct bytes){0};
    event->value = has & HAS_VALUE ? cursor_varint(&decoder->numbers) : 0;
    return !decoder->shapes.failed && !decoder->numbers.failed;
}

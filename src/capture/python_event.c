#include "capture/python_event.h"

struct event python_event_write(struct buffer *buffer, const struct python_event *python)
{
    const uint64_t numbers[] = {python->folded_count, python->folded_ns, python->generation,
                                python->freed,        python->name,      python->task};
    buffer->count = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_varint(buffer, numbers[i]);
    buffer_sized(buffer, python->task_name.data, python->task_name.size);
    return (struct event){.kind = EVENT_PYTHON,
                          .id = python->stack,
                          .detail = python->kind,
                          .ns = python->end_ns,
                          .value = excess(python->end_ns, python->start_ns),
                          .arguments = buffer_bytes(buffer)};
}

struct python_event python_event_read(const struct event *event)
{
    struct python_event python = {.kind = MIN(event->detail, PYTHON_EVENT_KINDS),
                                  .stack = event->id,
                                  .start_ns = excess(event->ns, event->value),
                                  .end_ns = event->ns};
    uint64_t *const numbers[] = {&python.folded_count, &python.folded_ns, &python.generation,
                                 &python.freed,        &python.name,      &python.task};
    struct cursor in = cursor_over(event->arguments);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = cursor_varint(&in);
    python.task_name = cursor_sized(&in);
    return python;
}

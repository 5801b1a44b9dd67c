#include "recorder/events/python_events.h"

#include "base/secrets.h"
#include "binary/elf/elf_image.h"
#include "capture/python_event.h"
#include "recorder/symbols/stacks.h"
#include "recorder/symbols/wire_names.h"
#include "wire/interpreter.h"

// Programs name tasks and threads after the addresses that they fetch.
static char *shown_name(const void *text, size_t size)
{
    SCOPED_MEMORY char *name = text_copy_part(text, strnlen(text, size));
    return secrets_hide_word(name);
}

bool python_event_take(struct sink *out, struct wire_names *names, struct stacks *stacks,
                       struct process *process, struct traced_thread *thread, uint32_t kind,
                       struct bytes payload, struct buffer *buffer, struct event *event)
{
    struct record_python record;
    if (kind >= PYTHON_EVENT_KINDS || !ELF_ITEM(payload, 0, &record))
        return false;
    size_t frames = (payload.size - sizeof record) / sizeof(uint64_t);
    if (frames)
        thread->collection_stack =
            stack_intern(stacks, process, (const uint64_t *)(payload.data + sizeof record), frames,
                         STACK_OF_CALL);
    SCOPED_MEMORY char *task_name = shown_name(record.task_name, sizeof record.task_name);
    uint64_t slope = out->time.latest.slope;
    *event = python_event_write(
        buffer, &(struct python_event){
                    .kind = kind,
                    .stack = kind == PYTHON_COLLECTION ? thread->collection_stack : 0,
                    .start_ns = excess(event->ns, ticks_scaled(record.ticks, slope)),
                    .end_ns = event->ns,
                    .folded_count = record.folded_count,
                    .folded_ns = ticks_scaled(record.folded_ticks, slope),
                    .generation = record.generation,
                    .freed = record.freed,
                    .name = record.name ? name_id(names, process, record.name, USE_STRING) : 0,
                    .task = record.task,
                    .task_name = {.data = (const uint8_t *)task_name, .size = strlen(task_name)}});
    if (!EXCHANGE(thread->has_python_events, true))
        fact_set(out->catalog, FACT_PYTHON_EVENTS, 1);
    return true;
}

void python_name_thread(struct sink *out, struct traced_thread *thread, struct bytes name)
{
    if (!name.size || track_is_shared(out, thread->track))
        return;
    SCOPED_MEMORY char *shown = shown_name(name.data, MIN(name.size, THREAD_NAME_BYTES));
    uint32_t text = catalog_string(out->catalog, shown);
    track_edit(out->catalog, thread->track)->name = text;
    thread->has_python_name = true;
}

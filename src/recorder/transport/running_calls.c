#include "recorder/transport/running_calls.h"

#include "binary/elf/elf_image.h"
#include "recorder/events/python_events.h"
#include "recorder/symbols/wire_names.h"
#include "recorder/transport/blocks.h"
#include "wire/interpreter.h"

// The latest thread with that id, since ids are used again.
static struct traced_thread *thread_with_id(const struct process *process, int tid)
{
    for (size_t i = process->space.threads.count; i--;)
        if (process->space.threads.items[i]->tid == tid)
            return process->space.threads.items[i];
    return NULL;
}

static struct traced_thread *find_thread(struct blocks *blocks, struct process *process, int tid)
{
    if (!thread_with_id(process, tid))
        blocks_catch_up(blocks, process);
    return thread_with_id(process, tid);
}

void running_thread_take(struct sink *out, struct blocks *blocks, struct process *process,
                         struct bytes text)
{
    struct running_thread running;
    struct traced_thread *thread =
        ELF_ITEM(text, 0, &running) ? find_thread(blocks, process, running.tid) : NULL;
    if (thread)
        python_name_thread(out, thread,
                           (struct bytes){.data = (const uint8_t *)running.name,
                                          .size = strnlen(running.name, sizeof running.name)});
}

void running_calls_take(struct sink *out, struct wire_names *names, struct blocks *blocks,
                        struct process *process, uint64_t ticks, struct bytes text)
{
    struct running_calls calls;
    if (!ELF_ITEM(text, 0, &calls))
        return;
    const struct traced_thread *thread = find_thread(blocks, process, calls.tid);
    if (!thread)
        return;
    struct bytes refs = {.data = text.data + sizeof calls, .size = text.size - sizeof calls};
    // The events go in a stream of its own, since the thread's later records may have been read
    // already.
    struct stream *stream = stream_open(thread->track);
    struct event event = {.kind = EVENT_RUNNING, .ns = timebase_ns(&out->time, ticks)};
    do {
        arena_ref name;
        event.id =
            ELF_ITEM(refs, event.detail, &name) ? name_id(names, process, name, USE_REGION) : 0;
        stream_emit(&out->writer, stream, &event);
        event.detail++;
    } while (event.id);
    stream_release(stream);
}

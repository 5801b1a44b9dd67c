#include "sources/io/async.h"

#include "sources/io/charges.h"
#include <sys/uio.h>

#include "agent/spinlock.h"
#include "agent/state.h"

// Far more than the usual depths of queues. Only the pages that are used cost memory.
#define MAX_PENDING 16384u

struct pending {
    struct async_request request; // its queue is 0 once it is done
    struct wire_tally *site;
    uint64_t submitted_ticks;
};

// A ring: when it is full, the oldest is given up.
struct async_state {
    uint32_t spinlock, first, end;
    struct pending pending[MAX_PENDING];
};

PROCESS_STATE(struct async_state, process_queue);

uint64_t vector_bytes(uint64_t vectors, uint64_t count)
{
    uint64_t bytes = 0;
    struct iovec some[16];
    for (uint64_t done = 0, step; done < MIN(count, IOV_MAX); done += step) {
        step = MIN(count - done, COUNT_OF(some));
        if (!memory_read_safely(some, vectors + done * sizeof *some, step * sizeof *some))
            break;
        for (uint64_t i = 0; i < step; i++)
            bytes += some[i].iov_len;
    }
    return bytes;
}

void async_submit(struct thread *thread, struct async_request request, uint64_t caller,
                  uint64_t ticks)
{
    struct descriptor *descriptor = request.fd >= 0 ? descriptor_find(thread, request.fd) : NULL;
    struct async_state *state = process_queue();
    request.file = descriptor ? descriptor->file : request.file;
    struct io_charge charge = {
        .file = request.file,
        .site = tally_for_likely_stack(thread, TALLY_IO_SITE, 0, 0, caller, ticks),
        .end_ticks = ticks};
    if (request.action == ASYNC_SYNC) {
        charge_metadata(&charge, FILE_OTHER_CALLS, FILE_WRITE_TIME);
    } else {
        charge_transfer(&charge, descriptor, request.action == ASYNC_WRITE, request.offset,
                        request.bytes);
        tally_add(charge.site, SITE_QUEUED_READ_BYTES + request.action, request.bytes);
    }
    if (!state)
        return;
    spinlock_acquire(&state->spinlock);
    state->first += state->end - state->first == MAX_PENDING;
    state->pending[state->end++ % MAX_PENDING] =
        (struct pending){.request = request, .site = charge.site, .submitted_ticks = ticks};
    spinlock_release(&state->spinlock);
}

static struct pending take_pending(struct async_state *state, uint64_t queue, uint64_t key)
{
    struct pending found = {0};
    spinlock_acquire(&state->spinlock);
    for (uint32_t i = state->first; i != state->end && !found.site; i++) {
        struct pending *pending = &state->pending[i % MAX_PENDING];
        if (pending->request.queue == queue && pending->request.key == key) {
            found = *pending;
            pending->request.queue = 0;
        }
    }
    while (state->first != state->end && !state->pending[state->first % MAX_PENDING].request.queue)
        state->first++;
    spinlock_release(&state->spinlock);
    return found;
}

static void correct_totals(const struct pending *done, int64_t result, uint64_t ticks)
{
    const struct async_request *request = &done->request;
    bool reads = request->action == ASYNC_READ;
    uint64_t surplus =
        request->action == ASYNC_SYNC ? 0 : excess(request->bytes, (uint64_t)MAX(result, 0));
    FETCH_ADD(done->site->values[reads ? SITE_READ_BYTES : SITE_WRITTEN_BYTES], -surplus);
    FETCH_ADD(done->site->values[reads ? SITE_QUEUED_READ_BYTES : SITE_QUEUED_WRITTEN_BYTES],
              -surplus);
    tally_add(done->site, SITE_TIME, ticks);
    if (!request->file)
        return;
    FETCH_ADD(request->file->values[reads ? FILE_READ_BYTES : FILE_WRITTEN_BYTES], -surplus);
    FETCH_ADD(request->file->values[FILE_ERRORS], result < 0);
    file_extend_period(request->file, FILE_TRANSFER_PERIOD, ticks, done->submitted_ticks + ticks);
    tally_add(request->file, reads ? FILE_READ_TIME : FILE_WRITE_TIME, ticks);
}

// Requests overlap, so each is a slice of no length that says how long it took.
void async_complete(struct thread *thread, uint64_t queue, uint64_t key, int64_t result)
{
    static const char *const names[] = {"queued read", "queued write", "queued sync"};
    struct async_state *state = process_queue();
    struct pending done = state ? take_pending(state, queue, key) : (struct pending){0};
    if (!done.site)
        return;
    uint64_t now = ticks_now(), ticks = excess(now, done.submitted_ticks);
    correct_totals(&done, result, ticks);
    arena_ref name = name_intern(NAME_IO, names[done.request.action]);
    if (!slice_is_affordable(thread, now)) {
        tally_add(tally_for(TALLY_CALLS, name, 0), CALLS_COUNT, 1);
        return;
    }
    struct arguments arguments;
    arguments.count = 0;
    if (done.request.file)
        ADD_ARGUMENT(&arguments, ARG_PATH, ARGUMENT_NAME, done.request.file->key.name);
    ADD_ARGUMENT(&arguments, ARG_OFFSET, ARGUMENT_INT, done.request.offset);
    ADD_ARGUMENT(&arguments, ARG_SIZE, ARGUMENT_UINT, done.request.bytes);
    ADD_ARGUMENT(&arguments, ARG_RESULT, ARGUMENT_INT, result < 0 ? -1 : result);
    if (result < 0)
        ADD_ARGUMENT(&arguments, "errno", ARGUMENT_INT, -result);
    ADD_ARGUMENT(&arguments, "duration_ns", ARGUMENT_UINT,
                 ticks * 1000 / (agent.options.ticks_per_ms / 1000));
    emit_at(thread, RECORD_BEGIN, name, &arguments, now);
    emit_at(thread, RECORD_END, name, NULL, now);
}

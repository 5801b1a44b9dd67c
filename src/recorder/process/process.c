#include "recorder/process/process.h"

#include <errno.h>

#include "bare/sys.h"
#include "base/units.h"
#include "recorder/process/procfs.h"

// So many cost little, and their waking is best seen at once.
#define FEW_PROCESSES 32
// A running thread's time shows in its process's clock only at the kernel's next tick.
#define DORMANT_AFTER_NS (150 * NS_PER_MS)

struct process *process_find(const struct processes *processes, int pid)
{
    return (struct process *)map_get(&processes->by_pid, (uint64_t)pid);
}

struct process *process_expect(struct processes *processes, int pid, uint64_t ns)
{
    struct proc_stat stat = {0};
    bool exists = proc_read_stat(&processes->scratch, pid, 0, &stat);
    struct process *process = process_find(processes, pid);
    if (process && (!exists || stat.birth == process->birth))
        return process;
    process = NEW(struct process);
    *process = (struct process){.all = processes, .pid = pid, .birth = stat.birth, .start_ns = ns};
    VEC_PUSH(processes->list, process);
    map_put(&processes->by_pid, (uint64_t)pid, (uintptr_t)process);
    return process;
}

void process_set_name(struct sink *out, struct process *process, const char *program,
                      const char *command)
{
    if (track_is_shared(out, process->track))
        return;
    uint32_t name = catalog_string(out->catalog, text_base_name(program)),
             text = catalog_string(out->catalog, command);
    struct track_item *track = track_edit(out->catalog, process->track);
    track->name = name;
    track->command = text;
}

uint32_t process_track(struct sink *out, struct process *process)
{
    if (!process->track) {
        struct track_item track = {.parent = out->system_track,
                                   .kind = TRACK_PROCESS,
                                   .pid = (uint64_t)process->pid,
                                   .start_ns = process->start_ns};
        process->track = process->is_exempt ? track_add(out->catalog, track)
                                            : shared_tracks_take(&out->shared, out->catalog, track,
                                                                 process->start_ns);
        process->stream = stream_open(process->track);
        if (process->exec_path)
            process_set_name(out, process, process->exec_path, process->exec_path);
    }
    return process->track;
}

void process_release_tracks(struct sink *out, struct process *process, uint64_t end_ns)
{
    track_edit(out->catalog, process->track)->end_ns = end_ns;
    shared_tracks_release(&out->shared, out->catalog, process->main_thread_track);
    // The track of a crash stays as it is, since the report names it.
    const struct track_item *track = track_at(out->catalog, process->track);
    if (!track_is_shared(out, process->track) || track->ranks ||
        (track->ending > ENDING_EXITED && shared_tracks_exempt(&out->shared)))
        return;
    shared_tracks_release(&out->shared, out->catalog, process->track);
}

void process_emit(struct sink *out, struct process *process, const struct event *event)
{
    process_track(out, process);
    stream_emit(&out->writer, process->stream, event);
}

void process_announce_exec(struct process *process, const char *path, enum loadable verdict)
{
    free(process->exec_path);
    process->exec_path = path ? text_copy(path) : NULL;
    process->exec_verdict = verdict;
}

void thread_emit(struct sink *out, struct traced_thread *thread, unsigned lane,
                 const struct event *event)
{
    thread->last_ns = MAX(thread->last_ns, event->ns);
    if (UNLIKELY(out->hidden.recent) &&
        (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED))
        hidden_callers_charge(&out->hidden, out->catalog, thread->track, event);
    stream_emit(&out->writer, thread_stream(thread, lane), event);
}

void thread_emit_wait(struct sink *out, struct traced_thread *thread, unsigned lane,
                      struct event event, struct wait wait)
{
    // A stream cannot go back in time, and the wait is coded against the time that it takes.
    event.ns = MAX(event.ns, thread_stream(thread, lane)->encoder.last_ns);
    wait.end_ns = wait.flags & WAIT_SUM ? wait.end_ns : event.ns;
    out->wait.count = 0;
    wait_write(&out->wait, &wait, event.ns);
    event.arguments = buffer_bytes(&out->wait);
    thread_emit(out, thread, lane, &event);
}

// In `thread_tracks`: the thread has been named as a waker, but none of its blocks has been seen.
#define TRACK_IS_AWAITED (UINT64_C(1) << 32)

static uint32_t thread_track_add(struct sink *out, struct process *process, int tid)
{
    struct track_item track = {.parent = process_track(out, process),
                               .kind = TRACK_THREAD,
                               .pid = (uint64_t)process->pid,
                               .tid = (uint32_t)tid};
    if (process->is_exempt && tid == process->pid)
        return track_add(out->catalog, track);
    return shared_tracks_take(&out->shared, out->catalog, track,
                              MAX(process->space.adopted_ns, process->start_ns));
}

static struct process *process_of_thread(const struct processes *processes, int tid)
{
    struct process *process = process_find(processes, tid);
    for (size_t i = 0; !process && i < processes->list.count; i++)
        if (SYS(tgkill, processes->list.items[i]->pid, tid, 0) == 0)
            process = processes->list.items[i];
    return process;
}

uint32_t track_of_waker(struct sink *out, const struct processes *processes, uint64_t id,
                        uint64_t ns)
{
    int pid = (int)(id >> 32), tid = (int)id;
    uint32_t track = (uint32_t)map_get(&out->thread_tracks, id);
    // Thread ids are used again, but not within a second. A main thread goes on after an exec.
    uint64_t end_ns = tid == pid ? 0 : track_at(out->catalog, track)->end_ns;
    if (track && (!end_ns || ns < end_ns + NS_PER_S))
        return track;
    // A shared lock names only the thread that holds it.
    struct process *process =
        pid ? process_find(processes, pid) : process_of_thread(processes, tid);
    if (!process || !process_has_agent(process))
        return process ? process->track : 0;
    if (!pid)
        return track_of_waker(out, processes, waker_id(process->pid, tid), ns);
    if (tid == pid && process->has_own_pid_namespace)
        return process->main_thread_track;
    // The thread may have ended and been forgotten, and then nobody would release the track.
    if (tracks_are_at_bound(out->catalog))
        return 0;
    track = thread_track_add(out, process, tid);
    track_edit(out->catalog, track)->start_ns = ns;
    map_put(&out->thread_tracks, id, track | TRACK_IS_AWAITED);
    return track;
}

struct traced_thread *thread_for_block(struct sink *out, struct process *process,
                                       const struct block *block)
{
    struct address_space *space = &process->space;
    struct traced_thread *thread =
        (struct traced_thread *)map_get(&space->threads_by_serial, block->thread_serial);
    if (thread)
        return thread;
    thread = NEW(struct traced_thread);
    *thread = (struct traced_thread){.serial = block->thread_serial, .tid = block->tid};
    bool is_main =
        process->has_own_pid_namespace ? thread->serial == 1 : thread->tid == process->pid;
    uint32_t parent = process_track(out, process);
    thread->replaces_image = is_main && process->main_thread_track;
    uint64_t id = waker_id(process->pid, thread->tid), known = map_get(&out->thread_tracks, id);
    thread->track = thread->replaces_image ? process->main_thread_track
                    : known & TRACK_IS_AWAITED
                        ? (uint32_t)known
                        : thread_track_add(out, process, is_main ? process->pid : thread->tid);
    map_put(&out->thread_tracks, id, thread->track);
    if (!process->has_own_pid_namespace)
        map_put(&out->thread_tracks, waker_id(0, thread->tid), thread->track);
    if (!track_is_shared(out, thread->track))
        track_edit(out->catalog, thread->track)->name = track_at(out->catalog, parent)->name;
    if (is_main)
        process->main_thread_track = thread->track;
    VEC_PUSH(space->threads, thread);
    map_put(&space->threads_by_serial, thread->serial, (uintptr_t)thread);
    return thread;
}

bool process_is_gone(struct processes *processes, const struct process *process)
{
    struct proc_stat stat;
    if (proc_read_stat(&processes->scratch, process->pid, 0, &stat))
        return stat.birth != process->birth || proc_has_ended(&stat);
    // /proc may be hidden.
    return SYS(kill, process->pid, 0) == -ESRCH;
}

uint64_t process_check_activity(struct process *process, uint64_t ns)
{
    struct activity *activity = &process->activity;
    if (!activity->clock && clock_getcpuclockid(process->pid, &activity->clock) != 0)
        activity->clock = 0;
    struct timespec time;
    bool is_read = activity->clock && SYS(clock_gettime, activity->clock, &time) == 0;
    uint64_t cpu_ns = is_read ? timespec_to_ns(time) : 0;
    if (!cpu_ns || cpu_ns != activity->cpu_ns)
        activity->still_since_ns = ns;
    activity->cpu_ns = cpu_ns;
    activity->checked_ns = ns;
    uint64_t still_ns = excess(ns, activity->still_since_ns);
    process->is_dormant = process->all->list.count > FEW_PROCESSES && still_ns > DORMANT_AFTER_NS;
    return still_ns;
}

void processes_forget_ended(struct processes *processes)
{
    size_t kept = 0;
    VEC_EACH (place, processes->list) {
        struct process *process = *place;
        if (!process->ended) {
            processes->list.items[kept++] = process;
            continue;
        }
        if (process_find(processes, process->pid) == process)
            map_remove(&processes->by_pid, (uint64_t)process->pid);
        stream_release(process->stream);

        free(process->exec_path);
        free(process);
    }
    processes->list.count = kept;
}

void processes_free(struct processes *processes)
{
    VEC_FREE(processes->list);
    map_free(&processes->by_pid);
    buffer_free(&processes->scratch);
}

const struct mapping *mapping_around(const struct process *process, uint64_t address)
{
    size_t rank = VEC_RANK(process->space.mappings, start, address);
    return rank && address < process->space.mappings.items[rank - 1].end
               ? &process->space.mappings.items[rank - 1]
               : NULL;
}

void mapping_insert(struct address_space *space, struct mapping mapping)
{
    size_t rank = VEC_RANK(space->mappings, start, mapping.start);
    VEC_ADD(space->mappings);
    memmove(space->mappings.items + rank + 1, space->mappings.items + rank,
            (space->mappings.count - 1 - rank) * sizeof mapping);
    space->mappings.items[rank] = mapping;
}

void mapping_remove(struct address_space *space, const struct module_identity *identity)
{
    size_t kept = 0;
    VEC_EACH (mapping, space->mappings)
        if (mapping->start != identity->start && mapping->start != identity->code_address)
            space->mappings.items[kept++] = *mapping;
    space->mappings.count = kept;
}

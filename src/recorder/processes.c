#include "recorder/processes.h"

#include <errno.h>

#include "bare/sys.h"
#include "base/secrets.h"
#include "recorder/drain.h"
#include "recorder/governor.h"
#include "recorder/jit.h"
#include "recorder/metrics.h"
#include "recorder/procfs.h"
#include "recorder/queues.h"
#include "recorder/tallies.h"
#include "recorder/watcher.h"

const char *loadable_text(enum loadable verdict)
{
    static const char *const texts[LOADABLE_KINDS] = {
        [LOADABLE] = "it ended before kymo's agent could start in it",
        [LOADABLE_NO_FILE] = "it cannot be found",
        [LOADABLE_STATIC] = "it is linked statically",
        [LOADABLE_OTHER_MACHINE] = "it is not a 64-bit x86-64 program",
        [LOADABLE_OTHER_LIBC] = "it uses musl, and kymo's agent needs glibc",
        [LOADABLE_PRIVILEGED] = "it is setuid or has capabilities",
        [LOADABLE_UNREADABLE] = "it cannot be read, or is not an ELF program",
        [LOADABLE_AGENT_UNREADABLE] = "its user cannot read kymo's agent library",
        [LOADABLE_OTHER_RECORDER] = "another kymo records it",
    };
    return texts[verdict < LOADABLE_KINDS ? verdict : LOADABLE];
}

struct process *process_find(const struct recorder *recorder, int pid)
{
    return (struct process *)map_get(&recorder->processes_by_pid, (uint64_t)pid);
}

struct process *process_expect(struct recorder *recorder, int pid, uint64_t ns)
{
    struct proc_stat stat = {0};
    bool exists = proc_read_stat(&recorder->scratch, pid, 0, &stat);
    struct process *process = process_find(recorder, pid);
    if (process && (!exists || stat.birth == process->birth))
        return process;
    process = NEW(struct process);
    *process = (struct process){.pid = pid, .birth = stat.birth, .start_ns = ns};
    VEC_PUSH(recorder->processes, process);
    map_put(&recorder->processes_by_pid, (uint64_t)pid, (uintptr_t)process);
    return process;
}

static void name_process(struct recorder *recorder, struct process *process, const char *program,
                         const char *command)
{
    SCOPED_MEMORY char *shown = secrets_hidden(command);
    uint32_t name = catalog_string(recorder->catalog, text_base_name(program)),
             text = catalog_string(recorder->catalog, shown);
    struct track_item *track = track_edit(recorder->catalog, process->track);
    track->name = name;
    track->command = text;
}

uint32_t process_track(struct recorder *recorder, struct process *process)
{
    if (!process->track) {
        process->track =
            track_add(recorder->catalog, (struct track_item){.parent = recorder->system_track,
                                                             .kind = TRACK_PROCESS,
                                                             .pid = (uint64_t)process->pid,
                                                             .start_ns = process->start_ns});
        process->stream = stream_open(process->track);
        if (process->exec_path)
            name_process(recorder, process, process->exec_path, process->exec_path);
    }
    return process->track;
}

void process_emit(struct recorder *recorder, struct process *process, const struct event *event)
{
    process_track(recorder, process);
    stream_emit(&recorder->writer, process->stream, event);
}

void process_announce_exec(struct process *process, const char *path, enum loadable verdict)
{
    free(process->exec_path);
    process->exec_path = path ? text_copy(path) : NULL;
    process->exec_verdict = verdict;
}

void thread_emit(struct recorder *recorder, struct traced_thread *thread, unsigned lane,
                 const struct event *event)
{
    thread->last_ns = MAX(thread->last_ns, event->ns);
    stream_emit(&recorder->writer, thread_stream(thread, lane), event);
}

struct traced_thread *thread_for_block(struct recorder *recorder, struct process *process,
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
    uint32_t parent = process_track(recorder, process);
    thread->replaces_image = is_main && process->main_thread_track;
    thread->track = thread->replaces_image
                        ? process->main_thread_track
                        : track_add(recorder->catalog,
                                    (struct track_item){
                                        .parent = parent,
                                        .kind = TRACK_THREAD,
                                        .pid = (uint64_t)process->pid,
                                        .tid = (uint32_t)(is_main ? process->pid : thread->tid)});
    track_edit(recorder->catalog, thread->track)->name = track_at(recorder->catalog, parent)->name;
    if (is_main)
        process->main_thread_track = thread->track;
    VEC_PUSH(space->threads, thread);
    map_put(&space->threads_by_serial, thread->serial, (uintptr_t)thread);
    return thread;
}

static void thread_end(struct recorder *recorder, struct process *process,
                       struct traced_thread *thread, uint64_t end_ns)
{
    watcher_end_thread(recorder, process, thread, end_ns);
    end_ns = MAX(thread->has_left ? 0 : end_ns, thread->last_ns);
    thread_emit(recorder, thread, 0, &(struct event){.kind = EVENT_CLOSE, .ns = end_ns});
    track_edit(recorder->catalog, thread->track)->end_ns = end_ns;
    for (int lane = 0; lane < THREAD_STREAMS; lane++)
        stream_release(thread->streams[lane]);
    map_remove(&process->space.threads_by_serial, thread->serial);
    VEC_FREE(thread->gained);
    free(thread);
}

void threads_reap(struct recorder *recorder, struct process *process)
{
    size_t kept = 0;
    VEC_EACH (thread, process->space.threads) {
        // One that has called exit() is between two blocks for a moment, but still there.
        if ((*thread)->has_left && !(*thread)->open_blocks &&
            (*thread)->track != process->main_thread_track &&
            SYS(tgkill, process->pid, (*thread)->tid, 0) != 0)
            thread_end(recorder, process, *thread, 0);
        else
            process->space.threads.items[kept++] = *thread;
    }
    process->space.threads.count = kept;
}

static void end_image(struct recorder *recorder, struct process *process)
{
    struct address_space *space = &process->space;
    if (!process_has_agent(process))
        return;
    drain_process(recorder, process);
    tallies_take_last(recorder, process);
    queues_end(recorder, process);
    VEC_EACH (thread, space->threads)
        thread_end(recorder, process, *thread,
                   process->exit_ns ? process->exit_ns : recorder_now_ns(recorder));
    jit_resolve(recorder, process);
    if (recorder->farewell && process->pid == recorder->recording->root_pid)
        recorder->farewell_arena = space->arena;
    else
        arena_close(&space->arena);
    VEC_FREE(space->blocks);
    VEC_FREE(space->threads);
    VEC_FREE(space->mappings);
    map_free(&space->threads_by_serial);
    map_free(&space->locations);
    map_free(&space->names);
    map_free(&space->variables);
    map_free(&space->tallies);
    map_free(&space->files);
    allowance_free(&space->allowance);
    *space = (struct address_space){0};
}

static void name_from_hello(struct recorder *recorder, struct process *process,
                            const struct hello *hello)
{
    process_track(recorder, process);
    size_t size = MIN(hello->command_size, sizeof hello->command);
    SCOPED_MEMORY char *command =
        size ? text_copy_part(hello->command, size) : proc_command(process->pid);
    SCOPED_MEMORY char *program = text_copy_part(command, strcspn(command, size ? "" : " "));
    SCOPED_BUFFER(spaced);
    for (size_t i = 0; i + 1 < size; i++)
        buffer_fixed(&spaced, hello->command[i] ? (uint8_t)hello->command[i] : ' ', 1);
    name_process(recorder, process, program, size ? buffer_text(&spaced) : command);
}

bool process_begin_image(struct recorder *recorder, struct process *process,
                         const struct hello *hello, int arena_fd, uint64_t arena_bytes)
{
    end_image(recorder, process);
    if (!arena_open(&process->space.arena, arena_fd, arena_bytes))
        return false;
    process->space.generation = ++recorder->generations;
    process->has_own_pid_namespace = hello->pid != process->pid;
    process->exit_ns = 0;
    process_announce_exec(process, NULL, LOADABLE);
    name_from_hello(recorder, process, hello);
    if (hello->kind == HELLO_EXEC && process->main_thread_track)
        process_emit(
            recorder, process,
            &(struct event){.kind = EVENT_SWITCH, .detail = 1, .ns = recorder_now_ns(recorder)});
    return true;
}

void process_end(struct recorder *recorder, struct process *process)
{
    if (process->ended)
        return;
    process->ended = true;
    end_image(recorder, process);
    if (process->exec_path) {
        fact_increase(recorder->catalog, FACT_PROCESSES_UNSEEN, 1);
        catalog_note(recorder->catalog, "%s ran with process metrics only: %s", process->exec_path,
                     loadable_text(process->exec_verdict));
        process_track(recorder, process);
        name_process(recorder, process, process->exec_path, process->exec_path);
    }
    if (process->track)
        track_edit(recorder->catalog, process->track)->end_ns =
            process->exit_ns ? process->exit_ns : recorder_now_ns(recorder);
}

static bool is_gone(struct recorder *recorder, const struct process *process)
{
    struct proc_stat stat;
    if (proc_read_stat(&recorder->scratch, process->pid, 0, &stat))
        return stat.birth != process->birth || proc_has_ended(&stat);
    // /proc may be hidden.
    return SYS(kill, process->pid, 0) == -ESRCH;
}

void processes_reap(struct recorder *recorder, bool all)
{
    // Ending one may add its children.
    for (size_t i = 0; i < recorder->processes.count; i++) {
        struct process *process = recorder->processes.items[i];
        if (all && !process->ended && !is_gone(recorder, process))
            metrics_read_process(recorder, process);
        if (all || is_gone(recorder, process))
            process_end(recorder, process);
    }
    size_t kept = 0;
    VEC_EACH (place, recorder->processes) {
        struct process *process = *place;
        if (!process->ended) {
            recorder->processes.items[kept++] = process;
            continue;
        }
        if (process_find(recorder, process->pid) == process)
            map_remove(&recorder->processes_by_pid, (uint64_t)process->pid);
        stream_release(process->stream);
        map_free(&process->user_counters);
        free(process->exec_path);
        free(process);
    }
    recorder->processes.count = kept;
}

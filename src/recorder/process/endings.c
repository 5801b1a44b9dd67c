#include "recorder/process/endings.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/files.h"
#include "recorder/process/procfs.h"
#include "recorder/symbols/stacks.h"
#include "wire/fault.h"

// Between the kernel's kill and the parent's wait, a large process takes seconds to free its
// memory.
#define MOST_DYING_NS (30 * NS_PER_S)

struct endings {
    struct sink *out;
    const struct processes *processes;
    struct stacks *stacks;
    struct map tracks; // of ended processes without a status, by pid
    struct map faults; // by track
    bool has_read_oom_kills;
    uint64_t oom_kills, oom_kill_ns;
    uint64_t unclaimed_kills; // recent ones, that no process of the run has been found for
    struct buffer scratch;
};

struct endings *endings_new(struct sink *out, const struct processes *processes,
                            struct stacks *stacks)
{
    struct endings *endings = NEW(struct endings);
    *endings = (struct endings){.out = out, .processes = processes, .stacks = stacks};
    endings_watch_memory(endings);
    return endings;
}

// The count is of the whole node, and includes kills at a cgroup's limit.
void endings_watch_memory(struct endings *endings)
{
    uint64_t kills = proc_field(file_text(&endings->scratch, "/proc/vmstat"), "oom_kill ");
    uint64_t ns = sink_now_ns(endings->out);
    if (ns > endings->oom_kill_ns + MOST_DYING_NS)
        endings->unclaimed_kills = 0;
    if (EXCHANGE(endings->has_read_oom_kills, true) && kills > endings->oom_kills) {
        endings->unclaimed_kills += kills - endings->oom_kills;
        endings->oom_kill_ns = ns;
    }
    endings->oom_kills = kills;
}

// Naming a stack takes time, and many a short program exits with a failure.
static bool is_wanted(const struct endings *endings, const struct process *process,
                      const struct wire_fault *fault)
{
    const struct catalog *catalog = endings->out->catalog;
    uint64_t earlier = map_get(&endings->faults, process->track);
    return !fault_at(catalog, earlier)->is_fatal &&
           (fault->signal || earlier || track_at(catalog, process->track)->ranks);
}

static bool stack_is_inside(const struct catalog *catalog, uint64_t stack, uint64_t outer)
{
    while (stack && stack != outer)
        stack = stack_at(catalog, stack)->caller;
    return stack;
}

void endings_take_fault(struct endings *endings, struct process *process, struct bytes text,
                        uint64_t ns)
{
    const struct wire_fault *fault = (const struct wire_fault *)text.data;
    if (text.size < sizeof *fault || !is_wanted(endings, process, fault))
        return;
    size_t frames = MIN((text.size - sizeof *fault) / sizeof *fault->frames, RECORD_MAX_FRAMES);
    uint32_t stack =
        frames ? stack_intern(endings->stacks, process, fault->frames, frames, fault->stack_flags)
               : 0;
    struct catalog *catalog = endings->out->catalog;
    uint32_t track = process_track(endings->out, process);
    uint64_t id = map_get(&endings->faults, track);
    // A handler that prints a backtrace and then aborts or exits is not where the fault lies.
    if (id && !fault->is_handled && stack_is_inside(catalog, stack, fault_at(catalog, id)->stack)) {
        fault_edit(catalog, id)->is_fatal = true;
        return;
    }
    if (!id)
        map_put(&endings->faults, track, id = fault_add(catalog, (struct fault_item){0}));
    *fault_edit(catalog, id) = (struct fault_item){.track = track,
                                                   .tid = (uint32_t)fault->tid,
                                                   .ns = ns,
                                                   .stack = stack,
                                                   .signal = (uint8_t)fault->signal,
                                                   .code = (uint32_t)fault->code,
                                                   .address = fault->address,
                                                   .sender_pid = (uint32_t)fault->sender_pid,
                                                   .is_fatal = !fault->is_handled};
}

static void set_ending(struct endings *endings, uint32_t id, enum process_ending ending,
                       unsigned status)
{
    struct track_item *track = track_edit(endings->out->catalog, id);
    track->ending = ending;
    track->status = status;
}

void endings_take_status(struct endings *endings, int pid, int wait_status, uint64_t ns)
{
    if (!WIFEXITED(wait_status) && !WIFSIGNALED(wait_status))
        return;
    struct process *process = process_find(endings->processes, pid);
    uint32_t track = (uint32_t)map_get(&endings->tracks, (uint32_t)pid);
    map_remove(&endings->tracks, (uint32_t)pid);
    if (process && !process->ended && (process->track || process->exec_path))
        track = process_track(endings->out, process);
    if (!track)
        return;
    if (WIFEXITED(wait_status)) {
        set_ending(endings, track, ENDING_EXITED, WEXITSTATUS(wait_status));
        return;
    }
    // The recorder itself notices only later, too late to tell who died first.
    if (process && !process->exit_ns)
        process->exit_ns = ns;
    unsigned number = WTERMSIG(wait_status);
    if (number == SIGKILL)
        endings_watch_memory(endings);
    bool lacked_memory = number == SIGKILL && endings->unclaimed_kills;
    endings->unclaimed_kills -= lacked_memory;
    set_ending(endings, track, lacked_memory ? ENDING_OUT_OF_MEMORY : ENDING_SIGNALED, number);
}

static bool is_settled(const struct track_item *track)
{
    return track->ending && track->ending != ENDING_LEFT_RUNNING;
}

void endings_leave_running(struct endings *endings, const struct process *process)
{
    if (process->track && !is_settled(track_at(endings->out->catalog, process->track)))
        set_ending(endings, process->track, ENDING_LEFT_RUNNING, 0);
}

void endings_end_image(struct endings *endings, struct process *process)
{
    uint32_t status = LOAD(arena_header(&process->space.arena)->exit_status);
    if (status & EXIT_STATUS_KNOWN && !is_settled(track_at(endings->out->catalog, process->track)))
        set_ending(endings, process_track(endings->out, process), ENDING_EXITED, (uint8_t)status);
}

void endings_end_process(struct endings *endings, const struct process *process)
{
    const struct catalog *catalog = endings->out->catalog;
    if (!process->track || is_settled(track_at(catalog, process->track)))
        return;
    const struct fault_item *fault = fault_at(catalog, map_get(&endings->faults, process->track));
    if (fault->is_fatal && fault->signal)
        set_ending(endings, process->track, ENDING_SIGNALED, (unsigned)fault->signal);
    map_put(&endings->tracks, (uint32_t)process->pid, process->track);
}

void endings_free(struct endings *endings)
{
    map_free(&endings->tracks);
    map_free(&endings->faults);
    VEC_FREE(endings->scratch);
    free(endings);
}

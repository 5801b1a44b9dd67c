#include "recorder/transport/lifecycle.h"

#include "arch/abi.h"
#include "base/secrets.h"
#include "recorder/core/recording.h"
#include "recorder/events/external_sampler.h"
#include "recorder/events/queues.h"
#include "recorder/events/thread_end.h"
#include "recorder/governor/governor.h"
#include "recorder/metrics/process_metrics.h"
#include "recorder/metrics/tallies.h"
#include "recorder/process/endings.h"
#include "recorder/process/procfs.h"
#include "recorder/symbols/jit.h"
#include "recorder/symbols/stacks.h"
#include "recorder/symbols/wire_names.h"
#include "recorder/transport/drain.h"
#include "recorder/transport/requests.h"

struct lifecycle {
    struct sink *out;
    const struct recording *recording;
    struct processes *processes;
    struct jit *jit;
    struct tallies *tallies;
    struct process_metrics *metrics;
    struct requests *requests;
    struct drain *drain;
    struct external_sampler *external;
    struct endings *endings;
    uint64_t generations; // how many images there have been
};

struct lifecycle *lifecycle_new(struct sink *out, const struct recording *recording,
                                struct processes *processes, struct jit *jit,
                                struct tallies *tallies, struct process_metrics *metrics,
                                struct requests *requests, struct drain *drain,
                                struct external_sampler *external, struct endings *endings)
{
    struct lifecycle *lifecycle = NEW(struct lifecycle);
    *lifecycle = (struct lifecycle){.out = out,
                                    .recording = recording,
                                    .processes = processes,
                                    .jit = jit,
                                    .tallies = tallies,
                                    .metrics = metrics,
                                    .requests = requests,
                                    .drain = drain,
                                    .external = external,
                                    .endings = endings};
    return lifecycle;
}

static const char *loadable_text(enum loadable verdict)
{
    static const char *const texts[LOADABLE_KINDS] = {
        [LOADABLE] = "it ended before kymo's agent could start in it",
        [LOADABLE_NO_FILE] = "it cannot be found",
        [LOADABLE_STATIC] = "it is linked statically",
        [LOADABLE_OTHER_MACHINE] = ("it is not a 64-bit " ABI_NAME " program"),
        [LOADABLE_OTHER_LIBC] = "it uses musl, and kymo's agent needs glibc",
        [LOADABLE_PRIVILEGED] = "it is setuid or has capabilities",
        [LOADABLE_UNREADABLE] = "it cannot be read, or is not an ELF program",
        [LOADABLE_AGENT_UNREADABLE] = "its user cannot read kymo's agent library",
        [LOADABLE_SANDBOXED] = "its seccomp filter forbids calls that kymo's agent needs",
        [LOADABLE_ONLY_LISTED] = "it only lists libraries, and would list the agent too",
        [LOADABLE_OTHER_RECORDER] = "another kymo records it",
    };
    return texts[verdict < LOADABLE_KINDS ? verdict : LOADABLE];
}

// True if it was sampled from outside.
static bool end_image(struct lifecycle *lifecycle, struct process *process)
{
    struct address_space *space = &process->space;
    bool was_sampled_externally = external_sampler_end_image(lifecycle->external, process);
    if (process_has_agent(process)) {
        drain_process(lifecycle->drain, process);
        tallies_end_image(lifecycle->tallies, process);
        endings_end_image(lifecycle->endings, process);
    }
    queues_end_image(lifecycle->out, process);
    VEC_EACH (thread, space->threads)
        thread_end(lifecycle->out, process, *thread,
                   process->exit_ns ? process->exit_ns : sink_now_ns(lifecycle->out));
    jit_end_image(lifecycle->jit, process);
    if (process_has_agent(process) && requests_want_finish(lifecycle->requests) &&
        process->pid == lifecycle->recording->root_pid)
        requests_keep_arena(lifecycle->requests, &space->arena);
    else
        arena_close(&space->arena);
    drain_end_image(process);
    stacks_end_image(process);
    wire_names_end_image(process);
    governor_end_image(process);
    VEC_FREE(space->threads);
    VEC_FREE(space->mappings);
    map_free(&space->threads_by_serial);
    *space = (struct address_space){0};
    return was_sampled_externally;
}

// The job's main program may come after any number of short ones, and must not be one of those.
static void exempt_if_new(struct sink *out, struct process *process, const char *program)
{
    if ((process->track && !track_is_shared(out, process->track)) ||
        strings_find(&out->catalog->strings, text_base_name(program)) ||
        !shared_tracks_exempt(&out->shared))
        return;
    process->is_exempt = true;
    if (!process->track)
        return;
    process_release_tracks(out, process, sink_now_ns(out));
    stream_release(process->stream);
    process->track = process->main_thread_track = 0;
}

static void name_from_handshake(struct sink *out, struct process *process,
                                const struct handshake *handshake)
{
    size_t size = MIN(handshake->command_size, sizeof handshake->command);
    SCOPED_MEMORY char *command =
        size
            ? secrets_hide_packed_command((struct bytes){(const uint8_t *)handshake->command, size})
            : proc_command(process->pid);
    SCOPED_MEMORY char *first = size ? text_copy_part(handshake->command, size)
                                     : text_copy_part(command, strcspn(command, " ")),
                       *program = secrets_hide_text(first);
    if (tracks_are_at_bound(out->catalog) && handshake->kind == HANDSHAKE_EXEC)
        exempt_if_new(out, process, program);
    process_track(out, process);
    process_set_name(out, process, program, command);
}

bool process_begin_image(struct lifecycle *lifecycle, struct process *process,
                         const struct handshake *handshake, int arena_fd, uint64_t arena_bytes)
{
    end_image(lifecycle, process);
    if (!arena_open(&process->space.arena, arena_fd, arena_bytes))
        return false;
    process->space.generation = ++lifecycle->generations;
    process->has_own_pid_namespace = handshake->pid != process->pid;
    process->exit_ns = 0;
    process->is_dormant = false;
    process_announce_exec(process, NULL, LOADABLE);
    name_from_handshake(lifecycle->out, process, handshake);
    if (handshake->kind == HANDSHAKE_EXEC && process->main_thread_track)
        process_emit(
            lifecycle->out, process,
            &(struct event){.kind = EVENT_SWITCH, .detail = 1, .ns = sink_now_ns(lifecycle->out)});
    return true;
}

void process_end(struct lifecycle *lifecycle, struct process *process)
{
    if (process->ended)
        return;
    process->ended = true;
    if (end_image(lifecycle, process)) {
        catalog_note(
            lifecycle->out->catalog,
            "%s has samples and metrics, but no calls, waits or I/O: it is linked statically",
            process->exec_path);
    } else if (process->exec_path) {
        fact_increase(lifecycle->out->catalog, FACT_PROCESSES_UNSEEN, 1);
        catalog_note(lifecycle->out->catalog, "%s ran with process metrics only: %s",
                     process->exec_path, loadable_text(process->exec_verdict));
        process_track(lifecycle->out, process);
        process_set_name(lifecycle->out, process, process->exec_path, process->exec_path);
    }
    endings_end_process(lifecycle->endings, process);
    if (process->track)
        process_release_tracks(lifecycle->out, process,
                               process->exit_ns ? process->exit_ns : sink_now_ns(lifecycle->out));
}

void processes_sample_externally(struct lifecycle *lifecycle)
{
    // Ending an image may add its children to the list.
    for (size_t i = 0; i < lifecycle->processes->list.count; i++) {
        struct process *process = lifecycle->processes->list.items[i];
        struct module_identity program;
        if (!process->ended &&
            external_sampler_finds_program(lifecycle->external, process, &program)) {
            end_image(lifecycle, process);
            process_track(lifecycle->out, process);
            SCOPED_MEMORY char *command = proc_command(process->pid);
            process_set_name(lifecycle->out, process, process->exec_path, command);
            external_sampler_begin_image(lifecycle->external, process, &program);
        }
        external_sampler_poll(lifecycle->external, process);
    }
}

void processes_reap(struct lifecycle *lifecycle, bool all)
{
    struct processes *processes = lifecycle->processes;
    uint64_t ns = sink_now_ns(lifecycle->out);
    // Ending a process may add its children to the list.
    for (size_t i = 0; i < processes->list.count; i++) {
        struct process *process = processes->list.items[i];
        if (all && !process->ended && !process_is_gone(processes, process)) {
            metrics_read_process(lifecycle->metrics, process);
            endings_leave_running(lifecycle->endings, process);
        }
        // A process has to run in order to end.
        process_check_activity(process, ns);
        if (all || (!process->is_dormant && process_is_gone(processes, process)))
            process_end(lifecycle, process);
    }
    VEC_EACH (process, processes->list) {
        if ((*process)->ended) {
            metrics_end_process(*process);
            wire_names_end_process(*process);
        }
    }
    processes_forget_ended(processes);
}

void lifecycle_free(struct lifecycle *lifecycle)
{
    free(lifecycle);
}

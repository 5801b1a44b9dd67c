#include "recorder/snapshot/outside.h"

#include <errno.h>
#include <signal.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "capture/facts.h"
#include "recorder/attach/target.h"
#include "recorder/attach/tracee.h"
#include "recorder/snapshot/threads.h"
#include "recorder/symbols/frames.h"
#include "recorder/symbols/jit.h"
#include "recorder/symbols/mapped_modules.h"
#include "recorder/symbols/remote_stack.h"
#include "recorder/symbols/stacks.h"
#include "recorder/symbols/symbolizer.h"
#include "recorder/symbols/wire_names.h"

// The recorder's parts that name stacks. The sink has a catalog, but writes no capture.
struct outside_reader {
    struct sink out;
    struct processes processes;
    struct frames *frames;
    struct module_table *modules;
    struct symbolizer *symbolizer;
    struct jit *jit;
    struct wire_names *names;
    struct stacks *stacks;
    struct remote_unwinder *unwinder;
    struct snapshot_reader *threads;
    struct snapshot snapshot;
};

struct outside_reader *outside_reader_new(const struct settings *settings)
{
    struct outside_reader *reader = NEW(struct outside_reader);
    struct sink *out = &reader->out;
    out->settings = settings;
    out->options.stack_depth = (uint32_t)settings->stack_depth;
    out->options.python_frames = true;
    out->catalog = NEW(struct catalog);
    catalog_init(out->catalog);
    timebase_begin(&out->time, false);
    struct utsname system;
    uname(&system);
    fact_set_text(out->catalog, FACT_HOST, system.nodename);
    reader->frames = frames_new(out);
    reader->modules = module_table_new(out);
    reader->symbolizer = symbolizer_new(out, reader->modules, reader->frames, -1);
    reader->jit = jit_new(out, reader->frames);
    reader->names = wire_names_new(out, reader->modules);
    reader->stacks = stacks_new(out, reader->modules, reader->frames, reader->jit, reader->names);
    reader->unwinder = remote_unwinder_new(out, reader->stacks);
    reader->threads = snapshot_reader_new(out, reader->unwinder);
    snapshot_begin(reader->threads, &reader->snapshot, true);
    tracer_prepare();
    return reader;
}

// /proc gives the registers only of a thread that sleeps.
static void read_running_thread(struct outside_reader *reader, struct process *process,
                                struct thread_state *thread)
{
    // Ctrl-Z would leave the thread stopped for as long as kymo is.
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    struct tracee tracee;
    if (tracee_stop(&tracee, thread->tid)) {
        bool is_cut = false;
        thread->stack = remote_stack(reader->unwinder, process,
                                     &(struct remote_walk){.tid = thread->tid,
                                                           .pc = tracee_pc(&tracee),
                                                           .sp = tracee_sp(&tracee),
                                                           .fp = stopped_fp(&tracee.registers)},
                                     &is_cut);
        thread->flags |= is_cut ? STATE_STACK_IS_CUT : 0;
        tracee_release(&tracee);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static struct error *check_access(int pid)
{
    char byte;
    return !proc_read_memory(pid, 0, &byte, 1) && (errno == EPERM || errno == ENOSYS)
               ? target_explain_refusal(pid)
               : NULL;
}

struct error *outside_reader_add(struct outside_reader *reader, int pid, uint64_t rank,
                                 uint64_t ranks)
{
    TRY(check_access(pid));
    struct sink *out = &reader->out;
    struct process *process = process_expect(&reader->processes, pid, sink_now_ns(out));
    process->space.generation = reader->processes.list.count;
    process->has_own_pid_namespace = target_has_own_pid_namespace(pid);
    struct track_item *track = track_edit(out->catalog, process_track(out, process));
    track->rank = rank;
    track->ranks = ranks;
    SCOPED_MEMORY char *command = proc_command(pid),
                       *program = text_copy_part(command, strcspn(command, " "));
    process_set_name(out, process, program, command);
    mapped_modules_add(reader->modules, process);

    struct snapshot *snapshot = &reader->snapshot;
    size_t first = snapshot->threads.count;
    snapshot_add_process(reader->threads, snapshot, process);
    for (size_t i = first; i < snapshot->threads.count; i++) {
        struct thread_state *thread = &snapshot->threads.items[i];
        if (!thread->stack && thread->activity != THREAD_ENDED &&
            thread->activity != THREAD_UNINTERRUPTIBLE && thread->activity != THREAD_STOPPED)
            read_running_thread(reader, process, thread);
    }
    return NULL;
}

void outside_reader_finish(struct outside_reader *reader, struct snapshot *snapshot)
{
    snapshot_finish(reader->threads, &reader->snapshot);
    VEC_EACH (process, reader->processes.list) {
        jit_end_image(reader->jit, *process);
        stacks_end_image(*process);
        VEC_FREE((*process)->space.mappings);
        (*process)->ended = true;
    }
    symbolizer_submit(reader->symbolizer);
    symbolizer_collect(reader->symbolizer, true);
    *snapshot = reader->snapshot;
    snapshot->own_catalog = reader->out.catalog;
    snapshot->start_ns = snapshot->ns;
    // One look cannot tell how long a thread has waited.
    VEC_EACH (thread, snapshot->threads)
        thread->since_ns = thread->since_ns ? snapshot->ns : 0;

    snapshot_reader_free(reader->threads);
    remote_unwinder_free(reader->unwinder);
    stacks_free(reader->stacks);
    wire_names_free(reader->names);
    jit_free(reader->jit);
    symbolizer_free(reader->symbolizer);
    module_table_free(reader->modules);
    frames_free(reader->frames);
    processes_forget_ended(&reader->processes);
    processes_free(&reader->processes);
    free(reader);
}

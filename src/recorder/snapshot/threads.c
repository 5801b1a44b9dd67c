#include "recorder/snapshot/threads.h"

#include "bare/text.h"
#include "base/files.h"
#include "base/secrets.h"
#include "base/units.h"
#include "capture/facts.h"
#include "recorder/events/off_cpu.h"
#include "recorder/process/procfs.h"
#include "recorder/snapshot/calls.h"
#include "recorder/snapshot/holders.h"
#include "recorder/snapshot/peers.h"
#include "recorder/snapshot/python_waits.h"
#include "recorder/snapshot/single_sample.h"

// A wrapper's frame that lies further above the stack pointer was left by a longjmp.
#define MOST_WRAPPED_BYTES (16 * KIB)

struct snapshot_reader {
    uint64_t slept_ns; // of the thread at hand, as in struct remote_walk
    struct sink *out;
    struct remote_unwinder *unwinder;
    process_look_vec looks;
    struct map looks_by_pid;
    struct call_names names;
    struct buffer scratch;
    uint64_t round;
    bool is_thorough, awaits_samples;
};

struct snapshot_reader *snapshot_reader_new(struct sink *out, struct remote_unwinder *unwinder)
{
    struct snapshot_reader *reader = NEW(struct snapshot_reader);
    *reader = (struct snapshot_reader){.out = out, .unwinder = unwinder};
    return reader;
}

static void wait_clear(struct open_wait *wait)
{
    free(wait->object);
    VEC_FREE(wait->other_ends);
    *wait = (struct open_wait){.system_call.number = -1};
}

static void thread_clear(struct thread_look *thread)
{
    wait_clear(&thread->wait);
    single_sample_free(thread->sample);
}

static void look_clear(struct process_look *look)
{
    VEC_EACH (thread, look->threads)
        thread_clear(thread);
    VEC_FREE(look->threads);
    VEC_FREE(look->pipe_ends);
}

static struct process_look *look_for(struct snapshot_reader *reader, const struct process *process)
{
    struct process_look *look =
        (struct process_look *)map_get(&reader->looks_by_pid, (uint64_t)process->pid);
    if (!look) {
        VEC_PUSH(reader->looks, look = NEW(struct process_look));
        map_put(&reader->looks_by_pid, (uint64_t)process->pid, (uintptr_t)look);
    }
    if (!look->pid || look->birth != process->birth ||
        look->generation != process->space.generation) {
        look_clear(look);
        *look = (struct process_look){.pid = process->pid,
                                      .birth = process->birth,
                                      .generation = process->space.generation,
                                      .has_own_pid_namespace = process->has_own_pid_namespace};
    }
    return look;
}

// The last number of NSpid is that in the innermost namespace.
static int own_tid_of(const struct process_reading *reading, int tid)
{
    char *status =
        reading->look->has_own_pid_namespace
            ? file_text(reading->scratch, "/proc/%d/task/%d/status", reading->look->pid, tid)
            : NULL;
    char *line = status ? strstr(status, "\nNSpid:") : NULL;
    if (!line)
        return tid;
    line[1 + strcspn(line + 1, "\n")] = '\0';
    const char *last = strrchr(line, '\t');
    return last ? (int)strtol(last, NULL, 10) : tid;
}

static void list_threads(const struct process_reading *reading)
{
    struct process_look *look = reading->look;
    SCOPED_MEMORY char *folder = text_format("/proc/%d/task", look->pid);
    SCOPED(text_vec_free) text_vec entries = folder_list(folder);
    number_vec tids = {0};
    VEC_EACH (entry, entries)
        VEC_PUSH(tids, strtoull(text_base_name(*entry), NULL, 10));
    VEC_SORT(tids, number_order);
    __typeof__(look->threads) listed = {0};
    size_t known = 0;
    VEC_EACH (number, tids) {
        int tid = (int)*number;
        while (known < look->threads.count && look->threads.items[known].tid < tid)
            thread_clear(&look->threads.items[known++]);
        if (known < look->threads.count && look->threads.items[known].tid == tid)
            VEC_PUSH(listed, look->threads.items[known++]);
        else
            VEC_PUSH(listed, {.tid = tid, .own_tid = own_tid_of(reading, tid)});
    }
    while (known < look->threads.count)
        thread_clear(&look->threads.items[known++]);
    VEC_FREE(look->threads);
    look->threads = listed;
    VEC_FREE(tids);

    SCOPED(map_free) struct map traced = {0};
    VEC_EACH (thread, reading->process->space.threads)
        if (!(*thread)->has_exited)
            map_put(&traced, (uint32_t)(*thread)->tid, (uintptr_t)*thread);
    VEC_EACH (thread, look->threads)
        thread->traced = (const struct traced_thread *)map_get(&traced, (uint32_t)thread->own_tid);
}

static enum thread_activity activity_of(const struct proc_stat *stat)
{
    // A process that is exiting has let go of its memory.
    if (stat->state == 'Z' || stat->state == 'X' || !stat->virtual_bytes)
        return THREAD_ENDED;
    return stat->state == 'R'                         ? THREAD_RUNNING
           : stat->state == 'D'                       ? THREAD_UNINTERRUPTIBLE
           : stat->state == 'T' || stat->state == 't' ? THREAD_STOPPED
                                                      : THREAD_SLEEPING;
}

static bool is_sampled(const struct process_reading *reading, const struct thread_look *thread)
{
    return thread->traced && process_has_agent(reading->process) &&
           reading->out->options.sample_period_ns && !reading->out->paused_since_ticks &&
           !thread->traced->stopped_since_ticks &&
           !LOAD(arena_header(&reading->process->space.arena)->stopped_since_ticks);
}

// /proc tells nothing of a running thread. Until its sample has come, it keeps the one before.
static void read_running_stack(struct snapshot_reader *reader,
                               const struct process_reading *reading, struct thread_look *thread,
                               struct remote_walk *walk)
{
    // One that mostly sleeps has no sample as new as the stack that it last slept in.
    uint64_t period_ns =
        MAX(reading->out->options.sample_period_ns, reading->out->options.kernel_tick_ns);
    if (thread->stack && !(thread->stack_flags & STATE_STACK_SAMPLED) && thread->cpu_ns &&
        thread->cpu_ns - thread->walked_cpu_ns < 2 * period_ns)
        return;
    bool is_cut = false;
    if (is_sampled(reading, thread)) {
        thread->stack = thread->traced->sampled_stack;
    } else if (thread->sample && single_sample_read(thread->sample, walk)) {
        thread->stack = remote_stack(reader->unwinder, reading->process, walk, &is_cut);
        single_sample_free(EXCHANGE(thread->sample, NULL));
    } else if (!(thread->stack_flags & STATE_STACK_SAMPLED)) {
        thread->stack = 0;
    }
    thread->stack_flags = STATE_STACK_SAMPLED | (is_cut ? STATE_STACK_IS_CUT : 0);
    if (!is_sampled(reading, thread) && !thread->sample)
        thread->sample = single_sample_request(thread->tid);
    reader->awaits_samples |= thread->sample != NULL;
}

static void read_stack(struct snapshot_reader *reader, const struct process_reading *reading,
                       struct thread_look *thread)
{
    const struct traced_thread *traced = thread->traced;
    const struct system_call *call = &thread->wait.system_call;
    const struct wait_state *published = &thread->published;
    struct remote_walk walk = {
        .tid = thread->tid,
        .pc = call->pc,
        .sp = call->sp,
        .slept_ns = reader->slept_ns,
        .labels = traced ? traced->labels : 0,
        .stack_high = traced ? track_at(reader->out->catalog, traced->track)->stack_high : 0};
    if (thread->wait.is_published) {
        walk.frame = published->wait_frame;
        walk.innermost = published->wait_function;
    }
    if (thread->activity == THREAD_RUNNING && !walk.frame) {
        read_running_stack(reader, reading, thread, &walk);
        return;
    }
    single_sample_free(EXCHANGE(thread->sample, NULL));
    bool is_cut = false;
    thread->stack = walk.sp || walk.frame
                        ? remote_stack(reader->unwinder, reading->process, &walk, &is_cut)
                        : 0;
    thread->stack_flags = is_cut ? STATE_STACK_IS_CUT : 0;
    thread->walked_cpu_ns = thread->cpu_ns;
}

static struct wait_state published_by(const struct process_reading *reading,
                                      const struct thread_look *thread)
{
    return thread->traced && process_has_agent(reading->process)
               ? off_cpu_wait_state(reading->process, thread->traced)
               : (struct wait_state){0};
}

// Whether the thread is in the wrapper that it has published. One that waits for the GIL wakes
// every 5 ms, and is then often found waiting for a core.
static bool is_in_wrapper(const struct thread_look *thread, bool sleeps)
{
    const struct wait_state *published = &thread->published;
    return published->wait_since_ticks &&
           (sleeps ? published->wait_frame - thread->wait.system_call.sp < MOST_WRAPPED_BYTES
                   : published->wait_kind == WAIT_GIL);
}

static void read_wait(struct snapshot_reader *reader, const struct process_reading *reading,
                      struct thread_look *thread)
{
    struct open_wait *wait = &thread->wait;
    wait_clear(wait);
    if (thread->activity == THREAD_ENDED) {
        thread->stack = thread->stack_flags = 0;
        return;
    }
    bool sleeps =
        thread->activity != THREAD_RUNNING &&
        system_call_read(reading->scratch, reading->look->pid, thread->tid, &wait->system_call);
    if (!sleeps && thread->activity != THREAD_RUNNING &&
        text_after(buffer_text(reading->scratch), "running"))
        thread->activity = THREAD_RUNNING; // it has just woken
    thread->published = published_by(reading, thread);
    if (!(wait->is_published = is_in_wrapper(thread, sleeps)))
        thread->published.wait_since_ticks = 0;
    read_stack(reader, reading, thread);
    call_describe(&reader->names, reading, thread);
    python_wait_describe(reading, thread);
    if (wait->kind == WAIT_GIL && thread->activity == THREAD_RUNNING)
        thread->activity = THREAD_SLEEPING;
}

static uint64_t read_runs(const struct process_reading *reading, struct thread_look *thread)
{
    const char *text =
        file_text(reading->scratch, "/proc/%d/task/%d/schedstat", reading->look->pid, thread->tid);
    uint64_t runs = text && !text_after(text, "0 0 0") ? hash_bytes(text, strlen(text)) | 1 : 0;
    thread->cpu_ns = runs ? text_take_number(&text) : 0;
    return runs;
}

static void look_at_thread(struct snapshot_reader *reader, const struct process_reading *reading,
                           struct thread_look *thread)
{
    uint64_t runs = read_runs(reading, thread);
    thread->has_run = EXCHANGE(thread->runs, runs) != runs || !runs;
    bool is_settled = !thread->has_run && thread->activity != THREAD_RUNNING && thread->stack &&
                      !hidden_callers_has(&reader->out->hidden, thread->stack);
    if (is_settled && !reader->is_thorough)
        return;
    struct proc_stat stat = {.state = 'X'};
    if (proc_read_stat(reading->scratch, reading->look->pid, thread->tid, &stat))
        reading->look->parent = stat.parent;
    memcpy(thread->name, stat.name, sizeof thread->name);
    if (is_settled)
        return;
    thread->activity = activity_of(&stat);
    reading->look->knows_pipe_ends = false;
    uint64_t since_ns = thread->wait.since_ns, address = thread->wait.address;
    // A folded stack is read again at each look, until it has lasted long enough to be whole.
    uint64_t slept_ns =
        thread->has_run || !since_ns ? 0 : excess(sink_now_ns(reader->out), since_ns);
    reader->slept_ns = reader->is_thorough ? 0 : MAX(slept_ns, 1);
    read_wait(reader, reading, thread);
    // A thread runs now and then within these waits, and may not have published their start.
    bool goes_on = !thread->wait.has_exact_start && thread->wait.address == address &&
                   (thread->wait.kind == WAIT_GIL || thread->wait.kind == WAIT_OMP_LOCK);
    if ((goes_on || !thread->has_run) && since_ns && thread->wait.since_ns)
        thread->wait.since_ns = since_ns;
}

static void add_state(struct snapshot *snapshot, const struct process_reading *reading,
                      const struct thread_look *thread)
{
    const struct catalog *catalog = reading->out->catalog;
    const struct track_item *process = track_at(catalog, reading->process->track);
    const struct traced_thread *traced = thread->traced;
    const struct open_wait *wait = &thread->wait;
    SCOPED_MEMORY char *name = secrets_hide_word(thread->name);
    *snapshot_add_thread(snapshot, reading->look->pid, thread->tid) = (struct thread_state){
        .pid = reading->look->pid,
        .tid = thread->tid,
        .rank = (uint32_t)process->rank,
        .ranks = (uint32_t)process->ranks,
        .track = traced ? traced->track : 0,
        .program =
            snapshot_text(snapshot, process->name ? catalog_text(catalog, process->name) : name),
        .name = snapshot_text(snapshot,
                              traced && traced->has_python_name
                                  ? catalog_text(catalog, track_at(catalog, traced->track)->name)
                                  : name),
        .activity = thread->activity,
        .flags = wait->flags | thread->stack_flags,
        .kind = wait->kind,
        .call = snapshot_text(snapshot, wait->call),
        .object = snapshot_text(snapshot, wait->object),
        .address = wait->address,
        .since_ns = wait->since_ns,
        .stack = thread->stack};
}

// A thread that has got its lock since it was looked at would seem to wait for itself.
static void check_own_holds(const struct process_reading *reading)
{
    VEC_EACH (thread, reading->look->threads) {
        struct thread_state *state = state_of(reading, thread);
        if (state->targets.count == 1 && state->targets.items->tid == thread->tid &&
            (state->kind == WAIT_GIL ||
             (thread->activity == THREAD_SLEEPING && read_runs(reading, thread) != thread->runs)))
            state->targets.count = 0;
    }
}

// Spinning or waking inside one wait is no progress.
static void note_progress(const struct process_reading *reading, uint64_t ns)
{
    VEC_EACH (thread, reading->look->threads) {
        struct thread_state *state = state_of(reading, thread);
        bool is_in_same_wait = state->since_ns && state->since_ns <= thread->seen_waiting_ns;
        if (!is_in_same_wait && (thread->has_run || thread->activity == THREAD_RUNNING)) {
            state->flags |= STATE_PROGRESSED;
            thread->progress_ns = state->since_ns ? state->since_ns : ns;
        }
        thread->seen_waiting_ns = state->since_ns ? ns : 0;
        state->progress_ns = thread->progress_ns;
    }
}

void snapshot_begin(struct snapshot_reader *reader, struct snapshot *snapshot, bool is_thorough)
{
    const struct catalog *catalog = reader->out->catalog;
    *snapshot = (struct snapshot){.kind = SNAPSHOT_LIVE,
                                  .host = fact_text(catalog, FACT_HOST),
                                  .start_ns = fact_value(catalog, FACT_START_NS),
                                  .catalog = catalog};
    reader->round++;
    reader->is_thorough = is_thorough;
    reader->awaits_samples = false;
}

void snapshot_add_process(struct snapshot_reader *reader, struct snapshot *snapshot,
                          struct process *process)
{
    struct process_reading reading = {.out = reader->out,
                                      .process = process,
                                      .look = look_for(reader, process),
                                      .scratch = &reader->scratch};
    list_threads(&reading);
    bool is_alive = false;
    VEC_EACH (thread, reading.look->threads) {
        look_at_thread(reader, &reading, thread);
        is_alive |= thread->activity != THREAD_ENDED;
    }
    if (!is_alive)
        return;
    reading.look->round = reader->round;
    size_t first = snapshot->threads.count;
    VEC_EACH (thread, reading.look->threads)
        add_state(snapshot, &reading, thread);
    reading.states = snapshot->threads.items + first;
    holders_find(&reading);
    python_holders_find(&reading);
    check_own_holds(&reading);
    note_progress(&reading, sink_now_ns(reader->out));
}

static void forget_ended(struct snapshot_reader *reader)
{
    size_t kept = 0;
    VEC_EACH (look, reader->looks) {
        if ((*look)->round == reader->round) {
            reader->looks.items[kept++] = *look;
            continue;
        }
        map_remove(&reader->looks_by_pid, (uint64_t)(*look)->pid);
        look_clear(*look);
        free(*look);
    }
    reader->looks.count = kept;
}

void snapshot_finish(struct snapshot_reader *reader, struct snapshot *snapshot)
{
    forget_ended(reader);
    snapshot_sort(snapshot);
    peers_find(snapshot, &reader->looks);
    snapshot->ns = sink_now_ns(reader->out);
    snapshot->calendar_ns = calendar_now_ns();
}

bool snapshot_reader_awaits_samples(const struct snapshot_reader *reader)
{
    return reader->awaits_samples;
}

void snapshot_reader_free(struct snapshot_reader *reader)
{
    reader->round++;
    forget_ended(reader);
    VEC_FREE(reader->looks);
    map_free(&reader->looks_by_pid);
    call_names_free(&reader->names);
    buffer_free(&reader->scratch);
    free(reader);
}

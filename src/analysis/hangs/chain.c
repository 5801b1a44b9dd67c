#include "analysis/hangs/chain.h"

#include <inttypes.h>

#include "analysis/hangs/telling.h"
#include "analysis/status/state_text.h"
#include "bare/text.h"

// Of a longer chain, the middle is left out.
#define TOLD_FIRST_LINKS 2
#define TOLD_LAST_LINKS 3

static uint32_t link_after(const struct chain *chain, size_t link)
{
    return link + 1 < chain->threads.count ? chain->threads.items[link + 1] : chain->end;
}

static void tell_subject(struct telling *telling, uint32_t thread)
{
    if (EXCHANGE(telling->named, thread) == thread)
        buffer_print(&telling->text, "it");
    else
        words_thread(&telling->text, telling->job, thread, 0);
}

// " is in solve (a.c:3),", or else just " is".
static void tell_place(struct telling *telling, uint32_t thread)
{
    buffer_print(&telling->text, " is");
    size_t before = telling->text.count;
    words_site(&telling->text, telling->job, thread);
    buffer_print(&telling->text, "%s", telling->text.count > before ? "," : "");
}

static bool is_in_call(const struct thread_state *state)
{
    return *state->call && state->activity != THREAD_STOPPED && !state_computes(state);
}

// What a thread that waits for nobody does.
static void tell_activity(struct buffer *text, const struct thread_state *state)
{
    SCOPED_MEMORY char *call = state_call_text(state);
    if (state->activity == THREAD_STOPPED)
        buffer_print(text, " stopped by a signal or a debugger");
    else if (!is_in_call(state))
        buffer_print(text, state->activity == THREAD_RUNNING ? " running" : " asleep");
    else
        buffer_print(text, " %s in %s",
                     state->kind == WAIT_SLEEP        ? "asleep"
                     : wait_is_for_track(state->kind) ? "waiting"
                                                      : "blocked",
                     call);
}

// True if it has told of the end too.
static bool tell_link(struct telling *telling, size_t link)
{
    const struct chain *chain = telling->chain;
    uint32_t thread = chain->threads.items[link], next = link_after(chain, link);
    const struct edge *edge = wait_graph_next(telling->graph, thread);
    const struct vertex *after = &telling->graph->vertices.items[next];
    size_t start = begin_sentence(telling);
    tell_subject(telling, thread);
    tell_place(telling, thread);
    buffer_print(&telling->text, " waiting ");
    words_wait(&telling->text, telling->graph, thread, next);
    bool ends = edge->target && edge->target->role == TARGET_HOLDER &&
                after->kind == VERTEX_THREAD && !after->edge_count &&
                is_in_call(job_state_of(telling->job, next));
    if (ends) {
        SCOPED_MEMORY char *call = state_call_text(job_state_of(telling->job, next));
        struct shown_frame site = site_of_thread(telling->job, next);
        SCOPED_MEMORY char *caller = site.name ? frame_text(&site) : NULL;
        buffer_print(&telling->text, " in %s%s%s", call, caller ? ", called from " : "",
                     caller ? caller : "");
    }
    end_sentence(telling, start);
    return ends;
}

// The threads that are still in the collective.
static uint64_t count_waiting(const struct wait_graph *graph, const struct rank_wait *wait)
{
    uint64_t count = 0;
    for (uint32_t id = 1; id < graph->job->threads.count; id++) {
        const struct rank_wait *other = rank_wait_of(graph, id);
        count += other && other->kind == NEED_COLLECTIVE && other->group == wait->group &&
                 other->number == wait->number;
    }
    return count;
}

// "Rank 37 never entered MPI_Allreduce no. 2,398, where the other 1,023 wait in step (a.c:3)."
static void tell_absence(struct telling *telling, uint32_t thread, const struct rank_wait *wait,
                         uint32_t next)
{
    const struct job *job = telling->job;
    const struct job_group *group = &job->groups.items[wait->group];
    struct buffer *text = &telling->text;
    uint64_t waiting = count_waiting(telling->graph, wait);
    size_t start = begin_sentence(telling);
    words_processes(text, job, &group->behind);
    buffer_print(text, " never entered ");
    words_collective(text, job, thread, wait);
    buffer_print(text, ", where ");
    if (waiting == 1) {
        words_process(text, job_process_of(job, thread));
    } else {
        bool are_all = waiting + group->behind.count == group->size;
        buffer_print(text, "%s", are_all ? "the other " : "");
        words_number(text, waiting);
        buffer_print(text, "%s", are_all ? "" : " others");
    }
    buffer_print(text, waiting == 1 ? " waits" : " wait");
    buffer_print(text, "%s", wait->is_queued ? " on the GPU" : "");
    end_sentence(telling, start);
    bool is_thread = telling->graph->vertices.items[next].kind == VERTEX_THREAD;
    if (is_thread && group->behind.count == 1 && next == job_process_of(job, next)->main_thread)
        telling->named = next;
}

// A wait for what has gone, or for what kymo cannot see.
static void tell_dead_end(struct telling *telling, uint32_t thread)
{
    const struct vertex *end = &telling->graph->vertices.items[telling->chain->end];
    const struct rank_wait *wait = rank_wait_of(telling->graph, thread);
    struct verdict *verdict = telling->verdict;
    SCOPED_BUFFER(subject);
    if (end->process)
        words_process(&subject, &telling->job->processes.items[end->process]);
    else
        words_thread(&subject, telling->job, thread, 0);
    SET_TEXT(verdict->subject, buffer_text(&subject));
    set_place(telling, thread);
    if (!wait && end->is_hopeless) {
        SET_TEXT(verdict->advice, "Release the lock on every path by which its holder can end.");
        return;
    }
    size_t start = begin_sentence(telling);
    if (end->process) {
        buffer_print(&telling->text, "%s ", buffer_text(&subject));
        words_gone(&telling->text, &telling->job->processes.items[end->process]);
        SET_TEXT(verdict->advice,
                 "Find out why that rank left early: its standard error should say.");
    } else if (wait && (wait->cause == CAUSE_IN_FLIGHT || wait->cause == CAUSE_ALL_PRESENT)) {
        buffer_print(&telling->text,
                     "all that take part have made the call, and yet it does not end");
        SET_TEXT(verdict->advice,
                 "Check that all give it the same sizes and types. If so, suspect the "
                 "network or the file system.");
    } else {
        buffer_print(&telling->text,
                     "whom it waits for is not known: that process has ended, is not "
                     "recorded, or has not got so far");
        SET_TEXT(verdict->advice, "See with kymo status what the other processes are doing.");
    }
    end_sentence(telling, start);
}

static void tell_root(struct telling *telling, bool is_told)
{
    const struct chain *chain = telling->chain;
    const struct thread_state *state = job_state_of(telling->job, chain->end);
    if (!is_told) {
        size_t start = begin_sentence(telling);
        tell_subject(telling, chain->end);
        tell_place(telling, chain->end);
        tell_activity(&telling->text, state);
        end_sentence(telling, start);
    }
    bool reads_own_pipe = state_reads_own_pipe(state) && text_after(state->object, "pipe:");
    if (reads_own_pipe)
        buffer_print(&telling->text, " Only its own process has that pipe open for writing.");
    if (chain->nobody_can_wake)
        buffer_print(&telling->text, " Every other thread waits too, so none is left to wake it.");
    SCOPED_BUFFER(subject);
    if (job_process_of(telling->job, chain->end)->ranks)
        words_process(&subject, job_process_of(telling->job, chain->end));
    else
        words_thread(&subject, telling->job, chain->end, 0);
    SET_TEXT(telling->verdict->subject, buffer_text(&subject));
    set_place(telling, chain->end);
    SET_TEXT(
        telling->verdict->advice,
        state->activity == THREAD_STOPPED
            ? "Let that process go on: kill -CONT, or leave the debugger."
        : state_computes(state)  ? "Look there for a loop that does not end. If the work is just "
                                   "long, raise --hang-after."
        : state_is_parked(state) ? "Look for a wake-up that was lost, or a message to stop that "
                                   "was never sent."
        : reads_own_pipe ? "Close the ends of the pipe that are not used, or its end never comes."
        : state->kind == WAIT_STORAGE ? "Check that file and its file system."
        : wait_should_be_short(state->kind)
            ? "See with kymo status what the other threads are doing."
            : "Find out why that call does not return, or do not make "
              "others wait while it lasts.");
}

static void tell_cycle(struct telling *telling)
{
    const struct chain *chain = telling->chain;
    struct verdict *verdict = telling->verdict;
    id_vec processes = {0};
    SCOPED(map_free) struct map seen = {0};
    bool has_messages = false, has_collective = false, has_pipe = false, has_unseen = false;
    VEC_EACH (thread, chain->threads) {
        const struct rank_wait *wait = rank_wait_of(telling->graph, *thread);
        enum wait_kind kind = job_state_of(telling->job, *thread)->kind;
        uint32_t process = telling->job->threads.items[*thread].process;
        has_unseen |= rank_wait_is_unseen(wait);
        has_collective |= wait && wait->kind == NEED_COLLECTIVE;
        has_messages |= wait && wait->kind != NEED_COLLECTIVE;
        has_pipe |= kind == WAIT_PIPE_READ || kind == WAIT_PIPE_WRITE;
        if (!map_get(&seen, process))
            VEC_PUSH(processes, process);
        map_put(&seen, process, 1);
    }
    SCOPED_BUFFER(subject);
    words_processes(&subject, telling->job, &processes);
    SET_TEXT(verdict->subject, buffer_text(&subject));
    if (has_unseen) {
        buffer_print(&telling->text, "Every rank waits.");
    } else if (chain->threads.count > 1) {
        size_t start = begin_sentence(telling);
        if (processes.count == chain->threads.count &&
            job_process_of(telling->job, chain->end)->ranks) {
            buffer_print(&telling->text, "%s", verdict->subject);
        } else {
            words_number(&telling->text, chain->threads.count);
            buffer_print(&telling->text,
                         processes.count == chain->threads.count ? " processes" : " threads");
        }
        buffer_print(&telling->text, " wait for each other");
        end_sentence(telling, start);
    }
    VEC_FREE(processes);
    // Calls that nobody saw begin may match, and only be slow.
    verdict->kind = has_unseen ? VERDICT_HANG : VERDICT_DEADLOCK;
    set_place(telling, chain->end);
    SET_TEXT(
        verdict->advice,
        has_unseen ? "Compare the ranks' calls with kymo status. Under kymo run, the verdict also "
                     "says whom each waits for."
        : has_collective
            ? "Make all ranks reach the collective, and in the same order as their other calls."
        : has_messages
            ? "Check that each receive has a send with its rank and tag. To exchange, use "
              "MPI_Sendrecv, or post the receives first with MPI_Irecv."
        : has_pipe
            ? "Read a pipe before waiting for its writer, and close the ends that are not used."
            : "Take locks in one order everywhere, and hold none while waiting for another "
              "thread.");
}

static bool tell_links(struct telling *telling, size_t count)
{
    const struct chain *chain = telling->chain;
    bool has_told_end = false, is_cycle = telling->graph->vertices.items[chain->end].is_in_cycle;
    for (size_t link = 0; link < count; link++) {
        uint32_t thread = chain->threads.items[link];
        const struct rank_wait *wait = rank_wait_of(telling->graph, thread);
        if (link == TOLD_FIRST_LINKS && count > TOLD_FIRST_LINKS + TOLD_LAST_LINKS + 1) {
            buffer_print(&telling->text, " So it goes on through ");
            words_number(&telling->text, count - TOLD_FIRST_LINKS - TOLD_LAST_LINKS);
            buffer_print(&telling->text, " more.");
            link = count - TOLD_LAST_LINKS - 1;
        } else if (!link && !is_cycle && wait && wait->cause == CAUSE_ABSENT) {
            tell_absence(telling, thread, wait, link_after(chain, link));
        } else {
            has_told_end = tell_link(telling, link);
        }
    }
    return has_told_end;
}

static void tell_extent(struct telling *telling)
{
    const struct chain *chain = telling->chain;
    struct buffer *text = &telling->text;
    const struct vertex *end = &telling->graph->vertices.items[chain->end];
    buffer_print(text, " ");
    if (chain->stuck_threads > 1) {
        words_number(text, chain->stuck_threads);
        buffer_print(text, " threads have");
    } else {
        buffer_print(text, "The job has");
    }
    buffer_print(text, " been stuck for %s.", format_ns((double)telling->verdict->stuck_ns).text);
    const struct job_process *process =
        end->kind == VERTEX_THREAD ? job_process_of(telling->job, chain->end)
        : end->process             ? &telling->job->processes.items[end->process]
                                   : NULL;
    if (process && process->ranks && telling->job->nodes->count > 1)
        buffer_print(text, " Rank %" PRIu32 " %s pid %d on %s.", process->rank,
                     process->is_gone ? "was" : "is", process->pid, process->node->host);
}

void chain_describe(struct verdict *verdict, const struct chain *chain)
{
    struct telling telling = {
        .chain = chain, .graph = chain->graph, .job = chain->graph->job, .verdict = verdict};
    const struct vertex *end = &chain->graph->vertices.items[chain->end];
    uint32_t last = chain->threads.count ? VEC_LAST(chain->threads) : 0;
    const struct rank_wait *wait = rank_wait_of(chain->graph, last);
    verdict->kind = VERDICT_HANG;
    if (wait && wait->cause == CAUSE_MISMATCH) {
        tell_mismatch(&telling, last, wait);
    } else if (end->is_in_cycle) {
        tell_cycle(&telling);
        tell_links(&telling, chain->threads.count);
    } else {
        bool has_told_end = tell_links(&telling, chain->threads.count);
        if (end->kind == VERTEX_THREAD)
            tell_root(&telling, has_told_end);
        else
            tell_dead_end(&telling, last);
    }
    tell_extent(&telling);
    SET_TEXT(verdict->message, buffer_text(&telling.text));
    buffer_free(&telling.text);
}

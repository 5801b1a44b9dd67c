#include "analysis/hangs/words.h"

#include <inttypes.h>

#include "analysis/status/state_text.h"
#include "analysis/summaries/known_function.h"
#include "bare/text.h"

// More ranges of ranks than fit on a line tell nothing.
#define MOST_LISTED_BYTES 60

void words_number(struct buffer *text, uint64_t number)
{
    uint64_t unit = 1;
    while (number / unit >= 1000)
        unit *= 1000;
    buffer_print(text, "%" PRIu64, number / unit);
    while ((unit /= 1000))
        buffer_print(text, ",%03" PRIu64, number / unit % 1000);
}

void words_process(struct buffer *text, const struct job_process *process)
{
    const struct thread_state *first = snapshot_find(process->node, process->pid, 0);
    if (process->ranks)
        buffer_print(text, "rank %" PRIu32, process->rank);
    else
        buffer_print(text, "process %d (%s)", process->pid, first ? first->program : "ended");
}

void words_processes(struct buffer *text, const struct job *job, const id_vec *processes)
{
    const struct job_process *first = &job->processes.items[*processes->items];
    if (processes->count == 1 || !first->ranks) {
        words_process(text, first);
        if (processes->count > 1)
            buffer_print(text, " and %zu more", processes->count - 1);
        return;
    }
    number_vec ranks = {0};
    VEC_EACH (process, *processes)
        VEC_PUSH(ranks, job->processes.items[*process].rank);
    VEC_SORT(ranks, number_order);
    SCOPED_BUFFER(list);
    ranges_print(&list, &ranks);
    VEC_FREE(ranks);
    const char *listed = buffer_text(&list),
               *cut = list.count > MOST_LISTED_BYTES ? strchr(listed + MOST_LISTED_BYTES / 2, ',')
                                                     : NULL;
    if (cut) {
        words_number(text, processes->count);
        buffer_print(text, " ranks (%.*s ...)", (int)(cut - listed), listed);
    } else {
        buffer_print(text, "ranks %s", listed);
    }
}

void words_thread(struct buffer *text, const struct job *job, uint32_t thread, uint32_t after)
{
    const struct job_process *process = job_process_of(job, thread);
    const struct thread_state *state = job_state_of(job, thread);
    bool is_main = thread == process->main_thread, is_alone = job->processes.count == 2,
         is_known = after && job_process_of(job, after) == process,
         is_named = *state->name && !text_after(state->program, state->name) &&
                    !text_equal(state->name, job_state_of(job, process->main_thread)->name);
    if (is_main && !is_alone && !is_known) {
        words_process(text, process);
        return;
    }
    buffer_print(text, "%s", is_known && process->ranks ? "its " : is_main ? "the " : "");
    if (is_main)
        buffer_print(text, "main thread");
    else if (is_named)
        buffer_print(text, "thread '%s'", state->name);
    else
        buffer_print(text, "thread %d", state->tid);
    if (!is_alone && !is_known) {
        buffer_print(text, " of ");
        words_process(text, process);
    }
}

static void words_group(struct buffer *text, const struct job_group *group)
{
    if (!(group->flags & GROUP_IS_WORLD) && group->name && *group->name)
        buffer_print(text, " of %s", group->name);
}

// The call may be an MPI_Wait, or have returned long ago.
static const char *collective_name(const struct job *job, uint32_t thread,
                                   const struct rank_wait *wait)
{
    const struct thread_state *state = job_state_of(job, thread);
    VEC_EACH (member, job->groups.items[wait->group].members) {
        const struct source_state *known = member_collective(member, wait->number);
        if (known && (wait->is_queued || member->process == job->threads.items[thread].process))
            return known->name;
    }
    return wait->is_queued ? "collective" : state->call;
}

void words_collective(struct buffer *text, const struct job *job, uint32_t thread,
                      const struct rank_wait *wait)
{
    const struct job_group *group = &job->groups.items[wait->group];
    const char *name = collective_name(job, thread, wait);
    buffer_print(text, "%s", name);
    // The group of a job that is starting has no name.
    if (wait->number && group->name && *group->name && !call_ends_job(name)) {
        buffer_print(text, " no. ");
        words_number(text, wait->number);
    }
    words_group(text, group);
}

void words_gone(struct buffer *text, const struct job_process *process)
{
    if (process->is_unreachable)
        buffer_print(text, "is on %s, which does not answer", process->node->host);
    else if (!process->is_gone)
        buffer_print(text, "has finalized MPI");
    else if (*process->ending.text)
        buffer_print(text, "has ended (%s)", process->ending.text);
    else
        buffer_print(text, "has ended");
}

static void words_message(struct buffer *text, const struct job *job, uint32_t thread,
                          const struct rank_wait *wait)
{
    const struct job_thread *waiter = &job->threads.items[thread];
    bool receives = wait->kind == NEED_MESSAGE;
    if (wait->is_queued)
        buffer_print(text, "on the GPU for ");
    else
        buffer_print(text, "in %s for ", waiter->state->call);
    buffer_print(text, receives ? "a message from " : "");
    if (wait->process)
        words_process(text, &job->processes.items[wait->process]);
    else if (wait->peer == PEER_ANY)
        buffer_print(text, "any rank");
    else
        buffer_print(text, "rank %" PRId64, wait->peer);
    if (!wait->process)
        words_group(text, &job->groups.items[wait->group]);
    buffer_print(text, receives ? "" : " to receive its message");
    if (wait->tag != TAG_ANY)
        buffer_print(text, " with tag %" PRId64, wait->tag);
    const struct job_group *group = &job->groups.items[wait->group];
    if (wait->process && !(group->flags & GROUP_IS_WORLD) && group->name)
        buffer_print(text, " in %s", group->name);
}

static void words_rank_wait(struct buffer *text, const struct job *job, uint32_t thread,
                            const struct rank_wait *wait)
{
    const struct job_group *group = &job->groups.items[wait->group];
    if (rank_wait_is_unseen(wait)) {
        buffer_print(text, "in %s since before kymo attached", job_state_of(job, thread)->call);
        return;
    }
    if (wait->kind != NEED_COLLECTIVE) {
        words_message(text, job, thread, wait);
        return;
    }
    buffer_print(text, wait->is_queued ? "on the GPU in " : "in ");
    words_collective(text, job, thread, wait);
    if (wait->cause == CAUSE_ABSENT) {
        buffer_print(text, ", which ");
        words_processes(text, job, &group->behind);
        buffer_print(text, " never entered");
    } else if (wait->cause == CAUSE_GONE) {
        buffer_print(text, " for ");
        words_processes(text, job, &group->gone);
    }
}

static void words_target(struct buffer *text, const struct wait_graph *graph, uint32_t thread,
                         uint32_t next)
{
    const struct wait_target *target = wait_graph_next(graph, thread)->target;
    if (graph->vertices.items[next].kind != VERTEX_THREAD)
        buffer_print(text, target->tid ? "thread %d" : "process %d",
                     target->tid ? target->tid : target->pid);
    else if (next == thread)
        buffer_print(text, "it itself");
    else
        words_thread(text, graph->job, next, thread);
}

void words_wait(struct buffer *text, const struct wait_graph *graph, uint32_t thread, uint32_t next)
{
    const struct edge *edge = wait_graph_next(graph, thread);
    const struct thread_state *state = job_state_of(graph->job, thread);
    if (edge->rank_wait) {
        words_rank_wait(text, graph->job, thread, &graph->rank_waits.items[edge->rank_wait]);
        return;
    }
    SCOPED_BUFFER(name);
    words_target(&name, graph, thread, next);
    const char *who = buffer_text(&name), *object = state->object;
    bool has_name = *object && !text_after(object, "0x") && !text_after(object, "pipe:");
    if (edge->target->role == TARGET_ENDING)
        buffer_print(text, "for %s to end", who);
    else if (edge->target->role == TARGET_ABSENT && state->kind == WAIT_OMP_TASK)
        buffer_print(text, "for an OpenMP task, which %s runs", who);
    else if (edge->target->role == TARGET_ABSENT)
        buffer_print(text, "at %s%s, which %s has not reached",
                     state->kind == WAIT_OMP_BARRIER ? "an OpenMP barrier"
                     : has_name                      ? "the barrier "
                                                     : "a barrier",
                     has_name ? object : "", who);
    else if (edge->target->role == TARGET_PEER)
        buffer_print(
            text,
            state->kind == WAIT_PIPE_WRITE ? "to write to %s%s, which %s does not read"
                                           : "to read from %s%s, which %s has open for writing",
            state->kind == WAIT_PIPE_WRITE ? (has_name ? "the full pipe " : "a full pipe")
                                           : (has_name ? "the empty pipe " : "an empty pipe"),
            has_name ? object : "", who);
    else
        buffer_print(text, "for %s%s, which %s %s",
                     state->kind == WAIT_FILE_LOCK ? "the lock on "
                     : has_name                    ? ""
                     : *object                     ? "the lock at "
                                                   : "a critical section",
                     object, who, edge->target->has_ended ? "held when it ended" : "holds");
}

struct shown_frame site_of_thread(const struct job *job, uint32_t thread)
{
    shown_frame_vec frames = {0};
    state_frames(job_process_of(job, thread)->node, job_state_of(job, thread), &frames);
    struct shown_frame site = frames.count ? *frames_site(&frames) : (struct shown_frame){0};
    VEC_FREE(frames);
    return site.relevance > RELEVANCE_UNNAMED ? site : (struct shown_frame){0};
}

void words_site(struct buffer *text, const struct job *job, uint32_t thread)
{
    struct shown_frame site = site_of_thread(job, thread);
    SCOPED_MEMORY char *words = site.name ? frame_text(&site) : NULL;
    if (words)
        buffer_print(text, " in %s", words);
}

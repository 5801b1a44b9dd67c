#include "analysis/status/groups.h"

#include "analysis/status/state_text.h"
#include "bare/text.h"

// Beyond so many, threads and processes are only counted.
#define MOST_LISTED_IDS 4

struct grouping {
    status_group_vec groups;
    struct map groups_by_key;
    struct map awaited; // by the address of a thread's state
    shown_frame_vec frames;
    bool has_ranks;
};

static uint64_t mix_text(uint64_t key, const char *text)
{
    return hash_word(key) ^ hash_bytes(text, strlen(text));
}

// The line of a thread that computes is only where a sample has chanced upon it.
static uint64_t frames_key(const shown_frame_vec *frames, bool computes)
{
    uint64_t key = 1;
    VEC_EACH (frame, *frames) {
        bool has_line = frame->file && !(computes && frame == &VEC_LAST(*frames));
        key = mix_text(key, frame->name) + (has_line ? frame->line : 0);
    }
    return key;
}

// A parent that waits for its child is no sign of anything.
static bool is_held_up(const struct thread_state *thread)
{
    return thread->targets.count && thread->kind != WAIT_CHILD;
}

static void mark_awaited(struct grouping *work, const struct snapshot *snapshot)
{
    VEC_EACH (thread, snapshot->threads) {
        work->has_ranks |= thread->ranks > 0;
        VEC_EACH (target, thread->targets) {
            int tid = target->tid ? target->tid : target->pid;
            if (is_held_up(thread) && !target->rank_count)
                map_put(&work->awaited, (uintptr_t)snapshot_find(snapshot, target->pid, tid), 1);
        }
    }
}

static void add_member(struct grouping *work, struct map *stack_keys, struct status_member member)
{
    const struct thread_state *thread = member.thread;
    uint64_t stack = key_pair(thread->stack, state_computes(thread)),
             key = map_get(stack_keys, stack);
    if (!key) {
        state_frames(member.snapshot, thread, &work->frames);
        map_put(stack_keys, stack, key = frames_key(&work->frames, state_computes(thread)) | 1);
    }
    bool is_first = thread->tid == thread->pid,
         is_awaited = map_get(&work->awaited, (uintptr_t)thread);
    // A rank that polls is found now running, now asleep.
    bool polls = (thread->kind == WAIT_MPI || thread->kind == WAIT_COLLECTIVE ||
                  thread->kind == WAIT_OMP_BARRIER || thread->kind == WAIT_OMP_IDLE) &&
                 (thread->activity == THREAD_RUNNING || thread->activity == THREAD_SLEEPING);
    key = mix_text(mix_text(mix_text(key, thread->program), thread->call),
                   polls ? "" : state_word(thread));
    key = hash_word(key) + is_first + 2u * (thread->ranks > 0) + 4u * is_awaited;
    if (!map_get(&work->groups_by_key, key)) {
        state_frames(member.snapshot, thread, &VEC_ADD(work->groups)->frames);
        map_put(&work->groups_by_key, key, work->groups.count);
    }
    struct status_group *group = &work->groups.items[map_get(&work->groups_by_key, key) - 1];
    uint64_t waited_ns = member_waited_ns(&member);
    group->shortest_ns = group->members.count ? MIN(group->shortest_ns, waited_ns) : waited_ns;
    group->longest_ns = MAX(group->longest_ns, waited_ns);
    group->is_awaited = is_awaited;
    group->is_major |= (thread->ranks || !work->has_ranks) && thread->activity != THREAD_ENDED &&
                       (is_awaited || is_held_up(thread) || state_computes(thread) ||
                        (is_first && thread->kind != WAIT_CHILD) || (is_first && thread->ranks));
    VEC_PUSH(group->members, member);
}

static int member_order(const void *a, const void *b)
{
    const struct status_member *first = a, *second = b;
    int order = ORDER_OF(first->thread->rank, second->thread->rank);
    order = order ? order : ORDER_OF(first->snapshot, second->snapshot);
    return order ? order : ORDER_OF(first->thread, second->thread);
}

// Others wait for it, and it waits for none of the job.
static bool is_cause(const struct status_group *group)
{
    return group->is_awaited && !is_held_up(group->members.items->thread);
}

static int group_order(const void *a, const void *b)
{
    const struct status_group *first = a, *second = b;
    int order = ORDER_OF(second->is_major, first->is_major);
    order = order ? order
                  : ORDER_OF(second->members.items->thread->ranks > 0,
                             first->members.items->thread->ranks > 0);
    order = order ? order : ORDER_OF(is_cause(second), is_cause(first));
    order = order ? order : ORDER_OF(first->members.count, second->members.count);
    order = order ? order : ORDER_OF(second->is_awaited, first->is_awaited);
    order = order ? order
                  : ORDER_OF(is_held_up(first->members.items->thread),
                             is_held_up(second->members.items->thread));
    return order ? order : member_order(first->members.items, second->members.items);
}

status_group_vec status_groups(const snapshot_vec *nodes)
{
    struct grouping work = {0};
    VEC_EACH (snapshot, *nodes)
        mark_awaited(&work, snapshot);
    VEC_EACH (snapshot, *nodes) {
        SCOPED(map_free) struct map stack_keys = {0};
        VEC_EACH (thread, snapshot->threads)
            add_member(&work, &stack_keys,
                       (struct status_member){.snapshot = snapshot, .thread = thread});
    }
    VEC_EACH (group, work.groups) {
        VEC_SORT(group->members, member_order);
        if (group->members.count > 1 && state_computes(group->members.items->thread) &&
            group->frames.count)
            VEC_LAST(group->frames).file = NULL;
    }
    VEC_SORT(work.groups, group_order);
    map_free(&work.groups_by_key);
    map_free(&work.awaited);
    VEC_FREE(work.frames);
    return work.groups;
}

void status_groups_free(status_group_vec *groups)
{
    VEC_EACH (group, *groups) {
        VEC_FREE(group->members);
        VEC_FREE(group->frames);
    }
    VEC_FREE(*groups);
}

static bool is_of_same_process(const struct status_member *a, const struct status_member *b)
{
    return a->snapshot == b->snapshot && a->thread->pid == b->thread->pid;
}

static void print_threads(struct buffer *text, const struct status_group *group)
{
    const struct thread_state *first = group->members.items->thread;
    bool share_name = true;
    VEC_EACH (member, group->members)
        share_name &= text_equal(member->thread->name, first->name);
    if (group->members.count == 1)
        buffer_print(text, "thread %d", first->tid);
    else
        buffer_print(text, "%zu threads", group->members.count);
    if (!share_name || !text_equal(first->name, first->program))
        buffer_print(text, " (%s%s)", first->name, share_name ? "" : ", ...");
    buffer_print(text, " of ");
}

char *group_who_text(const struct status_group *group, bool names_hosts)
{
    const struct status_member *first = group->members.items;
    number_vec processes = {0};
    bool share_host = true;
    VEC_EACH (member, group->members) {
        share_host &= member->snapshot == first->snapshot;
        if (member == first || !is_of_same_process(member, member - 1))
            VEC_PUSH(processes,
                     first->thread->ranks ? member->thread->rank : (uint32_t)member->thread->pid);
    }
    SCOPED_BUFFER(text);
    if (first->thread->tid != first->thread->pid)
        print_threads(&text, group);
    if (first->thread->ranks) {
        buffer_print(&text, processes.count > 1 ? "ranks " : "rank ");
        ranges_print(&text, &processes);
    } else if (processes.count > MOST_LISTED_IDS || !share_host) {
        buffer_print(&text, "%zu processes (%s)", processes.count, first->thread->program);
    } else {
        buffer_print(&text, processes.count > 1 ? "processes " : "process ");
        ranges_print(&text, &processes);
        buffer_print(&text, " (%s)", first->thread->program);
    }
    if (first->thread->ranks && processes.count == 1)
        buffer_print(&text, " (pid %d)", first->thread->pid);
    if (names_hosts && share_host)
        buffer_print(&text, " on %s", first->snapshot->host);
    VEC_FREE(processes);
    return text_copy(buffer_text(&text));
}

char *group_shared_text(const struct status_group *group,
                        char *(*text_of)(const struct status_member *member))
{
    const struct thread_state *first = group->members.items->thread;
    SCOPED_MEMORY char *text = text_of(group->members.items);
    for (size_t i = 1; i < group->members.count; i++) {
        SCOPED_MEMORY char *other = text_of(&group->members.items[i]);
        if (text_equal(text, other))
            continue;
        const char *shown = *text ? text : "nobody known";
        return first->ranks && first->tid == first->pid
                   ? text_format("%s [rank %u; the others differ]", shown, first->rank)
                   : text_format("%s [thread %d; the others differ]", shown, first->tid);
    }
    return text_copy(text);
}

char *member_call_text(const struct status_member *member)
{
    return state_call_text(member->thread);
}

char *member_waits_for_text(const struct status_member *member)
{
    return state_waits_for_text(member->snapshot, member->thread);
}

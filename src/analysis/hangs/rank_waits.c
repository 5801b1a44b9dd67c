#include "analysis/hangs/rank_waits.h"

// How sure it is that a need among several has not been met.
enum doubt {
    DOUBT_NONE,     // nobody has sent the message, or entered the collective
    DOUBT_WILDCARD, // it is not known which message it takes
    DOUBT_BUFFERED, // nobody has received the message, but a small one needs no receiver
    DOUBT_MET,
};

// `sender` may be 0, and `tag` TAG_ANY.
static uint64_t ends_key(enum need_kind kind, uint32_t group, uint32_t sender, uint32_t receiver,
                         int64_t tag)
{
    return hash_word(hash_word(key_pair(sender, receiver)) ^ key_pair(group, (uint32_t)tag)) + kind;
}

static uint32_t group_of_need(const struct job *job, const struct source_state *need)
{
    return (uint32_t)map_get(&job->groups_by_id, need->group);
}

void open_messages_list(struct open_messages *messages, const struct job *job)
{
    *messages = (struct open_messages){0};
    VEC_EACH (thread, job->threads) {
        for (size_t i = 0; i < thread->need_count; i++) {
            const struct source_state *need = &thread->needs[i];
            uint32_t group = group_of_need(job, need),
                     peer = need->peer < 0
                                ? 0
                                : job_find_member(job, thread->process, group, need->peer);
            if (need->flags == NEED_MESSAGE && need->number)
                map_put(&messages->ids, need->number, 1);
            // One of several requests may be complete, and would then match nothing.
            if (thread->need_count > 1 || (!peer && need->peer >= 0))
                continue;
            if (need->flags == NEED_MESSAGE)
                map_put(&messages->by_ends,
                        ends_key(NEED_MESSAGE, group, peer, thread->process, need->tag), 1);
            for (int any = 0; need->flags == NEED_RECEIVER && any < 4; any++)
                map_put(&messages->by_ends,
                        ends_key(NEED_RECEIVER, group, any & 1 ? 0 : thread->process, peer,
                                 any & 2 ? TAG_ANY : need->tag),
                        1);
        }
    }
}

void open_messages_free(struct open_messages *messages)
{
    map_free(&messages->by_ends);
    map_free(&messages->ids);
}

static bool has_open_match(const struct open_messages *messages, const struct rank_wait *wait,
                           uint32_t own)
{
    if (wait->kind == NEED_MESSAGE)
        return map_get(&messages->by_ends,
                       ends_key(NEED_RECEIVER, wait->group, wait->process, own, wait->tag));
    bool matches = false;
    for (int any = 0; any < 4; any++)
        matches |= map_get(&messages->by_ends,
                           ends_key(NEED_MESSAGE, wait->group, any & 1 ? 0 : own, wait->process,
                                    any & 2 ? TAG_ANY : wait->tag)) != 0;
    return matches;
}

static enum rank_cause cause_in_collective(struct job *job, uint32_t id, uint64_t number)
{
    const struct job_group *group = job_settle_group(job, id);
    bool is_counted = !(group->flags & GROUP_IS_UNCOUNTED);
    // A member that has not published the group has not even begun to make it.
    bool has_silent_member = group->members.count && !VEC_LAST(group->members).source;
    return group->mismatch && group->mismatch <= number ? CAUSE_MISMATCH
           : is_counted && group->behind.count && number && group->least_entered < number
               ? CAUSE_ABSENT
           : group->gone.count                                   ? CAUSE_GONE
           : is_counted && !number && has_silent_member          ? CAUSE_ABSENT
           : group->unknown_count || !is_counted || !group->size ? CAUSE_UNKNOWN
                                                                 : CAUSE_ALL_PRESENT;
}

static enum doubt resolve_need(struct rank_wait *wait, struct job *job,
                               const struct open_messages *messages,
                               const struct job_thread *thread, const struct source_state *need)
{
    *wait = (struct rank_wait){.kind = need->flags % NEED_KINDS,
                               .group = group_of_need(job, need),
                               .peer = need->peer,
                               .tag = need->tag,
                               .since_ns = thread->state->since_ns};
    if (wait->kind == NEED_COLLECTIVE) {
        wait->number = need->number;
        wait->cause = cause_in_collective(job, wait->group, need->number);
        return wait->cause == CAUSE_ALL_PRESENT ? DOUBT_MET : DOUBT_NONE;
    }
    wait->cause = need->peer < 0 ? CAUSE_ANY_PEER : CAUSE_PEER;
    wait->process =
        need->peer < 0 ? 0 : job_find_member(job, thread->process, wait->group, need->peer);
    if (!wait->process && need->peer >= 0 && job->gone_ranks.count == 1 &&
        !(job->groups.items[wait->group].flags & GROUP_IS_WORLD))
        wait->process = *job->gone_ranks.items;
    if (thread->need_count == 1 && (wait->process || need->peer < 0) &&
        has_open_match(messages, wait, thread->process))
        wait->cause = CAUSE_IN_FLIGHT;
    if (wait->kind == NEED_MESSAGE)
        return !need->number                        ? DOUBT_WILDCARD
               : job_has_message(job, need->number) ? DOUBT_MET
                                                    : DOUBT_NONE;
    return need->number && (map_get(&messages->ids, need->number) ||
                            job_has_message(job, need->number + MESSAGE_RECEIVED))
               ? DOUBT_MET
               : DOUBT_BUFFERED;
}

// The other end may never have used the channel.
static bool resolve_queued_message(struct rank_wait *wait, const struct job *job, uint32_t own,
                                   const struct source_state *queue)
{
    uint64_t others = 0;
    VEC_EACH (member, job->groups.items[wait->group].members)
        others = member->source == queue ? others : member->source->number;
    wait->cause = CAUSE_PEER;
    wait->kind = queue->flags & GROUP_SENDS ? NEED_RECEIVER : NEED_MESSAGE;
    wait->group = (uint32_t)map_get(&job->groups_by_id, (uint64_t)queue->tag);
    wait->process = job_find_member(job, own, wait->group, queue->peer);
    wait->peer = queue->peer;
    wait->tag = TAG_ANY;
    wait->number = others + 1;
    return others < queue->number && wait->process;
}

static void add_queued(struct rank_waits *waits, struct job *job, uint32_t own,
                       const struct source_state *queue)
{
    struct rank_wait wait = {.kind = NEED_COLLECTIVE,
                             .group = group_of_need(job, queue),
                             .since_ns = queue->since_ns,
                             .is_queued = true};
    if (queue->flags & GROUP_IS_CHANNEL) {
        if (resolve_queued_message(&wait, job, own, queue))
            VEC_PUSH(waits->items, wait);
        return;
    }
    const struct job_group *group = job_settle_group(job, wait.group);
    wait.cause = cause_in_collective(job, wait.group, queue->number);
    wait.number = wait.cause == CAUSE_ABSENT ? group->least_entered + 1 : queue->number;
    // A rank may well exit after its last collective; one that was killed has not.
    const char *ending =
        group->gone.count ? job->processes.items[*group->gone.items].ending.text : "";
    if (wait.cause == CAUSE_ABSENT || wait.cause == CAUSE_MISMATCH ||
        (wait.cause == CAUSE_GONE && *ending && strcmp(ending, "exit 0") != 0))
        VEC_PUSH(waits->items, wait);
}

void rank_waits_of(struct rank_waits *waits, struct job *job, const struct open_messages *messages,
                   uint32_t id)
{
    const struct job_thread *thread = &job->threads.items[id];
    waits->items.count = 0;
    waits->needs_any = thread->state->flags & STATE_NEEDS_ANY;
    enum doubt least = DOUBT_MET;
    for (size_t i = 0; i < thread->need_count; i++) {
        struct rank_wait wait;
        enum doubt doubt = resolve_need(&wait, job, messages, thread, &thread->needs[i]);
        // If any one would do, then none has been met.
        doubt = waits->needs_any ? DOUBT_NONE : doubt;
        waits->items.count = doubt < least ? 0 : waits->items.count;
        least = MIN(least, doubt);
        if (doubt == least)
            VEC_PUSH(waits->items, wait);
    }
    waits->needs_any |= least != DOUBT_NONE && waits->items.count > 1;
    if (thread->need_count)
        return;
    VEC_EACH (queue, thread->queues)
        add_queued(waits, job, thread->process, *queue);
}

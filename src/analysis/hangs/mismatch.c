// The verdict on ranks that have made different calls as one collective.
#include <inttypes.h>

#include "analysis/hangs/telling.h"
#include "analysis/summaries/known_function.h"

// Any further ones are left out.
#define MOST_TOLD_CALLS 3

static bool is_finalize(const struct source_state *call)
{
    return call_ends_job(call->name);
}

struct faction {
    const struct source_state *call;
    id_vec processes;
};

static int faction_order(const void *a, const void *b)
{
    const struct faction *first = a, *second = b;
    return first->processes.count != second->processes.count
               ? ORDER_OF(first->processes.count, second->processes.count)
               : ORDER_OF(*second->processes.items, *first->processes.items);
}

// The thread of that process that is still in a collective of the group, or 0.
static uint32_t thread_in_group(const struct wait_graph *graph, uint32_t process, uint32_t group,
                                uint64_t number)
{
    const struct job_process *owner = &graph->job->processes.items[process];
    for (uint32_t id = owner->first_thread; id < owner->first_thread + owner->thread_count; id++) {
        const struct rank_wait *wait = rank_wait_of(graph, id);
        if (wait && !wait->is_queued && wait->kind == NEED_COLLECTIVE && wait->group == group &&
            wait->number == number)
            return id;
    }
    return 0;
}

static void tell_faction(struct telling *telling, const struct faction *faction,
                         const struct faction *other, const struct rank_wait *wait)
{
    struct buffer *text = &telling->text;
    const struct source_state *call = faction->call;
    bool has_same_name = text_equal(call->name, other->call->name);
    words_processes(text, telling->job, &faction->processes);
    buffer_print(text, " called %s", call->name);
    if (has_same_name && call->peer != other->call->peer)
        buffer_print(text, " with the root %" PRId64, call->peer);
    else if (has_same_name)
        buffer_print(text, " with the count %" PRId64, call->tag);
    uint32_t thread =
        thread_in_group(telling->graph, *faction->processes.items, wait->group, call->number);
    if (thread)
        words_site(text, telling->job, thread);
}

void tell_mismatch(struct telling *telling, uint32_t thread, const struct rank_wait *wait)
{
    const struct job *job = telling->job;
    const struct job_group *group = &job->groups.items[wait->group];
    struct buffer *text = &telling->text;
    struct faction factions[MOST_TOLD_CALLS] = {0};
    size_t count = 0;
    VEC_EACH (member, group->members) {
        const struct source_state *call = member_collective(member, group->mismatch);
        size_t i = 0;
        while (call && i < count && !collectives_agree(factions[i].call, call))
            i++;
        if (!call || i == MOST_TOLD_CALLS)
            continue;
        count = MAX(count, i + 1);
        factions[i].call = call;
        VEC_PUSH(factions[i].processes, member->process);
    }
    qsort(factions, count, sizeof *factions, faction_order);
    // Whoever has finalized has left something out, however many they are.
    size_t odd = 0;
    for (size_t i = 0; i < count; i++)
        odd = is_finalize(factions[i].call) ? i : odd;
    size_t usual = odd == count - 1 ? count - 2 : count - 1, start = begin_sentence(telling);
    bool has_skipped = is_finalize(factions[odd].call);
    if (has_skipped) {
        words_processes(text, job, &factions[odd].processes);
        buffer_print(text, " never entered %s no. ", factions[usual].call->name);
        words_number(text, group->mismatch);
        buffer_print(text, ", and went on to %s: ", factions[odd].call->name);
        tell_faction(telling, &factions[usual], &factions[odd], wait);
    } else {
        buffer_print(text, "the ranks disagree on collective no. ");
        words_number(text, group->mismatch);
        buffer_print(text, " of %s: ", group->name);
        for (size_t i = 0; i < count; i++) {
            buffer_print(text, "%s", !i ? "" : i + 1 < count ? ", " : ", but ");
            tell_faction(telling, &factions[i], &factions[i == usual ? odd : usual], wait);
        }
    }
    end_sentence(telling, start);
    SCOPED_BUFFER(subject);
    words_processes(&subject, job, &factions[odd].processes);
    SET_TEXT(telling->verdict->subject, buffer_text(&subject));
    uint32_t culprit =
        thread_in_group(telling->graph, *factions[has_skipped ? usual : odd].processes.items,
                        wait->group, group->mismatch);
    set_place(telling, culprit ? culprit : thread);
    telling->verdict->kind = VERDICT_DEADLOCK;
    SET_TEXT(telling->verdict->advice,
             "All members must make the same collectives in the same order: look for a branch, a "
             "loop's bound or an early return that depends on the rank or on its data.");
    for (size_t i = 0; i < count; i++)
        VEC_FREE(factions[i].processes);
}

#include "sources/torch/groups.h"

#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "sources/torch/libtorch.h"
#include "sources/torch/tool_api.h"

// The class that all back ends derive from: the second up to 1.13, and the first since.
#define MAKE_BACK_END _ZN4c10d7BackendC2Eii
#define MAKE_OLD_BACK_END _ZN4c10d12ProcessGroupC2Eii

// Bounds the memory of a program that never uses a tag twice.
#define TAG_CLASSES 4096

struct group {
    uint64_t id, collectives;
    arena_ref name;
    int rank, size;
    int *world_ranks;
    struct word_map channels; // by peer and tag
    struct published_group published;
};

// Messages with one peer and tag stay in order, so counting them gives both ends the same number.
struct channel {
    uint64_t sent, received;
    struct published_group queued[2]; // receives and sends, on a GPU
};

struct groups {
    uint32_t spinlock;
    struct word_map by_back_end, creations;
};

PROCESS_STATE(struct groups, groups_of_process);

// MPI's ranks stay, as do those of the first job if the process joins another.
static void claim_rank(int rank, int size)
{
    struct arena_header *header = arena_header(&agent.session->arena);
    if (header->ranks)
        return;
    header->rank = (uint32_t)rank;
    STORE(header->ranks, (uint32_t)size);
}

// A program in C++, or one that makes its back end itself, says nothing of the members. Its first
// group is taken to be the whole job.
static bool describe(struct group_facts *facts, bool is_first)
{
    describe_group_function *ask_python =
        (describe_group_function *)torch_tool_function("kymo_torch_describe_group");
    if (ask_python && ask_python(facts))
        return true;
    for (int i = 0; i < facts->size; i++)
        facts->world_ranks[i] = i;
    text_append(facts->name, facts->name + sizeof facts->name, "0");
    return facts->is_world = is_first && agent.arguments;
}

static void group_forget(struct groups *groups, long back_end)
{
    struct group *group = word_map_find(&groups->by_back_end, (uint64_t)back_end);
    if (!group)
        return;
    sys_unmap(group->world_ranks, (size_t)group->size * sizeof(int));
    word_map_free(&group->channels);
    word_map_remove(&groups->by_back_end, group);
}

static bool group_add(struct groups *groups, long back_end, int rank,
                      const struct group_facts *facts)
{
    uint64_t kind = hash_word(hash_bytes(facts->name, text_length(facts->name)) + facts->job_hash) ^
                    hash_bytes(facts->world_ranks, (size_t)facts->size * sizeof(int)),
             *creations = word_map_add(&groups->creations, kind >> 1, sizeof *creations);
    struct group *group =
        creations ? word_map_add(&groups->by_back_end, (uint64_t)back_end, sizeof *group) : NULL;
    if (!group)
        return false;
    group->id = hash_word(kind + ++*creations);
    group->name = name_intern(NAME_PLAIN, facts->name);
    group->rank = rank;
    group->size = facts->size;
    group->world_ranks = facts->world_ranks;
    struct wire_group *shared = group_publish(&group->published);
    shared->name = group->name;
    shared->flags = facts->is_world ? GROUP_IS_WORLD : 0;
    shared->rank = (uint32_t)rank;
    shared->size = (uint32_t)facts->size;
    STORE(shared->id, group->id);
    return true;
}

static long make_back_end(const struct hook_call *call)
{
    int rank = (int)call->b, size = (int)call->c;
    struct groups *groups = thread_current() && torch_is_supported() ? groups_of_process() : NULL;
    if (!groups)
        return hook_call_original(call);
    struct group_facts facts;
    memset(&facts, 0, sizeof facts);
    facts.size = size;
    facts.world_ranks = rank >= 0 && rank < size ? sys_map((size_t)size * sizeof(int)) : NULL;
    bool is_known = facts.world_ranks && describe(&facts, !groups->creations.count);
    spinlock_acquire(&groups->spinlock);
    group_forget(groups, call->a);
    is_known = is_known && group_add(groups, call->a, rank, &facts);
    spinlock_release(&groups->spinlock);
    if (is_known && facts.is_world && session_alive())
        claim_rank(rank, size);
    if (!is_known && facts.world_ranks)
        sys_unmap(facts.world_ranks, (size_t)size * sizeof(int));
    return hook_call_original(call);
}

HOOK_EVERY_COPY(MAKE_BACK_END, IN_TORCH)
{
    return make_back_end(call);
}

HOOK_EVERY_COPY(MAKE_OLD_BACK_END, IN_TORCH)
{
    return make_back_end(call);
}

static struct ticket ticket_in(const struct group *group)
{
    return (struct ticket){.group_name = group->name,
                           .group = group->published.ref,
                           .rank = group->rank,
                           .size = group->size};
}

struct ticket group_next_collective(long back_end, struct wire_collective collective,
                                    bool only_queues)
{
    struct groups *groups = groups_of_process();
    struct ticket ticket = {0};
    if (!groups)
        return ticket;
    spinlock_acquire(&groups->spinlock);
    struct group *group = word_map_find(&groups->by_back_end, (uint64_t)back_end);
    if (group) {
        ticket = ticket_in(group);
        ticket.number = ++group->collectives;
        ticket.id = group->id + ticket.number;
        (only_queues ? group_enter_queued : group_enter)(&group->published, ticket.number,
                                                         collective);
    }
    spinlock_release(&groups->spinlock);
    return ticket;
}

struct ticket group_next_message(long back_end, int peer, int tag, bool sends, bool only_queues)
{
    struct groups *groups = groups_of_process();
    struct ticket ticket = {0};
    if (!groups)
        return ticket;
    spinlock_acquire(&groups->spinlock);
    struct group *group = word_map_find(&groups->by_back_end, (uint64_t)back_end);
    uint64_t tag_class = (unsigned)tag % TAG_CLASSES,
             key = (uint64_t)peer * TAG_CLASSES + tag_class + 1;
    struct channel *channel = group && peer >= 0 && peer < group->size
                                  ? word_map_add(&group->channels, key, sizeof *channel)
                                  : NULL;
    ticket.group = group ? group->published.ref : 0;
    ticket.group_peer = peer;
    if (channel) {
        uint64_t sender = (uint64_t)(sends ? group->rank : peer),
                 receiver = (uint64_t)(sends ? peer : group->rank);
        ticket = ticket_in(group);
        ticket.group_peer = peer;
        ticket.channel = key;
        ticket.sends = sends;
        ticket.peer = group->world_ranks[peer];
        ticket.number = sends ? ++channel->sent : ++channel->received;
        ticket.id =
            hash_word(hash_word(group->id ^ (sender << 32 | receiver)) + tag_class) + ticket.number;
        if (only_queues)
            channel_enter_queued(&channel->queued[sends], group->published.shared, (uint32_t)peer,
                                 tag_class, sends);
    }
    spinlock_release(&groups->spinlock);
    return ticket;
}

void group_withdraw(long back_end, const struct ticket *ticket)
{
    struct groups *groups = ticket->id ? groups_of_process() : NULL;
    if (!groups)
        return;
    spinlock_acquire(&groups->spinlock);
    struct group *group = word_map_find(&groups->by_back_end, (uint64_t)back_end);
    struct channel *channel = group ? word_map_find(&group->channels, ticket->channel) : NULL;
    if (channel)
        --*(ticket->sends ? &channel->sent : &channel->received);
    else if (group)
        group->published.shared->entered = --group->collectives;
    if (channel && channel->queued[ticket->sends].shared)
        channel->queued[ticket->sends].shared->entered--;
    spinlock_release(&groups->spinlock);
}

#include "capture/snapshot/snapshot.h"

#include "capture/facts.h"
#include "capture/snapshot/stack_copy.h"

struct thread_state *snapshot_add_thread(struct snapshot *snapshot, int pid, int tid)
{
    VEC_PUSH(snapshot->threads,
             {.pid = pid, .tid = tid, .program = "", .name = "", .call = "", .object = ""});
    return &VEC_LAST(snapshot->threads);
}

static uint64_t thread_key(int pid, int tid)
{
    return key_pair((uint32_t)pid, (uint32_t)tid);
}

static int thread_order(const void *a, const void *b)
{
    const struct thread_state *first = a, *second = b;
    return ORDER_OF(thread_key(first->pid, first->tid), thread_key(second->pid, second->tid));
}

void snapshot_sort(struct snapshot *snapshot)
{
    VEC_SORT(snapshot->threads, thread_order);
}

const struct thread_state *snapshot_find(const struct snapshot *snapshot, int pid, int tid)
{
    const struct thread_state *threads = snapshot->threads.items;
    size_t low = 0, high = snapshot->threads.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (thread_key(threads[middle].pid, threads[middle].tid) < thread_key(pid, tid))
            low = middle + 1;
        else
            high = middle;
    }
    return low < snapshot->threads.count && threads[low].pid == pid &&
                   (!tid || threads[low].tid == tid)
               ? &threads[low]
               : NULL;
}

static void store_thread(const struct thread_state *thread, uint32_t stack, struct catalog *catalog)
{
    uint32_t state =
        state_add(catalog, (struct state_item){.pid = (uint32_t)thread->pid,
                                               .tid = (uint32_t)thread->tid,
                                               .rank = thread->rank,
                                               .ranks = thread->ranks,
                                               .track = thread->track,
                                               .program = catalog_string(catalog, thread->program),
                                               .name = catalog_string(catalog, thread->name),
                                               .activity = thread->activity,
                                               .flags = thread->flags,
                                               .kind = thread->kind,
                                               .call = catalog_string(catalog, thread->call),
                                               .object = catalog_string(catalog, thread->object),
                                               .address = thread->address,
                                               .since_ns = thread->since_ns,
                                               .progress_ns = thread->progress_ns,
                                               .stack = stack});
    VEC_EACH (target, thread->targets)
        target_add(catalog, (struct target_item){.state = state,
                                                 .role = target->role,
                                                 .pid = (uint32_t)target->pid,
                                                 .tid = (uint32_t)target->tid,
                                                 .first_rank = target->first_rank,
                                                 .rank_count = target->rank_count,
                                                 .has_ended = target->has_ended});
}

void snapshot_store(const struct snapshot *snapshot, struct catalog *catalog)
{
    SCOPED(stack_copier_free)
    struct stack_copier copier = {.from = snapshot->catalog, .to = catalog};
    if (catalog != snapshot->catalog) {
        fact_set_text(catalog, FACT_HOST, snapshot->host);
        fact_set(catalog, FACT_START_NS, snapshot->start_ns);
    }
    snapshot_add(catalog, (struct snapshot_item){.kind = snapshot->kind,
                                                 .ns = snapshot->ns,
                                                 .calendar_ns = snapshot->calendar_ns,
                                                 .request = snapshot->request});
    VEC_EACH (thread, snapshot->threads)
        store_thread(thread,
                     catalog == snapshot->catalog ? thread->stack
                                                  : stack_copy(&copier, thread->stack),
                     catalog);
    VEC_EACH (source, snapshot->sources)
        published_add(catalog,
                      (struct published_item){.pid = (uint32_t)source->pid,
                                              .tid = (uint32_t)source->tid,
                                              .kind = source->kind,
                                              .flags = source->flags,
                                              .name = catalog_string(catalog, source->name),
                                              .text = catalog_string(catalog, source->text),
                                              .peer = (uint64_t)source->peer,
                                              .tag = (uint64_t)source->tag,
                                              .group = source->group,
                                              .number = source->number,
                                              .since_ns = source->since_ns});
}

static struct thread_state load_thread(const struct catalog *catalog, const struct state_item *item)
{
    return (struct thread_state){
        .pid = (int)item->pid,
        .tid = (int)item->tid,
        .rank = (uint32_t)item->rank,
        .ranks = (uint32_t)item->ranks,
        .track = (uint32_t)item->track,
        .program = catalog_text(catalog, item->program),
        .name = catalog_text(catalog, item->name),
        .activity = item->activity < THREAD_ACTIVITIES ? (enum thread_activity)item->activity
                                                       : THREAD_UNKNOWN,
        .flags = (uint32_t)item->flags,
        .kind = item->kind < WAIT_KIND_COUNT ? (enum wait_kind)item->kind : WAIT_UNKNOWN,
        .call = catalog_text(catalog, item->call),
        .object = catalog_text(catalog, item->object),
        .address = item->address,
        .since_ns = item->since_ns,
        .progress_ns = item->progress_ns,
        .stack = (uint32_t)item->stack};
}

void snapshot_load(struct snapshot *snapshot, const struct catalog *catalog)
{
    const struct snapshot_item *head = snapshot_at(catalog, snapshot_count(catalog) - 1);
    *snapshot = (struct snapshot){.kind = (enum snapshot_kind)MIN(head->kind, SNAPSHOT_CANCELLED),
                                  .host = fact_text(catalog, FACT_HOST),
                                  .ns = head->ns,
                                  .calendar_ns = head->calendar_ns,
                                  .start_ns = fact_value(catalog, FACT_START_NS),
                                  .request = head->request,
                                  .catalog = catalog};
    for (uint32_t id = 1; id < state_count(catalog); id++)
        VEC_PUSH(snapshot->threads, load_thread(catalog, state_at(catalog, id)));
    for (uint32_t id = 1; id < target_count(catalog); id++) {
        const struct target_item *item = target_at(catalog, id);
        if (item->state && item->role < TARGET_ROLES)
            VEC_PUSH(snapshot->threads.items[item->state - 1].targets,
                     {.role = (enum target_role)item->role,
                      .pid = (int)item->pid,
                      .tid = (int)item->tid,
                      .first_rank = (uint32_t)item->first_rank,
                      .rank_count = (uint32_t)item->rank_count,
                      .has_ended = item->has_ended});
    }
    for (uint32_t id = 1; id < published_count(catalog); id++) {
        const struct published_item *item = published_at(catalog, id);
        VEC_PUSH(snapshot->sources, {.pid = (int)item->pid,
                                     .tid = (int)item->tid,
                                     .kind = (uint32_t)item->kind,
                                     .flags = (uint32_t)item->flags,
                                     .name = catalog_text(catalog, item->name),
                                     .text = catalog_text(catalog, item->text),
                                     .peer = (int64_t)item->peer,
                                     .tag = (int64_t)item->tag,
                                     .group = item->group,
                                     .number = item->number,
                                     .since_ns = item->since_ns});
    }
    snapshot_sort(snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
    VEC_EACH (thread, snapshot->threads)
        VEC_FREE(thread->targets);
    VEC_FREE(snapshot->threads);
    VEC_FREE(snapshot->sources);
    if (snapshot->own_catalog)
        catalog_free(snapshot->own_catalog);
    free(snapshot->own_catalog);
    strings_free(&snapshot->texts);
    *snapshot = (struct snapshot){0};
}

void snapshots_free(snapshot_vec *snapshots)
{
    VEC_EACH (snapshot, *snapshots)
        snapshot_free(snapshot);
    VEC_FREE(*snapshots);
}

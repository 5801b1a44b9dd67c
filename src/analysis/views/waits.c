#include <inttypes.h>

#include "analysis/summaries/frames.h"
#include "analysis/views/views.h"
#include "bare/text.h"
#include "capture/snapshot/sources.h"

struct waker_share {
    const struct catalog *catalog;
    uint32_t track;
    uint64_t ns;
};

struct wait_row {
    uint32_t scope, call, caller;
    const char *file;
    uint64_t line, blocked_ns, parked_ns;
    uint64_t count, wait_ns, unfinished_ns; // of the waits for other tracks
    enum wait_kind kind;                    // that took longest
    uint64_t kind_ns;
    struct waker_share waker; // likewise
};

struct summing {
    const struct profile *profile;
    VEC(struct wait_row) rows;
    struct map index;
    struct map kind_ns, waker_ns; // by row and kind; by row, part and track
};

static struct wait_row *row_of(struct summing *work, const struct weighted_stack *stack)
{
    const uint32_t *functions = stack->functions.items;
    size_t own = stack->functions.count;
    while (own && function_is_runtime(&work->profile->functions.items[functions[own - 1]]))
        own--;
    const struct frame_item *frame =
        frame_at(stack->part->catalog, own ? stack->frames.items[own - 1] : 0);
    struct wait_row wait = {.scope = stack->track->scope,
                            .call = own == stack->functions.count ? 0
                                    : own                         ? functions[own]
                                                                  : VEC_LAST(stack->functions),
                            .caller = own ? functions[own - 1] : 0,
                            .file = frame->file ? catalog_text(stack->part->catalog, frame->file)
                                                : NULL,
                            .line = frame->line};
    const uint64_t identity[] = {wait.scope, wait.call, wait.caller, wait.line};
    uint64_t key = hash_bytes(identity, sizeof identity), place = map_get(&work->index, key);
    if (!place) {
        VEC_PUSH(work->rows, wait);
        map_put(&work->index, key, place = work->rows.count);
    }
    return &work->rows.items[place - 1];
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    if (!stack->weight->blocked_ns || !stack->functions.count)
        return;
    struct wait_row *row = row_of(context, stack);
    *(stack->track->parked ? &row->parked_ns : &row->blocked_ns) += stack->weight->blocked_ns;
}

// Gives the new sum.
static uint64_t add_to(struct map *sums, uint64_t key, uint64_t ns)
{
    map_put(sums, key, ns += map_get(sums, key));
    return ns;
}

static void take_waiting(struct summing *work, const struct weighted_stack *stack,
                         const struct waiting_total *waiting)
{
    struct wait_row *row = row_of(work, stack);
    uint32_t place = (uint32_t)(row - work->rows.items) + 1;
    uint64_t ns = add_to(&work->kind_ns, key_pair(place, waiting->kind), waiting->waited_ns);
    if (waiting->kind != WAIT_UNKNOWN && ns > row->kind_ns) {
        row->kind = (enum wait_kind)waiting->kind;
        row->kind_ns = ns;
    }
    row->unfinished_ns += waiting->unfinished_ns;
    if (!wait_is_for_track((enum wait_kind)waiting->kind))
        return;
    row->count += waiting->count;
    row->wait_ns += waiting->waited_ns;
    const uint64_t identity[] = {place, (uintptr_t)stack->part, waiting->waker};
    ns = add_to(&work->waker_ns, hash_bytes(identity, sizeof identity), waiting->waited_ns);
    if (waiting->waker && ns > row->waker.ns)
        row->waker = (struct waker_share){
            .catalog = stack->part->catalog, .track = waiting->waker, .ns = ns};
}

static void take_total(struct summing *work, struct weighted_stack *stack,
                       const struct waiting_total *waiting)
{
    const struct profile_part *part = stack->part;
    if (!waiting->stack || !part->filter->tracks[waiting->track])
        return;
    stack->track = &part->tracks[waiting->track];
    frames_of_stack(part->catalog, waiting->stack, &stack->frames);
    stack->functions.count = 0;
    VEC_EACH (frame, stack->frames)
        VEC_PUSH(stack->functions, part->functions[frame_at(part->catalog, *frame)->function]);
    take_waiting(work, stack, waiting);
}

// Without the frames that the outermost function of MPI has called.
static uint32_t stack_to_mpi(const struct catalog *catalog, uint32_t stack)
{
    for (uint64_t at = stack; at; at = stack_at(catalog, at)->caller) {
        uint64_t module = location_at(catalog, stack_at(catalog, at)->location)->module;
        if (module_is_mpi(catalog_text(catalog, module_at(catalog, module)->name)))
            stack = (uint32_t)at;
    }
    return stack;
}

// MPI's waits are found by matching, which knows nothing of a call that never returned.
static void take_unfinished_mpi(struct summing *work, struct weighted_stack *stack)
{
    const struct profile_part *part = stack->part;
    SCOPED(snapshot_free) struct snapshot last;
    snapshot_load(&last, part->catalog);
    VEC_EACH (thread, last.threads) {
        if (last.kind != SNAPSHOT_CANCELLED || !wait_is_for_ranks(thread->kind) ||
            !(text_after(thread->call, "MPI_") || text_after(thread->call, "shmem_")) ||
            thread->track >= track_count(part->catalog))
            continue;
        uint64_t end_ns = MAX(track_at(part->catalog, thread->track)->end_ns, last.ns),
                 ns = excess(MIN(end_ns, part->filter->to_ns),
                             MAX(thread->since_ns, part->filter->from_ns));
        take_total(
            work, stack,
            &(struct waiting_total){.track = thread->track,
                                    .stack = ns ? stack_to_mpi(part->catalog, thread->stack) : 0,
                                    .kind = WAIT_MPI,
                                    .count = 1,
                                    .waited_ns = ns,
                                    .unfinished_ns = ns});
    }
}

static void take_waits(struct summing *work, const struct profile_part *part)
{
    struct weighted_stack stack = {.part = part};
    VEC_EACH (waiting, part->totals.waits)
        take_total(work, &stack, waiting);
    take_unfinished_mpi(work, &stack);
    VEC_FREE(stack.frames);
    VEC_FREE(stack.functions);
}

static void put_waker(struct table *table, const struct wait_row *row)
{
    const struct catalog *catalog = row->waker.catalog;
    if (!catalog || !wait_is_for_track(row->kind)) {
        table_put_text(table, NULL);
        table_put_number_if(table, false, 0);
        return;
    }
    const struct track_item *track = track_at(catalog, row->waker.track),
                            *process = track->kind == TRACK_THREAD
                                           ? track_at(catalog, track->parent)
                                           : track;
    SCOPED_MEMORY char *name =
        process->ranks ? text_format("%s (rank %" PRIu64 ")", catalog_text(catalog, track->name),
                                     process->rank)
                       : text_format("%s (%" PRIu64 ")", catalog_text(catalog, track->name),
                                     track->tid ? track->tid : track->pid);
    table_put_text(table, name);
    table_put_real(table, 100.0 * (double)row->waker.ns / (double)row->wait_ns, VALUE_NONE);
}

void view_waits(const struct profile *profile, struct table *table)
{
    struct summing work = {.profile = profile};
    profile_each_stack(profile, take_stack, &work);
    VEC_EACH (part, profile->parts)
        take_waits(&work, part);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"blocked_ns", VALUE_NS}, {"parked_ns", VALUE_NS},
                  {"call", VALUE_TEXT, COLUMN_LABEL}, {"caller", VALUE_TEXT, COLUMN_LABEL},
                  {"module", VALUE_TEXT}, {"file", VALUE_TEXT, COLUMN_MINOR}, {"line", VALUE_ID},
                  {"kind", VALUE_TEXT}, {"waits", VALUE_COUNT}, {"wait_ns", VALUE_NS},
                  {"unfinished_ns", VALUE_NS}, {"ended_by", VALUE_TEXT},
                  {"ended_share_pct", VALUE_PERCENT});
    VEC_EACH (row, work.rows) {
        uint64_t slept_ns = row->blocked_ns + row->parked_ns;
        if (!slept_ns && !row->wait_ns)
            continue;
        // What only spins ranks below all that sleeps.
        table_add_row(table, (double)row->blocked_ns + 1e-9 * (double)row->parked_ns +
                                 (slept_ns ? 0 : 1e-18 * (double)row->wait_ns));
        scope_put(profile, table, row->scope);
        table_put_number(table, slept_ns);
        table_put_number(table, row->parked_ns);
        table_put_text(table,
                       row->call ? profile->functions.items[row->call].name : "(system call)");
        table_put_text(table, profile->functions.items[row->caller].name);
        table_put_text(table, profile->functions.items[row->caller].module);
        table_put_text(table, row->file);
        table_put_number_if(table, row->file, row->line);
        table_put_text(table, row->kind == WAIT_UNKNOWN ? NULL : wait_kind_name(row->kind));
        table_put_number_if(table, row->count, row->count);
        table_put_number_if(table, row->wait_ns, row->wait_ns);
        table_put_number(table, row->unfinished_ns);
        put_waker(table, row);
    }
    VEC_FREE(work.rows);
    map_free(&work.index);
    map_free(&work.kind_ns);
    map_free(&work.waker_ns);
}

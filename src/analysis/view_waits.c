#include "analysis/views.h"

struct wait_row {
    uint32_t scope, call, caller;
    const char *file;
    uint64_t line, blocked_ns, parked_ns;
};

struct summing {
    const struct profile *profile;
    VEC(struct wait_row) rows;
    struct map index;
};

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct summing *work = context;
    const uint32_t *functions = stack->functions.items;
    if (!stack->weight->blocked_ns || !stack->functions.count)
        return;
    size_t own = stack->functions.count;
    while (own && function_is_runtime(&work->profile->functions.items[functions[own - 1]]))
        own--;
    const struct frame_item *frame =
        frame_at(stack->part->catalog, own ? stack->frames.items[own - 1] : 0);
    struct wait_row wait = {stack->track->scope,
                            own == stack->functions.count ? 0
                            : own                         ? functions[own]
                                                          : VEC_LAST(stack->functions),
                            own ? functions[own - 1] : 0,
                            frame->file ? catalog_text(stack->part->catalog, frame->file) : NULL,
                            frame->line};
    const uint64_t identity[] = {wait.scope, wait.call, wait.caller, wait.line};
    uint64_t key = hash_bytes(identity, sizeof identity), place = map_get(&work->index, key);
    if (!place) {
        VEC_PUSH(work->rows, wait);
        map_put(&work->index, key, place = work->rows.count);
    }
    struct wait_row *row = &work->rows.items[place - 1];
    *(stack->track->parked ? &row->parked_ns : &row->blocked_ns) += stack->weight->blocked_ns;
}

void view_waits(const struct profile *profile, struct table *table)
{
    struct summing work = {profile};
    profile_each_stack(profile, take_stack, &work);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"blocked_ns", VALUE_NS}, {"parked_ns", VALUE_NS},
                  {"call", VALUE_TEXT, COLUMN_LABEL}, {"caller", VALUE_TEXT, COLUMN_LABEL},
                  {"module", VALUE_TEXT}, {"file", VALUE_TEXT, COLUMN_MINOR}, {"line", VALUE_ID});
    VEC_EACH (row, work.rows) {
        table_add_row(table, (double)row->blocked_ns + 1e-9 * (double)row->parked_ns);
        scope_put(profile, table, row->scope);
        table_put_number(table, row->blocked_ns + row->parked_ns);
        table_put_number(table, row->parked_ns);
        table_put_text(table,
                       row->call ? profile->functions.items[row->call].name : "(system call)");
        table_put_text(table, profile->functions.items[row->caller].name);
        table_put_text(table, profile->functions.items[row->caller].module);
        table_put_text(table, row->file);
        table_put_number_if(table, row->file, row->line);
    }
    VEC_FREE(work.rows);
    map_free(&work.index);
}

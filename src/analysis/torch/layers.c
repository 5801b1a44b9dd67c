// Time by layer of a PyTorch model. Layers are frames of the stacks, one function for each
// direction, with the layer's class as its module.
#include "analysis/views/views.h"
#include "bare/text.h"

enum direction { FORWARD, BACKWARD, DIRECTIONS };

struct layer_frame {
    uint32_t name; // without the direction; 0 if the function is no layer
    enum direction direction;
};

struct layer_row {
    uint32_t scope, model, name;
    const char *class_name;
    uint64_t ns[DIRECTIONS], self_ns, samples;
    size_t last_stack;
};

struct summing {
    const struct profile *profile;
    struct layer_frame *frames; // by function
    struct strings names;
    struct map index;
    VEC(struct layer_row) rows;
    size_t stacks;
};

static void find_layers(struct summing *work)
{
    for (uint32_t id = 1; id < work->profile->functions.count; id++) {
        const struct known_function *function = &work->profile->functions.items[id];
        if (!function->source || !text_equal(function->source, SOURCE_LAYER))
            continue;
        const char *mark = strstr(function->name, LAYER_BACKWARD);
        SCOPED_MEMORY char *name = text_copy_part(
            function->name, mark ? (size_t)(mark - function->name) : strlen(function->name));
        work->frames[id] = (struct layer_frame){.name = strings_add(&work->names, name),
                                                .direction = mark ? BACKWARD : FORWARD};
    }
}

static struct layer_row *row_for(struct summing *work, uint32_t scope, uint32_t model,
                                 uint32_t function)
{
    const char *class_name = work->profile->functions.items[function].module;
    const uint32_t parts[] = {scope, model, work->frames[function].name,
                              strings_add(&work->names, class_name)};
    uint64_t key = hash_bytes(parts, sizeof parts), place = map_get(&work->index, key);
    if (!place) {
        VEC_PUSH(work->rows, {.scope = scope,
                              .model = model,
                              .name = work->frames[function].name,
                              .class_name = class_name});
        map_put(&work->index, key, place = work->rows.count);
    }
    return &work->rows.items[place - 1];
}

// The outermost layer gives the model and the direction, so a forward pass that a checkpoint
// repeats counts as part of the backward one.
static void add_stack(void *context, const struct weighted_stack *stack)
{
    struct summing *work = context;
    const struct layer_frame *outermost = NULL;
    struct layer_row *row = NULL;
    uint64_t ns = stack->weight->cpu_ns + stack->weight->blocked_ns;
    work->stacks++;
    VEC_EACH (function, stack->functions) {
        if (!work->frames[*function].name)
            continue;
        outermost = outermost ? outermost : &work->frames[*function];
        row = row_for(work, stack->track->scope, outermost->name, *function);
        if (EXCHANGE(row->last_stack, work->stacks) == work->stacks)
            continue;
        row->ns[outermost->direction] += ns;
        row->samples += stack->weight->samples;
    }
    if (row)
        row->self_ns += ns;
}

void view_layers(const struct profile *profile, struct table *table)
{
    SCOPED_MEMORY struct layer_frame *frames =
        NEW_ARRAY(struct layer_frame, profile->functions.count);
    struct summing work = {.profile = profile, .frames = frames};
    find_layers(&work);
    if (work.names.texts.count)
        profile_each_stack(profile, add_stack, &work);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"class", VALUE_TEXT},
                  {"model", VALUE_TEXT}, {"total_ns", VALUE_NS}, {"forward_ns", VALUE_NS},
                  {"backward_ns", VALUE_NS}, {"self_ns", VALUE_NS}, {"samples", VALUE_COUNT});
    VEC_EACH (row, work.rows) {
        uint64_t total_ns = row->ns[FORWARD] + row->ns[BACKWARD];
        table_add_row(table, (double)total_ns);
        scope_put(profile, table, row->scope);
        table_put_text(table, strings_text(&work.names, row->name));
        table_put_text(table, row->class_name);
        table_put_text(table, strings_text(&work.names, row->model));
        const uint64_t numbers[] = {total_ns, row->ns[FORWARD], row->ns[BACKWARD], row->self_ns,
                                    row->samples};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            table_put_number(table, numbers[i]);
    }
    VEC_FREE(work.rows);
    map_free(&work.index);
    strings_free(&work.names);
}

#include "analysis/culprits.h"

#include "analysis/frames.h"
#include "bare/text.h"
#include "capture/replay.h"

// `traced` is the innermost open one of the user's own, which for Python is on no stack.
static uint32_t choose(const struct profile *profile, const id_vec *functions, uint32_t traced)
{
    uint32_t fallback = 0;
    for (size_t i = functions->count; i--;) {
        const struct known_function *function = &profile->functions.items[functions->items[i]];
        if (traced && function_is_interpreter(function))
            return traced;
        if (function->is_own)
            return functions->items[i];
        if (!fallback && !function_is_runtime(function) && *function->name != '[')
            fallback = functions->items[i];
    }
    return traced ? traced : fallback ? fallback : functions->count ? VEC_LAST(*functions) : 0;
}

uint32_t culprit_of_stack(const struct weighted_stack *stack, const struct profile *profile)
{
    const struct profile_part *part = stack->part;
    const struct node_item *node = node_at(part->catalog, stack->weight->node);
    while (node->function && !profile->functions.items[part->functions[node->function]].is_own)
        node = node_at(part->catalog, node->parent);
    return choose(profile, &stack->functions, part->functions[node->function]);
}

static void functions_of_stack(const struct profile_part *part, uint64_t stack, id_vec *functions)
{
    frames_of_stack(part->catalog, stack, functions);
    VEC_EACH (item, *functions)
        *item = part->functions[frame_at(part->catalog, *item)->function];
}

uint32_t culprit_of_site(const struct profile *profile, const struct profile_part *part,
                         uint64_t stack)
{
    id_vec functions = {0};
    functions_of_stack(part, stack, &functions);
    uint32_t culprit = choose(profile, &functions, 0);
    VEC_FREE(functions);
    return culprit;
}

uint32_t culprit_at(struct culprit_replay *replay, uint32_t track, uint64_t stack)
{
    functions_of_stack(replay->part, stack, &replay->functions);
    const struct slice *open = nesting_innermost(&replay->nesting, track);
    return choose(replay->profile, &replay->functions, open ? open->node : 0);
}

size_t stack_with_python(const struct profile *profile, const struct weighted_stack *stack,
                         id_vec *functions)
{
    const struct profile_part *part = stack->part;
    functions->count = 0;
    for (const struct node_item *node = node_at(part->catalog, stack->weight->node); node->function;
         node = node_at(part->catalog, node->parent))
        if (function_at(part->catalog, node->function)->kind == FUNCTION_PYTHON)
            VEC_PUSH(*functions, part->functions[node->function]);
    id_vec_reverse(functions);
    size_t first = functions->count ? frames_of_interpreter(profile, &stack->functions) : 0;
    for (size_t i = first; i < stack->functions.count; i++)
        VEC_PUSH(*functions, stack->functions.items[i]);
    return stack->functions.count - first;
}

static void on_open(void *context, UNUSED uint32_t track, struct slice *slice,
                    const struct slice *parent, UNUSED struct bytes arguments)
{
    const struct culprit_replay *replay = context;
    uint32_t function = replay->part->functions[slice->function];
    slice->node = replay->profile->functions.items[function].is_own ? function
                  : parent                                          ? parent->node
                                                                    : 0;
}

static void on_close(UNUSED void *context, UNUSED uint32_t track, UNUSED struct slice *slice,
                     UNUSED struct moment end, UNUSED struct bytes arguments)
{
}

static void take_event(void *context, const struct event *event)
{
    struct culprit_replay *replay = context;
    if (!replay->part->filter->tracks[event->track])
        return;
    nesting_take(&replay->nesting, event);
    replay->take(replay, event);
}

void culprit_replay_run(struct culprit_replay *replay)
{
    replay->nesting = (struct nesting){replay->part->catalog, {on_open, on_close, NULL, replay}};
    capture_replay(replay->part->capture, (struct event_sink){take_event, replay});
    nesting_end(&replay->nesting, replay->part->capture->end_ns);
    VEC_FREE(replay->functions);
}

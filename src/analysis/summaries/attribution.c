#include "analysis/summaries/attribution.h"

#include "analysis/summaries/excerpt.h"
#include "capture/replay.h"

// `traced` is the innermost open call of the user's own, which need not be on the stack.
static struct user_place choose(const struct profile *profile, const struct profile_part *part,
                                uint64_t stack, size_t skipped, uint32_t traced)
{
    const struct catalog *catalog = part->catalog;
    struct user_place place = {0};
    enum relevance best = RELEVANCE_NONE;
    // Below the frame at hand: the innermost function of a library, and the best of the others.
    uint32_t library = 0, called = 0;
    for (; stack && best < RELEVANCE_OWN_SOURCE; stack = stack_at(catalog, stack)->caller) {
        for (uint64_t id = location_at(catalog, stack_at(catalog, stack)->location)->frame; id;
             id = frame_at(catalog, id)->inlined_into) {
            if (skipped) {
                skipped--;
                continue;
            }
            const struct frame_item *frame = frame_at(catalog, id);
            uint32_t function = part->functions[frame->function];
            const struct known_function *known = &profile->functions.items[function];
            // The body of an OpenMP region has lines, but no file of its own.
            enum relevance relevance =
                known->relevance == RELEVANCE_OWN && known->kind == FUNCTION_CODE && frame->file
                    ? RELEVANCE_OWN_SOURCE
                    : known->relevance;
            if (traced && best < RELEVANCE_OWN && function_is_interpreter(known))
                return (struct user_place){.function = traced, .callee = library};
            if (relevance > best || !place.function) {
                best = relevance;
                place = (struct user_place){.function = function,
                                            .callee = library ? library : called,
                                            .file = frame->file ? catalog_text(catalog, frame->file)
                                                                : NULL,
                                            .line = frame->line};
            }
            if (relevance == RELEVANCE_OWN && known->kind == FUNCTION_PYTHON)
                continue;
            if (relevance >= MAX(profile->functions.items[called].relevance, RELEVANCE_RUNTIME) &&
                !function_is_interpreter(known))
                called = function;
            if (relevance >= RELEVANCE_LIBRARY && !library)
                library = function;
        }
    }
    if (traced && best < RELEVANCE_OWN)
        return (struct user_place){.function = traced, .callee = library};
    return place;
}

struct user_place user_place_of_stack(const struct profile *profile,
                                      const struct profile_part *part, uint64_t stack,
                                      uint32_t node)
{
    const struct node_total *open = part_node(part, node);
    while (open->function && !profile->functions.items[part->functions[open->function]].is_own)
        open = part_node(part, open->parent);
    return choose(profile, part, stack, 0, part->functions[open->function]);
}

struct user_place user_place_outside(const struct profile *profile, const struct profile_part *part,
                                     uint64_t stack, size_t skipped)
{
    return choose(profile, part, stack, skipped, 0);
}

uint32_t user_function_of_stack(const struct weighted_stack *stack, const struct profile *profile)
{
    return user_place_of_stack(profile, stack->part, stack->weight->stack, stack->weight->node)
        .function;
}

uint32_t user_function_of_site(const struct profile *profile, const struct profile_part *part,
                               uint64_t stack)
{
    return choose(profile, part, stack, 0, 0).function;
}

uint32_t user_function_at(struct attribution_replay *replay, uint32_t track, uint64_t stack)
{
    const struct slice *open = nesting_innermost(&replay->nesting, track);
    return choose(replay->profile, replay->part, stack, 0, open ? open->node : 0).function;
}

size_t stack_with_python(const struct profile *profile, const struct weighted_stack *stack,
                         id_vec *functions)
{
    const struct profile_part *part = stack->part;
    bool is_mixed = false;
    VEC_EACH (function, stack->functions)
        is_mixed |= profile->functions.items[*function].kind == FUNCTION_PYTHON;
    functions->count = 0;
    for (const struct node_total *node = part_node(part, stack->weight->node);
         node->function && !is_mixed; node = part_node(part, node->parent))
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
    const struct attribution_replay *replay = context;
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
    struct attribution_replay *replay = context;
    if (!replay->part->filter->tracks[event->track])
        return;
    nesting_take(&replay->nesting, event);
    replay->take(replay, event);
}

void attribution_replay_run(struct attribution_replay *replay)
{
    replay->nesting = (struct nesting){
        .catalog = replay->part->catalog,
        .sink = {.open = on_open, .close = on_close, .finish = NULL, .context = replay}};
    capture_replay(excerpt_capture(replay->profile, replay->part),
                   (struct event_sink){.take = take_event, .context = replay});
    nesting_end(&replay->nesting, replay->part->capture->end_ns);
}

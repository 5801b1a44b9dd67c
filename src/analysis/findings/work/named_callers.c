#include "analysis/findings/work/named_callers.h"

#include "analysis/summaries/frames.h"
#include "bare/text.h"

static bool lacks_name(const struct known_function *function)
{
    return function->relevance == RELEVANCE_UNNAMED || text_after(function->name, ".omp_") ||
           strstr(function->name, "._omp_fn");
}

static void learn_from(struct named_callers *callers, const struct profile_part *part,
                       const id_vec *frames)
{
    const struct frame_item *named = NULL;
    VEC_EACH (id, *frames) {
        const struct frame_item *frame = frame_at(part->catalog, *id);
        uint32_t function = part->functions[frame->function];
        const struct known_function *known = &callers->profile->functions.items[function];
        if (!lacks_name(known)) {
            named = known->relevance > RELEVANCE_UNNAMED ? frame : named;
        } else if (named && !map_get(&callers->index, function)) {
            VEC_PUSH(callers->places,
                     {.function = part->functions[named->function],
                      .file = named->file ? catalog_text(part->catalog, named->file) : NULL,
                      .line = named->line});
            map_put(&callers->index, function, callers->places.count);
        }
    }
}

void named_callers_learn(struct named_callers *callers, const struct profile *profile)
{
    *callers = (struct named_callers){.profile = profile};
    id_vec frames = {0};
    VEC_EACH (part, profile->parts) {
        SCOPED_MEMORY bool *is_seen = NEW_ARRAY(bool, stack_count(part->catalog));
        VEC_EACH (weight, part->totals.weights) {
            if (EXCHANGE(is_seen[weight->stack], true))
                continue;
            frames_of_stack(part->catalog, weight->stack, &frames);
            learn_from(callers, part, &frames);
        }
    }
    VEC_FREE(frames);
}

void named_callers_free(struct named_callers *callers)
{
    map_free(&callers->index);
    VEC_FREE(callers->places);
}

bool named_callers_apply(const struct named_callers *callers, uint32_t body,
                         struct user_place *place)
{
    uint64_t found = map_get(&callers->index, body);
    if (!found || !lacks_name(&callers->profile->functions.items[place->function]))
        return false;
    // A body with lines of its own keeps them.
    if (place->file) {
        place->function = callers->places.items[found - 1].function;
    } else {
        *place = callers->places.items[found - 1];
        place->callee = body;
    }
    return true;
}

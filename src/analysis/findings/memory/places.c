#include "analysis/findings/memory/places.h"

#include <inttypes.h>

#include "bare/hash.h"
#include "bare/text.h"

// The place may be a helper such as xmalloc, which says nothing without its caller.
static uint32_t caller_of(const struct profile *profile, const struct profile_part *part,
                          uint64_t stack, uint32_t function)
{
    bool is_outside = false;
    for (; stack; stack = stack_at(part->catalog, stack)->caller) {
        uint64_t id = location_at(part->catalog, stack_at(part->catalog, stack)->location)->frame;
        for (; id; id = frame_at(part->catalog, id)->inlined_into) {
            uint32_t here = part->functions[frame_at(part->catalog, id)->function];
            if (is_outside && here != function &&
                profile->functions.items[here].relevance >= RELEVANCE_OWN)
                return here;
            is_outside |= here == function;
        }
    }
    return 0;
}

void place_sums_add(struct place_sums *sums, const struct profile_part *part, uint64_t stack,
                    int64_t amount)
{
    struct user_place place = user_place_of_stack(sums->profile, part, stack, 0);
    uint32_t caller = caller_of(sums->profile, part, stack, place.function);
    uint64_t key = hash_word(key_pair(place.function, caller)) + place.line,
             known = map_get(&sums->index, key);
    if (!known) {
        VEC_PUSH(sums->sums, {.place = place, .caller = caller});
        map_put(&sums->index, key, known = sums->sums.count);
    }
    sums->sums.items[known - 1].amount += amount;
    sums->total += amount;
}

struct place_sum place_sums_leader(const struct place_sums *sums)
{
    SCOPED_MEMORY int64_t *by_function = NEW_ARRAY(int64_t, sums->profile->functions.count);
    VEC_EACH (sum, sums->sums)
        by_function[sum->place.function] += sum->place.function ? sum->amount : 0;
    struct place_sum leader = {0};
    VEC_EACH (sum, sums->sums) {
        int64_t amount = by_function[sum->place.function],
                best = by_function[leader.place.function];
        if (amount > best || (amount > 0 && amount == best && sum->amount > leader.amount))
            leader = *sum;
    }
    leader.amount = by_function[leader.place.function];
    return leader;
}

void place_sums_free(struct place_sums *sums)
{
    VEC_FREE(sums->sums);
    map_free(&sums->index);
}

char *place_sum_text(const struct profile *profile, const struct place_sum *sum)
{
    SCOPED_BUFFER(text);
    buffer_print(&text, "%s", profile->functions.items[sum->place.function].name);
    if (sum->place.file)
        buffer_print(&text, " (%s:%" PRIu64 ")", text_base_name(sum->place.file), sum->place.line);
    if (sum->caller)
        buffer_print(&text, ", called from %s", profile->functions.items[sum->caller].name);
    return text_copy(buffer_text(&text));
}

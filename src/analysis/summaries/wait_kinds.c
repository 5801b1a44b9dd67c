#include "analysis/summaries/wait_kinds.h"

struct map wait_kinds_of_part(const struct profile_part *part)
{
    struct map longest = {0};
    const struct waiting_total *waits = part->totals.waits.items;
    for (size_t i = 0; i < part->totals.waits.count; i++) {
        uint64_t key = key_pair(waits[i].track, waits[i].stack), known = map_get(&longest, key);
        if (!known || waits[i].waited_ns > waits[known - 1].waited_ns)
            map_put(&longest, key, i + 1);
    }
    return longest;
}

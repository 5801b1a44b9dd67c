#include "recorder/metrics/shared_rows.h"

static bool is_greatest(enum tally_kind kind, unsigned index)
{
    return (kind == TALLY_HEAP || kind == TALLY_DEVICE_MEMORY) &&
           (index == HEAP_PEAK_BYTES || index == HEAP_IS_SAMPLED);
}

void shared_row_add(struct added_values *added, uint64_t tally, enum tally_kind kind,
                    const uint64_t *row, uint64_t *values)
{
    // A file's extents add up too, or a file that each process reads once would seem to be reread.
    unsigned count = kind == TALLY_FILE ? FILE_TRANSFER_PERIOD : TALLY_VALUES;
    uint64_t end = map_get(&added->places, tally);
    if (!end) {
        VEC_REACH(added->values, added->values.count + count - 1);
        map_put(&added->places, tally, end = added->values.count);
    }
    uint64_t *last = added->values.items + end - count;
    for (unsigned i = 0; i < count; i++) {
        uint64_t gain = values[i] - EXCHANGE(last[i], values[i]);
        values[i] = is_greatest(kind, i) ? MAX(row[i], values[i]) : row[i] + gain;
    }
}

void added_values_free(struct added_values *added)
{
    map_free(&added->places);
    VEC_FREE(added->values);
}

#include "base/spelling.h"

#include "base/alloc.h"

// Fewer characters are a part of many names.
#define PART_LEAST_SIZE 4
// Longer than the first word that related settings share, such as "sampling-".
#define COMMON_PREFIX_SIZE 10
// So that a name with one wrong character still wins.
#define PARTIAL_MATCH_EDITS 2
// Two swapped letters and a missing one.
#define LIKELY_TYPO_EDITS 3

size_t edit_distance(const char *a, const char *b)
{
    size_t width = strlen(b);
    size_t *row = NEW_ARRAY(size_t, width + 1);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    size_t distance = row[width];
    free(row);
    return distance;
}

void nearest_consider(struct nearest *nearest, const char *candidate)
{
    size_t edits = edit_distance(nearest->typed, candidate);
    // A name that was typed in part, or with a wrong ending, is nearer than its count of edits
    // says.
    if (strlen(nearest->typed) >= PART_LEAST_SIZE &&
        (strstr(candidate, nearest->typed) ||
         strncmp(candidate, nearest->typed, COMMON_PREFIX_SIZE) == 0))
        edits = MIN(edits, PARTIAL_MATCH_EDITS);
    if (!nearest->name || edits < nearest->edits) {
        nearest->name = candidate;
        nearest->edits = edits;
    }
}

bool nearest_is_likely(const struct nearest *nearest)
{
    return nearest->name && nearest->edits <= LIKELY_TYPO_EDITS &&
           2 * nearest->edits <= strlen(nearest->typed);
}

struct error *error_unknown(const char *kind, const struct nearest *nearest, const char *elsewhere)
{
    // Whoever types "help" for a name wants the list, and not the view heap.
    return nearest_is_likely(nearest) && strcmp(nearest->typed, "help") != 0
               ? error_usage("unknown %s %.60s; did you mean %s?", kind, nearest->typed,
                             nearest->name)
               : error_usage("unknown %s %.60s; %s", kind, nearest->typed, elsewhere);
}

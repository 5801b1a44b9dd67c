#include "base/spelling.h"

#include "base/alloc.h"

static size_t edit_distance(const char *a, const char *b)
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
    // A name that was cut short or overshot is nearer than its count of edits says.
    if (strlen(nearest->typed) >= 4 &&
        (strstr(candidate, nearest->typed) || strncmp(candidate, nearest->typed, 10) == 0))
        edits = MIN(edits, 2);
    if (!nearest->name || edits < nearest->edits) {
        nearest->name = candidate;
        nearest->edits = edits;
    }
}

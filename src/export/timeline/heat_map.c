#include "export/timeline/heat_map.h"

#include <math.h>

#include "export/timeline/window.h"

// With many ranks there are fewer columns, so that ranking them takes no more than an answer's
// work.
#define MOST_CELLS ((size_t)1 << 22)
#define LEAST_COLUMNS 16u
// In a run with more events in the window, captures with enough epochs there give their summaries.
#define MOST_READ_EVENTS ((uint64_t)32000000)
#define ENOUGH_EPOCHS 8

#define WHOLE 240 // a cell's value for all of its column
#define MOST_ODD_RANKS 8
// Ranks are compared in so many blocks of time, which evens out the noise of single samples.
#define BLOCKS 16
// A rank is odd if its share differs from the median rank's by so much, as the root mean square
// over the blocks, and by so many times what is usual.
#define LEAST_ODDNESS 0.04
#define LEAST_ODDNESS_FACTOR 3

struct heat_cell {
    uint8_t computed, known;
};

struct heat_map {
    struct window asked, window;
    struct heat_cell *cells; // by rank and column
    VEC(id_vec) ranks_of_parts;
    size_t part;       // the next to be read
    uint64_t until_ns; // how far that one is done
};

void heat_map_free(struct heat_map *map)
{
    if (!map)
        return;
    VEC_EACH (ranks, map->ranks_of_parts)
        VEC_FREE(*ranks);
    VEC_FREE(map->ranks_of_parts);
    free(map->cells);
    free(map);
}

static struct heat_map *heat_map_begin(const struct timeline *timeline, struct window window)
{
    struct heat_map *map = NEW(struct heat_map);
    *map = (struct heat_map){.asked = window, .window = window, .until_ns = window.from_ns};
    map->window.columns = (uint32_t)MIN(
        window.columns, MAX(MOST_CELLS / MAX(timeline->ranks.count, 1), LEAST_COLUMNS));
    map->cells = NEW_ARRAY(struct heat_cell, timeline->ranks.count * map->window.columns);
    VEC_REACH(map->ranks_of_parts, timeline->run.count);
    for (uint32_t i = 0; i < timeline->ranks.count; i++)
        VEC_PUSH(map->ranks_of_parts.items[timeline->ranks.items[i].part], i);
    return map;
}

static void add_share(uint8_t *value, double share)
{
    *value = (uint8_t)MIN(*value + share * WHOLE + 0.5, 1.0 * WHOLE);
}

static void take_tile(void *context, struct tile *tile)
{
    struct heat_map *map = context;
    for (size_t i = 0; i < tile->lanes.count; i++) {
        double *const *shares = tile->lanes.items[i].shares;
        struct heat_cell *cells =
            map->cells +
            (size_t)map->ranks_of_parts.items[map->part].items[i] * map->window.columns;
        for (uint32_t column = 0; shares[LANE_RUNNING] && column < map->window.columns; column++) {
            double known = 0;
            for (size_t state = LANE_PAUSED + 1; state < LANE_STATE_COUNT; state++)
                known += shares[state] ? shares[state][column] : 0;
            // A rank that has no core is still at its own work.
            add_share(&cells[column].computed,
                      shares[LANE_RUNNING][column] +
                          (shares[LANE_UNSEEN] ? shares[LANE_UNSEEN][column] : 0));
            add_share(&cells[column].known, known);
        }
    }
}

static void fill_part(struct timeline *timeline, struct heat_map *map)
{
    struct timeline_part *part = &timeline->parts[map->part];
    struct window_question question = {.window = map->window};
    VEC_EACH (rank, map->ranks_of_parts.items[map->part])
        VEC_PUSH(question.tracks, timeline->ranks.items[*rank].thread);
    struct tile_sink sink = {.take = take_tile, .context = map};
    struct window_survey survey =
        question.tracks.count ? window_survey(part, map->window) : (struct window_survey){0};
    bool wants_summaries =
        survey.has_gaps || (survey.segments >= ENOUGH_EPOCHS &&
                            survey.events > MOST_READ_EVENTS / timeline->run.count);
    map->until_ns = !survey.segments || (wants_summaries && window_summarize(part, &question, sink))
                        ? map->window.to_ns
                        : window_read(part, &question, map->until_ns, sink);
    timeline->work += question.tracks.count * map->window.columns;
    VEC_FREE(question.tracks);
}

bool heat_map_fill(struct timeline *timeline, struct window window)
{
    struct heat_map *map = timeline->heat_map;
    if (!map || map->asked.from_ns != window.from_ns || map->asked.to_ns != window.to_ns ||
        map->asked.columns != window.columns) {
        heat_map_free(map);
        map = timeline->heat_map = heat_map_begin(timeline, window);
    }
    for (timeline->work = 0; map->part < timeline->run.count && timeline->work < ANSWER_WORK;) {
        fill_part(timeline, map);
        if (map->until_ns < window.to_ns)
            break;
        map->part++;
        map->until_ns = window.from_ns;
    }
    return map->part == timeline->run.count;
}

#define PERCENTS 101
#define UNKNOWN_PERCENT UINT8_MAX

static uint8_t block_percent(const struct heat_map *map, size_t rank, uint32_t block)
{
    uint32_t columns = map->window.columns, computed = 0, known = 0;
    for (uint32_t i = block * columns / BLOCKS; i < (block + 1) * columns / BLOCKS; i++) {
        computed += map->cells[rank * columns + i].computed;
        known += map->cells[rank * columns + i].known;
    }
    return known ? (uint8_t)(100 * MIN(computed, known) / known) : UNKNOWN_PERCENT;
}

static int median_of(const uint32_t *counts)
{
    uint64_t total = 0, below = 0;
    for (size_t i = 0; i < PERCENTS; i++)
        total += counts[i];
    int median = 0;
    while (median + 1 < PERCENTS && 2 * (below += counts[median]) < total)
        median++;
    return median;
}

// In percent, for each rank. The caller frees them.
static double *measure_oddness(const struct heat_map *map, size_t count)
{
    double *oddness = NEW_ARRAY(double, count);
    SCOPED_MEMORY uint8_t *percents = NEW_ARRAY(uint8_t, count);
    for (uint32_t block = 0; block < BLOCKS; block++) {
        uint32_t counts[UNKNOWN_PERCENT + 1] = {0};
        for (size_t rank = 0; rank < count; rank++)
            counts[percents[rank] = block_percent(map, rank, block)]++;
        int median = median_of(counts);
        for (size_t rank = 0; rank < count; rank++)
            if (percents[rank] != UNKNOWN_PERCENT)
                oddness[rank] += (percents[rank] - median) * (percents[rank] - median);
    }
    for (size_t rank = 0; rank < count; rank++)
        oddness[rank] = sqrt(oddness[rank] / BLOCKS);
    return oddness;
}

void heat_map_odd_ranks(const struct timeline *timeline, id_vec *odd)
{
    size_t count = timeline->ranks.count;
    SCOPED_MEMORY double *oddness = measure_oddness(timeline->heat_map, count);
    uint32_t counts[PERCENTS] = {0};
    for (size_t rank = 0; rank < count; rank++)
        counts[(size_t)ceil(oddness[rank])]++;
    double least = MAX(100 * LEAST_ODDNESS, 1.0 * LEAST_ODDNESS_FACTOR * median_of(counts));
    while (count && odd->count < MOST_ODD_RANKS) {
        uint32_t oddest = 0;
        for (uint32_t rank = 0; rank < count; rank++)
            oddest = oddness[rank] > oddness[oddest] ? rank : oddest;
        if (oddness[oddest] < least)
            break;
        oddness[oddest] = 0;
        VEC_PUSH(*odd, oddest);
    }
}

// A blank stands for a column of which nothing is known.
static void write_row(const struct timeline *timeline, size_t first, size_t end,
                      struct json_writer *json)
{
    const struct heat_map *map = timeline->heat_map;
    uint32_t columns = map->window.columns;
    SCOPED_MEMORY uint64_t *computed = NEW_ARRAY(uint64_t, columns),
                           *known = NEW_ARRAY(uint64_t, columns);
    SCOPED_MEMORY char *letters = NEW_ARRAY(char, columns + 1);
    for (size_t rank = first; rank < end; rank++) {
        for (uint32_t i = 0; i < columns; i++) {
            computed[i] += map->cells[rank * columns + i].computed;
            known[i] += map->cells[rank * columns + i].known;
        }
    }
    for (uint32_t i = 0; i < columns; i++)
        letters[i] = (char)(known[i] ? share_letter((double)computed[i] / (double)known[i]) : ' ');
    json_begin_array(json, NULL);
    json_put_number(json, NULL, timeline->ranks.items[first].rank);
    json_put_number(json, NULL, timeline->ranks.items[end - 1].rank);
    json_put_text(json, NULL, letters);
    json_end_array(json);
}

void heat_map_write(const struct timeline *timeline, uint32_t rows, struct json_writer *json)
{
    json_put_real(json, "done", (double)timeline->heat_map->part / (double)timeline->run.count, 9);
    id_vec odd = {0};
    heat_map_odd_ranks(timeline, &odd);
    json_begin_array(json, "odd");
    VEC_EACH (rank, odd)
        write_row(timeline, *rank, *rank + 1, json);
    json_end_array(json);
    VEC_FREE(odd);
    size_t count = timeline->ranks.count, each = (count + rows - 1) / rows;
    json_begin_array(json, "rows");
    for (size_t first = 0; first < count; first += each)
        write_row(timeline, first, MIN(first + each, count), json);
    json_end_array(json);
}

void timeline_write_heat_map(struct timeline *timeline, struct window window, uint32_t rows,
                             struct json_writer *json)
{
    heat_map_fill(timeline, window);
    json_begin_object(json, NULL);
    heat_map_write(timeline, rows, json);
    json_end_object(json);
}

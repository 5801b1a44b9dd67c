#include "export/timeline/tile.h"

#define COUNTER_DIGITS 7
// JavaScript's numbers have no more.
#define ID_BITS 53

void tile_init(struct tile *tile, struct timeline_part *part,
               const struct window_question *question, bool has_boxes)
{
    struct window window = question->window;
    uint64_t length_ns = window.to_ns - window.from_ns;
    *tile = (struct tile){.part = part,
                          .clock = part_clock_near(part, window.from_ns + length_ns / 2),
                          .window = window,
                          .from_ns = window.from_ns,
                          .to_ns = window.to_ns,
                          .grain_ns = MAX(2 * length_ns / window.columns, 1),
                          .columns_per_ns = window.columns / (double)length_ns,
                          .has_boxes = has_boxes};
    VEC_EACH (track, question->tracks)
        VEC_PUSH(tile->lanes,
                 {.track = *track,
                  .start_ns = to_timeline(tile->clock, track_at(part->catalog, *track)->start_ns),
                  .end_ns = to_timeline(tile->clock, part_track_end_ns(part, *track))});
    VEC_EACH (counter, question->counters)
        VEC_PUSH(tile->counters, {.counter = *counter,
                                  .columns = NEW_ARRAY(struct counter_column, window.columns)});
}

void tile_free(struct tile *tile)
{
    VEC_EACH (lane, tile->lanes) {
        for (size_t state = 0; state < LANE_STATE_COUNT; state++)
            free(lane->shares[state]);
        VEC_EACH (row, lane->calls)
            VEC_FREE(row->boxes);
        VEC_FREE(lane->calls);
        VEC_FREE(lane->samples.boxes);
        VEC_FREE(lane->waits.boxes);
        VEC_FREE(lane->python.boxes);
        VEC_FREE(lane->marks.boxes);
        VEC_FREE(lane->arrows);
        VEC_FREE(lane->arrow_ends);
    }
    VEC_EACH (counter, tile->counters)
        free(counter->columns);
    VEC_FREE(tile->lanes);
    VEC_FREE(tile->counters);
}

void box_row_flush(struct box_row *row, uint64_t grain_ns)
{
    struct box box = row->merging;
    row->merging.count = 0;
    struct box *last = row->boxes.count ? &VEC_LAST(row->boxes) : NULL;
    if (box.count > 1 && last && last->count > 1 && last->name == box.name &&
        box.start_ns <= last->end_ns + grain_ns / 2) {
        last->end_ns = MAX(last->end_ns, box.end_ns);
        last->count = (uint32_t)MIN((uint64_t)last->count + box.count, INT32_MAX);
    } else if (box.count) {
        VEC_PUSH(row->boxes, box);
    }
}

static double column_at(const struct tile *tile, uint64_t ns)
{
    return (double)(ns - tile->window.from_ns) * tile->columns_per_ns;
}

void tile_add_state(const struct tile *tile, struct lane_tile *lane, enum lane_state state,
                    uint64_t from_ns, uint64_t to_ns, double share)
{
    from_ns = MAX(from_ns, MAX(tile->from_ns, lane->start_ns));
    to_ns = MIN(to_ns, MIN(tile->to_ns, lane->end_ns));
    if (from_ns >= to_ns || share <= 0)
        return;
    if (!lane->shares[state])
        lane->shares[state] = NEW_ARRAY(double, tile->window.columns);
    double left = column_at(tile, from_ns), right = column_at(tile, to_ns);
    for (uint32_t column = (uint32_t)left; column < right && column < tile->window.columns;
         column++)
        lane->shares[state][column] += share * (MIN(right, column + 1.0) - MAX(left, 1.0 * column));
}

static void take_off(const struct tile *tile, double *shares, const double *overlap)
{
    for (uint32_t column = 0; shares && overlap && column < tile->window.columns; column++)
        shares[column] = MAX(shares[column] - overlap[column], 0.0);
}

void tile_settle_states(const struct tile *tile, struct lane_tile *lane)
{
    bool is_queue = track_at(tile->part->catalog, lane->track)->kind == TRACK_QUEUE;
    enum lane_state rest = is_queue ? LANE_IDLE : LANE_RUNNING;
    tile_add_state(tile, lane, rest, 0, UINT64_MAX, 1);
    // A wait for a device is known from its call, and the sleep inside that has no kind.
    take_off(tile, lane->shares[LANE_BLOCKED], lane->shares[LANE_DEVICE_WAIT]);
    for (uint32_t column = 0; lane->shares[rest] && column < tile->window.columns; column++) {
        double *left = &lane->shares[rest][column];
        for (size_t state = 0; state < rest; state++) {
            if (!lane->shares[state])
                continue;
            lane->shares[state][column] = MIN(lane->shares[state][column], *left);
            *left -= lane->shares[state][column];
        }
    }
}

void tile_add_reading(const struct tile *tile, struct counter_tile *counter,
                      struct counter_column reading)
{
    if (reading.ns >= tile->to_ns)
        return;
    struct counter_column *column =
        reading.ns < tile->from_ns
            ? &counter->before
            : &counter
                   ->columns[MIN((uint32_t)column_at(tile, reading.ns), tile->window.columns - 1)];
    reading.ns = MAX(reading.ns, 1);
    if (column->ns) {
        reading.least = MIN(reading.least, column->least);
        reading.most = MAX(reading.most, column->most);
    }
    if (column->ns > reading.ns) {
        reading.ns = column->ns;
        reading.last = column->last;
    }
    *column = reading;
}

static void write_row(const struct tile *tile, struct box_row *row, const char *key,
                      struct map *used, struct json_writer *json)
{
    box_row_flush(row, tile->grain_ns);
    if (key && !row->boxes.count)
        return;
    json_begin_array(json, key);
    uint64_t previous_ns = 0;
    VEC_EACH (box, row->boxes) {
        json_put_signed(json, NULL, (int64_t)(box->start_ns - previous_ns));
        json_put_number(json, NULL, box->end_ns - box->start_ns);
        json_put_number(json, NULL, box->name);
        json_put_number(json, NULL, box->count);
        map_put(used, box->name, 1);
        previous_ns = box->start_ns;
    }
    json_end_array(json);
}

static void write_states(const struct tile *tile, const struct lane_tile *lane,
                         struct json_writer *json)
{
    SCOPED_MEMORY char *letters = NEW_ARRAY(char, tile->window.columns + 1);
    double left = column_at(tile, tile->from_ns), right = column_at(tile, tile->to_ns);
    uint32_t first = (uint32_t)left;
    json_begin_object(json, "states");
    for (size_t state = 0; state < LANE_STATE_COUNT; state++) {
        double sum = 0;
        for (uint32_t column = first;
             lane->shares[state] && column < right && column < tile->window.columns; column++) {
            // The tile may have only a part of its first and last columns.
            double width = MIN(right, column + 1.0) - MAX(left, 1.0 * column);
            letters[column - first] = share_letter(lane->shares[state][column] / width);
            sum += lane->shares[state][column];
        }
        uint64_t ns = (uint64_t)(sum / tile->columns_per_ns + 0.5);
        if (!ns)
            continue;
        json_begin_array(json, lane_state_name((enum lane_state)state));
        json_put_number(json, NULL, ns);
        json_put_text(json, NULL, letters);
        json_end_array(json);
    }
    json_end_object(json);
}

static void write_arrows(const struct lane_tile *lane, struct json_writer *json)
{
    if (lane->has_more_arrows) {
        json_put_flag(json, "hasMoreArrows", true);
        return;
    }
    json_begin_array(json, "arrows");
    VEC_EACH (arrow, lane->arrows) {
        json_begin_array(json, NULL);
        json_put_number(json, NULL, arrow->from_track);
        json_put_number(json, NULL, arrow->from_ns);
        json_put_number(json, NULL, arrow->to_ns);
        json_put_number(json, NULL, arrow->is_launch);
        json_end_array(json);
    }
    json_end_array(json);
    json_begin_array(json, "arrowEnds");
    VEC_EACH (end, lane->arrow_ends) {
        json_begin_array(json, NULL);
        json_put_number(json, NULL, hash_word(end->id) >> (64 - ID_BITS));
        json_put_number(json, NULL, end->ns);
        json_put_number(json, NULL, end->depth);
        json_put_number(json, NULL, end->is_head);
        json_end_array(json);
    }
    json_end_array(json);
}

static void write_lane(const struct tile *tile, struct lane_tile *lane, struct name_table *names,
                       struct json_writer *json)
{
    json_begin_object(json, NULL);
    json_put_number(json, "track", lane->track);
    write_states(tile, lane, json);
    json_begin_array(json, "calls");
    VEC_EACH (row, lane->calls)
        write_row(tile, row, NULL, &names->names, json);
    json_end_array(json);
    write_row(tile, &lane->samples, "samples", &names->stacks, json);
    write_row(tile, &lane->waits, "waits", &names->names, json);
    write_row(tile, &lane->python, "python", &names->names, json);
    write_row(tile, &lane->marks, "marks", &names->names, json);
    write_arrows(lane, json);
    json_end_object(json);
}

static void write_reading(struct counter_column reading, struct json_writer *json)
{
    if (!reading.ns)
        return;
    json_begin_array(json, NULL);
    json_put_number(json, NULL, reading.ns);
    json_put_real(json, NULL, reading.last, COUNTER_DIGITS);
    if (reading.least < reading.most) {
        json_put_real(json, NULL, reading.least, COUNTER_DIGITS);
        json_put_real(json, NULL, reading.most, COUNTER_DIGITS);
    }
    json_end_array(json);
}

static void write_counter(const struct tile *tile, const struct counter_tile *counter,
                          struct json_writer *json)
{
    json_begin_object(json, NULL);
    json_put_number(json, "counter", counter->counter);
    json_begin_array(json, "readings");
    write_reading((struct counter_column){.ns = counter->before.ns, .last = counter->before.last},
                  json);
    for (uint32_t column = 0; column < tile->window.columns; column++)
        write_reading(counter->columns[column], json);
    json_end_array(json);
    json_end_object(json);
}

void tile_write(struct tile *tile, struct name_table *names, struct json_writer *json)
{
    json_begin_object(json, NULL);
    json_put_number(json, "from", tile->from_ns);
    json_put_number(json, "to", tile->to_ns);
    json_put_number(json, "firstColumn", (uint64_t)column_at(tile, tile->from_ns));
    json_put_flag(json, "isSummary", tile->is_summary);
    json_begin_array(json, "lanes");
    VEC_EACH (lane, tile->lanes)
        write_lane(tile, lane, names, json);
    json_end_array(json);
    json_begin_array(json, "counters");
    VEC_EACH (counter, tile->counters)
        write_counter(tile, counter, json);
    json_end_array(json);
    json_end_object(json);
}

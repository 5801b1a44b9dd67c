// A tile is the picture of some lanes of one capture, in one part of a window. Its size depends on
// the window's columns, not on the events: what is shorter than two columns is merged.
#pragma once
#include "export/timeline/names.h"
#include "export/timeline/parts.h"

// Deeper calls fit on no screen.
#define TILE_MOST_DEPTH 96

struct box {
    uint64_t start_ns, end_ns;
    uint32_t name;  // of a merged box: the one that has most of its time
    uint32_t count; // of the slices in it; 0 if it may go on, and in a summary
};

struct box_row {
    VEC(struct box) boxes;
    struct box merging;
    uint64_t lead_ns; // of its name over all others
};

// An arrow from another track, whose events need not be read.
struct arrow {
    uint64_t from_ns, to_ns;
    uint32_t from_track;
    bool is_launch; // otherwise it ends a wait
};

// One end of an arrow. The page finds the other, by its id.
struct arrow_end {
    uint64_t ns, id;
    uint32_t depth;
    bool is_head;
};

struct lane_tile {
    uint32_t track;
    uint64_t start_ns, end_ns;        // the track's life
    double *shares[LANE_STATE_COUNT]; // by column; NULL if all are 0
    VEC(struct box_row) calls;        // by depth. A queue has its operations here
    struct box_row samples, waits, python, marks;
    VEC(struct arrow) arrows;
    VEC(struct arrow_end) arrow_ends;
    bool has_more_arrows;
};

struct counter_column {
    uint64_t ns; // of its last reading; 0 if it has none
    double last, least, most;
};

struct counter_tile {
    uint32_t counter;
    struct counter_column before, *columns;
};

struct tile {
    struct timeline_part *part;
    struct part_clock clock;
    struct window window;
    uint64_t from_ns, to_ns; // inside the window
    uint64_t grain_ns;       // shorter slices are merged
    double columns_per_ns;
    bool has_boxes; // otherwise only the shares of states
    bool is_summary;
    VEC(struct lane_tile) lanes;
    VEC(struct counter_tile) counters;
};

// It covers the whole window.
void tile_init(struct tile *tile, struct timeline_part *part,
               const struct window_question *question, bool has_boxes);
void tile_free(struct tile *tile);

// Reads from the tile's start on, and moves its end to where the detail or the answer's work ends.
void tile_fill_from_events(struct tile *tile);
// False if the capture has no summaries.
bool tile_fill_from_summaries(struct tile *tile);
void summaries_free(struct timeline_part *part);

void box_row_flush(struct box_row *row, uint64_t grain_ns);

// Slices come in the order of time.
static ALWAYS_INLINE void tile_add_box(const struct tile *tile, struct box_row *row, struct box box)
{
    if (box.end_ns < tile->from_ns || box.start_ns >= tile->to_ns)
        return;
    struct box *merging = &row->merging;
    uint64_t ns = box.end_ns - box.start_ns + 1;
    if (merging->count &&
        (ns > tile->grain_ns || box.start_ns >= merging->start_ns + tile->grain_ns))
        box_row_flush(row, tile->grain_ns);
    if (ns > tile->grain_ns) {
        VEC_PUSH(row->boxes, box);
    } else if (!merging->count) {
        *merging = box;
        merging->count = 1;
        row->lead_ns = ns;
    } else {
        // Boyer and Moore's vote, which finds the majority without a table.
        bool agrees = box.name == merging->name, overtakes = !agrees && ns > row->lead_ns;
        row->lead_ns = agrees      ? row->lead_ns + ns
                       : overtakes ? ns - row->lead_ns
                                   : row->lead_ns - ns;
        merging->name = overtakes ? box.name : merging->name;
        merging->end_ns = MAX(merging->end_ns, box.end_ns);
        merging->count += merging->count < INT32_MAX;
    }
}

// The lane was in that state for `share` of the time.
void tile_add_state(const struct tile *tile, struct lane_tile *lane, enum lane_state state,
                    uint64_t from_ns, uint64_t to_ns, double share);
// Makes each column's shares add up to the part of it that the track lived in the tile. What no
// state accounts for is LANE_RUNNING, or LANE_IDLE on a queue.
void tile_settle_states(const struct tile *tile, struct lane_tile *lane);
void tile_add_reading(const struct tile *tile, struct counter_tile *counter,
                      struct counter_column reading);

// Gains the names and stacks that the tile uses.
void tile_write(struct tile *tile, struct name_table *names, struct json_writer *json);

// A share from 0 to 1, as a letter from a to z.
static inline char share_letter(double share)
{
    return (char)('a' + (int)(MIN(MAX(share, 0.0), 1.0) * ('z' - 'a') + 0.5));
}

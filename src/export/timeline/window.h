// Covers a window of one capture with tiles.
#pragma once
#include "export/timeline/tile.h"

// What reading the window would take.
struct window_survey {
    uint64_t segments, events;
    bool has_gaps; // without detail
};

struct window_survey window_survey(struct timeline_part *part, struct window window);

struct tile_sink {
    void (*take)(void *context, struct tile *tile);
    void *context;
    bool wants_boxes;
};

// Hands on tiles of events from `from_ns` on, until the answer's work is done. Gives how far it
// got.
uint64_t window_read(struct timeline_part *part, const struct window_question *question,
                     uint64_t from_ns, struct tile_sink sink);
// Hands on one tile. False if the capture has no summaries.
bool window_summarize(struct timeline_part *part, const struct window_question *question,
                      struct tile_sink sink);

// Writes the members of an answer. Summaries stand in for more than `most_events`. With
// `reads_all`, the work has no bound and there is nothing to resume.
void window_write(struct timeline_part *part, const struct window_question *question,
                  uint64_t most_events, bool reads_all, struct json_writer *json);

// What the web page's timeline draws, as JSON: see web/timeline/types.d.ts. Times are in ns from
// the run's start. Each answer takes a bounded amount of work, and says so if there is more to do.
#pragma once
#include "analysis/summaries/profile.h"
#include "base/json_writer.h"

#define WINDOW_MOST_COLUMNS 4096
#define TIMELINE_MOST_LANES 512 // of tracks, and of counters, in one question
#define HEAT_MAP_MOST_ROWS 512

struct timeline;

// A span of time, divided into the columns of pixels that show it.
struct window {
    uint64_t from_ns, to_ns;
    uint32_t columns;
};

// Reads no events. One thread at a time may use a timeline.
struct timeline *timeline_open(const struct run *run);
void timeline_close(struct timeline *timeline);

// The run's processes with their threads, queues and counters. If the run has a heat map, only the
// ranks that are named are among them. Of other processes, and of threads, the `most` busiest are.
void timeline_write_lanes(struct timeline *timeline, const id_vec *ranks, size_t most,
                          struct json_writer *json);

struct window_question {
    struct window window;
    uint32_t capture;
    id_vec tracks, counters;
    bool resumes;       // an earlier answer ended at `resume_ns`
    uint64_t resume_ns; // inside the window
};

void timeline_write_window(struct timeline *timeline, const struct window_question *question,
                           struct json_writer *json);

// Asking again for the same window goes on with the ranks that were not reached.
void timeline_write_heat_map(struct timeline *timeline, struct window window, uint32_t rows,
                             struct json_writer *json);

enum row_kind { ROW_CALLS, ROW_WAITS, ROW_PYTHON, ROW_MARKS, ROW_KINDS };

// For the longest slice of a row that touches the time between `from_ns` and `to_ns`.
struct slice_question {
    uint32_t capture, track;
    enum row_kind row;
    uint32_t name, depth; // as in the window's answer
    uint64_t from_ns, to_ns;
};

void timeline_write_slice(struct timeline *timeline, const struct slice_question *question,
                          struct json_writer *json);
void timeline_write_stack(const struct catalog *catalog, uint64_t stack, struct json_writer *json);

// The critical path and the steps, each in about `most` boxes at most. These read the whole run.
void timeline_write_outline(const struct profile *profile, size_t most, struct json_writer *json);
// All of the above for the whole run, in a few hundred columns, for a page without a server.
void timeline_write_coarse(const struct profile *profile, struct json_writer *json);

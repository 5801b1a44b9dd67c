// A timeline's captures, with what it keeps of each between answers.
#pragma once
#include "export/timeline/states.h"
#include "export/timeline/timeline.h"

// The unit of work is the decoding of one entry or exit of a function, which takes about 10 ns.
// Counting it, and not time, makes the answers the same on a busy machine.
#define ANSWER_WORK ((uint64_t)5000000)
#define EVENT_WORK 12 // of any other event

// Up to so many ranks all get lanes. More get a heat map.
#define MOST_RANKS_WITHOUT_HEAT_MAP 8

struct timeline_part {
    struct timeline *timeline;
    const struct capture *capture;
    const struct catalog *catalog;
    uint32_t index;
    struct segments *segments;                  // see seek.h
    struct summaries *summaries;                // see summary_tile.c
    VEC(uint8_t) function_states, stack_states; // plus 1; 0 until it is asked for
};

struct timeline_rank {
    uint64_t rank;
    uint32_t part, process, thread; // the last is its main thread
};

struct timeline {
    struct run run;
    uint64_t origin_ns, length_ns; // the first is on the run's clock
    struct timeline_part *parts;
    VEC(struct timeline_rank) ranks; // sorted
    struct heat_map *heat_map;
    size_t summaries_bytes;
    uint64_t work; // done for the present answer
};

static inline bool timeline_has_heat_map(const struct timeline *timeline)
{
    return timeline->ranks.count > MOST_RANKS_WITHOUT_HEAT_MAP;
}

// Converts between a capture's clock and the timeline's. Clocks drift, so it holds near one moment.
struct part_clock {
    uint64_t offset_ns;
};

struct part_clock part_clock_near(const struct timeline_part *part, uint64_t timeline_ns);

static inline uint64_t to_timeline(struct part_clock clock, uint64_t capture_ns)
{
    int64_t ns = (int64_t)(MIN(capture_ns, (uint64_t)INT64_MAX / 2) + clock.offset_ns);
    return ns < 0 ? 0 : (uint64_t)ns;
}

static inline uint64_t to_capture(struct part_clock clock, uint64_t timeline_ns)
{
    int64_t ns = (int64_t)(timeline_ns - clock.offset_ns);
    return ns < 0 ? 0 : (uint64_t)ns;
}

// By the capture's clock.
static inline uint64_t part_track_end_ns(const struct timeline_part *part, uint64_t track)
{
    uint64_t ns = track_at(part->catalog, track)->end_ns;
    return ns ? ns : part->capture->end_ns;
}

enum lane_state part_function_state(struct timeline_part *part, uint32_t function);
bool part_stack_is_in_mpi(struct timeline_part *part, uint32_t stack);

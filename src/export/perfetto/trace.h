// What the parts of the Perfetto exporter share while they write one capture.
#pragma once
#include "analysis/summaries/filter.h"
#include "export/perfetto/packets.h"

// Slices are counted in a histogram of their lengths, with four classes to each doubling.
#define DURATION_CLASSES 256

// How much to leave out, and what is needed to decide that for the next attempt.
struct thinning {
    uint64_t shortest_ns;
    uint64_t point_step; // of samples, counter values and instants, one in this many is kept
    uint64_t slices_by_length[DURATION_CLASSES], points;
    uint64_t slices_kept, points_kept;
    uint64_t budget_bytes;
    bool overflowed; // the rest is only counted
};

struct trace {
    struct packets *packets;
    struct thinning *thinning;
    const struct catalog *catalog;
    const struct filter *filter;
    uint64_t shift_ns;
    uint32_t sequence;   // for the packets that have an absolute timestamp
    uint64_t first_uuid; // of the catalog's tracks; those of its counters come next
    id_vec frames;
    const char *host; // NULL if the run has only one
    struct map shown_ids;
    bool links_by_flows;
    struct device_export *devices;
    struct strings own_strings;
};

// The exporter's own texts are numbered on from the catalog's.
static inline uint32_t trace_string(struct trace *trace, const char *text)
{
    return (uint32_t)trace->catalog->strings.texts.count + strings_add(&trace->own_strings, text);
}

static inline const char *trace_text(const struct trace *trace, uint64_t id)
{
    size_t count = trace->catalog->strings.texts.count;
    return id <= count ? catalog_text(trace->catalog, id)
                       : strings_text(&trace->own_strings, id - count);
}

static inline unsigned duration_class(uint64_t ns)
{
    unsigned power = 63 - (unsigned)__builtin_clzll(ns | 4);
    return ns < 4 ? (unsigned)ns : 4 * (power - 1) + (unsigned)(ns >> (power - 2) & 3);
}

static inline uint64_t duration_class_start_ns(unsigned class)
{
    return class < 4 ? class : (uint64_t)(4 + class % 4) << (class / 4 - 1);
}

static inline bool trace_has_room(const struct trace *trace)
{
    struct thinning *thinning = trace->thinning;
    thinning->overflowed |=
        thinning->budget_bytes && trace->packets->written_bytes > thinning->budget_bytes;
    return !thinning->overflowed;
}

// Counts a point, and says whether to write it.
static inline bool trace_keeps_point(const struct trace *trace, uint64_t ns)
{
    struct thinning *thinning = trace->thinning;
    // Points are chosen by a hash, since a fixed stride could always hit the same counter.
    bool kept = ns >= trace->filter->from_ns && ns <= trace->filter->to_ns &&
                hash_word(++thinning->points) % thinning->point_step == 0 && trace_has_room(trace);
    thinning->points_kept += kept;
    return kept;
}

// The pid or tid under which the trace shows that of a node.
uint64_t trace_shown_id(struct trace *trace, uint64_t id);
// Writes the clocks, the processes and the threads.
void trace_begin(struct trace *trace, const struct capture *capture);
// Describes the catalog's counters, which trace_write_counter needs.
void trace_describe_counters(struct trace *trace);
void trace_describe_counter(struct trace *trace, uint64_t uuid, uint64_t parent_uuid,
                            const char *name, const char *unit);
void trace_write_value(struct trace *trace, uint64_t uuid, uint64_t ns, double value);
void trace_write_sample(struct trace *trace, const struct event *event);
void trace_write_counter(struct trace *trace, const struct event *event);
// Adds the arguments to the track event that is being written.
void trace_write_arguments(struct trace *trace, struct bytes arguments);

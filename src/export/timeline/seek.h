// Reads a capture's events from any moment on, a segment of about a million events at a time.
//
// The segments are the capture's epochs, cut where detail begins or ends. A capture without epochs
// is divided by its chunks, and the calls that are open where each segment begins are found by
// reading it once, as far as needed. Times are by the capture's clock.
#pragma once
#include "capture/detail/gaps.h"
#include "capture/replay.h"
#include "export/timeline/parts.h"

struct segment {
    uint64_t start_ns, end_ns, events;
    bool has_detail;
};

typedef VEC(struct segment) segment_vec;

// They follow each other from time 0 on, and the last one never ends.
const segment_vec *part_segments(struct timeline_part *part);
const struct segment *part_segment_at(struct timeline_part *part, uint64_t ns);
// Where that kind of detail is missing.
const stretch_vec *part_gaps(struct timeline_part *part, enum detail_kind kind);
void segments_free(struct segments *segments);

struct seek {
    struct timeline_part *part;
    struct event_sink sink;
    struct capture rest; // the capture without the chunks that are skipped
    struct replay *replay;
    uint64_t start_ns;    // of its first segment
    uint64_t restored_ns; // what was open there comes without its arguments
    uint64_t dropped_ns;  // earlier events are not handed on
    uint64_t read_ns;     // all before this have been
    uint64_t next_ns;     // of the next event; UINT64_MAX if there is none
};

// Hands on the calls and regions that are open where the segment of `ns` begins, with their true
// times, and the counters' values there. False, with nothing to close, if the answer's work was
// used up before those were known; the next attempt gets further.
MUST_USE bool seek_open(struct seek *seek, struct timeline_part *part, const uint32_t *groups,
                        struct event_sink sink, uint64_t ns);
// Reads the events before `until_ns`, but not beyond the present segment. False if that one has no
// detail, or the capture is at its end.
bool seek_step(struct seek *seek, uint64_t until_ns);
// Reads on until `is_done`, in steps that begin small, but does no more than `most_work`.
void seek_ahead(struct seek *seek, uint64_t most_work, bool (*is_done)(void *context));
void seek_close(struct seek *seek);

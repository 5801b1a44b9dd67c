// The capture that is being written, with its clock and settings: what every part of the recorder
// writes to. Parts keep their own state elsewhere. Only the recorder's main thread changes it.
#pragma once
#include "capture/writer.h"
#include "recorder/core/hidden_callers.h"
#include "recorder/core/shared_tracks.h"
#include "recorder/core/timebase.h"
#include "settings/settings.h"
#include "wire/session.h"

struct recording;

struct sink {
    const struct settings *settings;
    struct agent_options options;
    struct timebase time;
    struct writer writer;
    struct catalog *catalog; // the writer's
    uint32_t system_track;
    struct stream *system_stream;
    struct hidden_callers hidden;
    struct shared_tracks shared;
    struct map thread_tracks;    // by waker_id
    struct buffer wait;          // of the event being made
    uint64_t paused_since_ticks; // 0 inside a collection window
    uint64_t resumed_ns;         // when the present window began
};

void sink_open(struct sink *out, const struct recording *recording);
// Writes the facts of the run and the system's track. `options` must be set.
void sink_describe_run(struct sink *out, const struct recording *recording);
MUST_USE struct error *sink_close(struct sink *out, uint64_t end_ns);

static inline bool track_is_shared(const struct sink *out, uint64_t track)
{
    return UNLIKELY(out->shared.by_track.count) && shared_track_before(&out->shared, track);
}

static inline uint64_t sink_now_ns(const struct sink *out)
{
    return timebase_now_ns(&out->time);
}

// The agent reports calls and regions while recording is off, so that those that are open when it
// starts are known. This drops the ones that begin and end within one stretch of a block. The
// reader, which sees all switches in order, hides the rest.
#pragma once
#include "recorder/events/records.h"

struct governor;
struct probes;

// A record, with its payload.
struct record_range {
    const struct record *first, *end;
};

struct paused_calls {
    struct sink *out;
    struct probes *probes;
    struct governor *governor;
    VEC(struct record_range) kept; // some are empty
    id_vec open;                   // indexes into `kept`
};

// The time from which the thread is certain not to be recorded; UINT64_MAX if it is recorded.
uint64_t paused_since_ticks(const struct sink *out, const struct process *process,
                            const struct traced_thread *thread);
// Fills `kept` with what is needed of the records from `at`, and says where it stopped: at the
// latest after a switch, or before a record that makes no sense or lies before the pause.
const struct record *paused_calls_filter(struct paused_calls *calls, struct process *process,
                                         const struct record_origin *origin,
                                         const struct record *at, const struct record *end);
void paused_calls_free(struct paused_calls *calls);

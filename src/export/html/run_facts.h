// What the page says of a run whatever is selected: its name, its length, and what can be selected.
#pragma once
#include "analysis/summaries/profile.h"
#include "base/json_writer.h"

// On the run's clock: the time from which --from, --to and the page count.
uint64_t run_origin_ns(const struct run *run);

// As --from and --to count. Where there is no detail, it is wider than they ask for.
struct time_range {
    uint64_t from_ns, to_ns;
};
struct time_range profile_time_range(const struct profile *profile);

// Sorted, each once. The caller frees them.
number_vec run_ranks(const struct run *run);
// Such as 0-7,16. The ranks are sorted.
void page_write_ranks(struct json_writer *json, const char *key, const uint64_t *ranks,
                      size_t count);
void page_write_run_facts(struct json_writer *json, const struct run *run);

struct served_state {
    uint64_t opening; // changes when the run has
    bool is_running, is_aligned;
};

// The page of kymo view, and its data alone. Neither reads an event.
void page_write_served(FILE *out, const struct run *run, struct served_state state);
void page_write_run(FILE *out, const struct run *run, struct served_state state);

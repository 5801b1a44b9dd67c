// Matches the waits for a device's work with that work. A call or a later piece of work names the
// work that it waits for by id, and one piece of work can end any number of waits.
#pragma once
#include "base/map.h"
#include "capture/event.h"
#include "capture/reader.h"

// An argument of a call or an operation that names a piece of work.
struct device_link {
    uint64_t work;
    uint64_t api; // a string of the catalog
    bool is_wait; // otherwise the call launches the work
};

// Skips other arguments. False at the end.
bool device_link_read(struct cursor *arguments, struct device_link *link);
// Whether any call of a GPU runtime was recorded. Without one there are no links.
bool device_calls_exist(const struct catalog *catalog);

struct device_waits {
    struct map totals, matched; // by the work's id
    // The same for graphs, whose nodes all have the id of their launch.
    struct map nodes, matched_nodes, last_ends;
};

// Counts the waits in one event, and the nodes of graphs. Work is reported late, so events may come
// in any order.
void device_waits_take(struct device_waits *waits, const struct catalog *catalog,
                       const struct event *event);
// Counts those of a whole capture.
void device_waits_load(struct device_waits *waits, const struct capture *capture);
void device_waits_free(struct device_waits *waits);

// How many waits the operation ends, if it ends at that time. Of a graph, the last node ends them.
uint64_t device_waits_ended_by(const struct device_waits *waits, uint64_t work, uint64_t end_ns);
// How many operations have this id, and a number for each of them, from 0, in the order of the
// calls.
uint64_t device_waits_nodes(const struct device_waits *waits, uint64_t work);
uint64_t device_waits_match_node(struct device_waits *waits, uint64_t work);
// Numbers the waits for one piece of work, from 1 up to their total, in the order of these calls.
uint64_t device_waits_match(struct device_waits *waits, uint64_t work);

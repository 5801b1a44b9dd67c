// Turns a stretch of a block into events. Probes and bare regions come by the million, and are
// taken in batches; all other records go to records.h one by one.
#pragma once
#include "recorder/events/records.h"

struct governor;
struct probes;
struct records;

struct batches *batches_new(struct sink *out, struct probes *probes, struct governor *governor,
                            struct records *records);
void batches_free(struct batches *batches);

// Stops with false at a record that makes no sense.
bool batches_take(struct batches *batches, struct process *process,
                  const struct record_origin *origin, const struct record *at,
                  const struct record *end);

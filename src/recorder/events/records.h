// Turns the records other than probes into events.
#pragma once
#include "recorder/process/process.h"

struct record_origin {
    struct traced_thread *thread;
    unsigned lane;
    uint64_t recent_ticks; // a full reading of the clock, which completes those of records
};

struct experiments;
struct file_totals;
struct process_metrics;
struct signal_cost;
struct stacks;
struct tallies;
struct wire_names;

struct records *records_new(struct sink *out, struct wire_names *names, struct stacks *stacks,
                            struct file_totals *files, struct tallies *tallies,
                            struct process_metrics *metrics, struct signal_cost *signal_cost,
                            struct experiments *experiments);
void records_free(struct records *records);

// False if the record makes no sense. `payload` is shared with the program, which may change it.
bool record_take(struct records *records, struct process *process,
                 const struct record_origin *origin, const struct record *record,
                 struct bytes payload);

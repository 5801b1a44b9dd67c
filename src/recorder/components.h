// Makes the parts of the recorder and gives each the others that it needs. No part includes this.
#pragma once
#include "binary/planner/planner.h"
#include "recorder/core/control_page.h"
#include "recorder/core/recording.h"
#include "recorder/governor/signal_cost.h"
#include "recorder/process/process.h"

// Each part may use only those above it.
struct components {
    const struct recording *recording;
    struct sink out;
    struct control control;
    struct selection selection;
    struct processes processes;
    struct signal_cost signal_cost;
    uint32_t sandbox_note;
    struct frames *frames;
    struct module_table *modules;
    struct symbolizer *symbolizer;
    struct jit *jit;
    struct stacks *stacks;
    struct wire_names *names;
    struct remote_unwinder *unwinder;
    struct probes *probes;
    struct plans *plans;
    struct governor *governor;
    struct ranks *ranks;
    struct endings *endings;
    struct file_totals *files;
    struct tallies *tallies;
    struct process_metrics *metrics;
    struct system_metrics *system;
    struct off_cpu *off_cpu;
    struct snapshots *snapshots;
    struct windows *windows;
    struct experiments *experiments;
    struct records *records;
    struct batches *batches;
    struct blocks *blocks;
    struct requests *requests;
    struct drain *drain;
    struct external_sampler *external;
    struct lifecycle *lifecycle;
    struct rank_clients *clients;
    struct listener *listener;
};

// Close and free them even on failure.
MUST_USE struct error *components_open(struct components *parts, const struct recording *recording);
// Brings the totals in the catalog up to date, for a flush.
void components_update_totals(struct components *parts);
// Waits for the symbolizer.
void components_name_everything(struct components *parts);
// Ends all processes, and completes the capture.
MUST_USE struct error *components_close(struct components *parts);
void components_free(struct components *parts);

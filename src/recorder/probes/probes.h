// Numbers the probes of all modules, and knows what each stands for.
#pragma once
#include "binary/planner/planner.h"
#include "recorder/process/process.h"

// What a probe's number stands for.
struct probe_entry {
    uint32_t scope; // a function of the catalog, or for PROBE_COUNT an index into `counts`
    uint32_t callee;
    uint32_t unit; // the function that it is switched off with
    uint16_t sp_offset;
    uint8_t role;
    bool resolved;
};

// Where a file's share of each table begins.
struct probed_file {
    uint32_t first_probe, first_unit, first_count;
    uint32_t first_coverage_item; // in the catalog; 0 until the file has been patched
    struct module_file *file;
};

struct module_table;

struct probes {
    struct sink *out;
    struct module_table *modules;
    VEC(struct probe_entry) entries; // by number
    VEC(struct probed_file) files;
    uint32_t unit_count;
    number_vec counts; // of coverage probes
    bool counts_changed;
    struct map jump_targets; // names, by file and scope
};

struct probes *probes_new(struct sink *out, struct module_table *modules);
void probes_free(struct probes *probes);

// Gives numbers to the probes of a file that has just been planned.
void probes_register(struct probes *probes, struct module_file *file);
// Fills in the entry's names. They are only made for probes that fire.
void probe_resolve(struct probes *probes, uint32_t probe);
// Completes the event for an indirect jump. False if the jump stays inside its function.
bool probe_follow_jump(struct probes *probes, struct process *process, uint32_t probe,
                       uint64_t target, struct event *event);

struct module_file *probes_file_of_unit(const struct probes *probes, uint32_t unit);
// The catalog's function for a function or loop of the file.
uint32_t probes_function(struct probes *probes, struct module_file *file, uint32_t index);

// Adds the file's lines to the catalog, with no counts yet.
void probes_list_coverage(struct probes *probes, struct module_file *file);
void probes_store_counts(struct probes *probes);

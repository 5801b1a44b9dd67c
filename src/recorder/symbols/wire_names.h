// Turns the names in a process's arena into items of the catalog.
#pragma once
#include "recorder/process/process.h"

enum name_use { USE_STRING, USE_REGION, USE_INSTANT, USE_COUNTER };

struct image_names {
    struct map ids; // by use and place in the arena
};

struct module_table;

struct wire_names *wire_names_new(struct sink *out, struct module_table *modules);
void wire_names_free(struct wire_names *names);

// The slow path of name_id.
uint32_t name_define(struct wire_names *names, struct process *process, arena_ref ref,
                     enum name_use use);

// The function that a text in the form of NAME_PYTHON names. The text is taken apart.
uint32_t name_python_function(struct wire_names *names, const struct process *process, char *text);

// Adds the time to the weight of a region's name; see recorder/events/late_regions.h. Gives its
// function, or 0 while it is too light for one.
uint32_t name_late_region(struct wire_names *names, const char *text, uint64_t ns);
bool names_have_late_regions(const struct wire_names *names);
bool name_is_other_regions(const struct wire_names *names, uint32_t function);
// How many functions and counters the names of all processes have made.
uint64_t names_row_count(const struct wire_names *names);

// 0 unless name_id has seen it.
static inline uint32_t name_known(const struct process *process, arena_ref ref, enum name_use use)
{
    const struct image_names *known = process->space.names;
    return known ? (uint32_t)map_get(&known->ids, key_pair(use, ref)) : 0;
}

// A string, a function or a counter; 0 if the reference is bad.
static inline uint32_t name_id(struct wire_names *names, struct process *process, arena_ref ref,
                               enum name_use use)
{
    uint32_t id = name_known(process, ref, use);
    return id || !ref ? id : name_define(names, process, ref, use);
}

void wire_names_end_image(struct process *process);
void wire_names_end_process(struct process *process);

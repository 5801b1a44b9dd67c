// What /proc says about processes and threads.
#pragma once
#include "base/buffer.h"

struct proc_stat {
    char name[16];
    char state;
    int parent;
    uint64_t minor_faults, major_faults, user_ns, system_ns, threads;
    uint64_t birth; // its start time, which tells it from a later process with the same id
    uint64_t virtual_bytes, resident_bytes;
};

// Reads that of the whole process if `tid` is 0.
bool proc_read_stat(struct buffer *scratch, int pid, int tid, struct proc_stat *stat);
// A first thread that has ended shows as a zombie while the others go on.
static inline bool proc_has_ended(const struct proc_stat *stat)
{
    return (stat->state == 'Z' && stat->threads <= 1) || stat->state == 'X';
}

// The number behind `label` in a file of labelled lines; 0 if there is none. `text` may be NULL.
uint64_t proc_field(const char *text, const char *label);

struct proc_mapping {
    uint64_t start, end, offset;
    bool executable;
    char *path;
};
typedef VEC(struct proc_mapping) proc_mapping_vec;

proc_mapping_vec proc_read_maps(int pid);
const struct proc_mapping *proc_mapping_around(const proc_mapping_vec *maps, uint64_t address);
void proc_maps_free(proc_mapping_vec *maps);

// An entry of the auxiliary vector, or 0.
uint64_t proc_auxiliary_value(int pid, uint64_t type);

// The command line, separated by spaces and without its secrets.
char *proc_command(int pid);
bool proc_read_memory(int pid, uint64_t address, void *to, size_t size);

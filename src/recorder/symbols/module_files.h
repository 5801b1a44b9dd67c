// The binaries that recorded processes load. Each is opened when it is first mapped, so that it can
// be read after it has been deleted, and serves all processes that map it.
#pragma once
#include "binary/planner/planner.h"
#include "recorder/core/sink.h"

#define ALLOCATOR_FUNCTIONS 7

// Workers may read `image`, and once `planned` is set, the plan and `scopes_by_extent`.
struct module_file {
    uint32_t number; // from 1; agents know the file by it
    char *name, *path;
    uint32_t flags;
    struct elf_image image;   // empty if it could not be read
    uint32_t module;          // in the catalog; 0 until it is needed
    bool planned;             // also if there will be no plan
    bool counted;             // some process has applied the plan
    bool was_refused;         // by some process
    bool was_idle, is_closed; // see idle_files.h. A closed one has only its number and names
    uint32_t running_lookups; // tasks of the symbolizer
    uint64_t identity;        // its key in `files_by_identity`
    struct module_plan plan;
    struct strings mpi_calls;    // that the plan hooks, of MPI and OpenSHMEM, if kymo has attached
    uint32_t first_probe;        // 0 if it has none
    struct map scopes_by_extent; // by the start of a range, its probed function's index plus one
    struct symbol_source *symbols; // the symbolizer's
    struct operators *operators;   // of PyTorch, once a stack has needed them
    // For recorder/python/interpreter.c, once it has asked.
    struct interpreter_file *interpreter;
    uint64_t allocators[ALLOCATOR_FUNCTIONS];
};

struct module_table {
    struct sink *out;
    VEC(struct module_file *) files;
    struct map files_by_identity, items_by_identity;
};

struct module_table *module_table_new(struct sink *out);
void module_table_free(struct module_table *modules);

// The file of a module that process `pid` has loaded as `name`; `hooks` are those that it asks for.
// A file that is seen for the first time is opened, and sets `*is_new`.
struct module_file *module_file_for(struct module_table *modules, int pid,
                                    const struct module_identity *identity, const char *name,
                                    struct bytes hooks, bool *is_new);
void module_file_close(struct module_table *modules, struct module_file *file);
// NULL if there is none, or it is closed.
struct module_file *module_file_numbered(const struct module_table *modules, uint32_t number);
// The file's item in the catalog.
uint32_t module_file_item(struct module_table *modules, struct module_file *file);

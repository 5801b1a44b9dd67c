// What is known of one file's code: its symbols, debug files and extra unwind rules.
#pragma once
#include "binary/symbols/source_map.h"
#include "recorder/process/process.h"
#include "recorder/symbols/module_files.h"

// An address in a file, and the item of the catalog that is waiting for its name.
struct lookup {
    uint64_t address;
    uint32_t location, function; // one of them is set
    uint32_t prefix; // if set, the function is named by this string and its place in the source
};
typedef VEC(struct lookup) lookup_vec;

struct answer {
    size_t lookup; // its index
    char *name;
    struct source_frame frame; // its texts last as long as the source
    const char *unit;
    uint64_t place; // tells the function from others of its name
};
typedef VEC(struct answer) answer_vec;

// Opens a new file's debug files while its process can still lead to them, and gathers the unwind
// rules that the agent cannot find in memory.
void symbol_source_begin(struct module_file *file, const struct settings *settings);
// Those rules, or NULL.
const struct rule_table *symbol_source_rules(const struct symbol_source *source);
// The file where a process has it, with all its unwind rules.
struct mapping symbol_source_mapping(struct module_file *file,
                                     const struct module_identity *identity);
// The lookups that have not been handed to the worker yet.
lookup_vec *symbol_source_pending(struct symbol_source *source);
// Slow, and meant for the worker. Adds the frames of each lookup, outermost first. False if the
// file has DWARF that cannot be read.
bool symbol_source_look_up(const struct module_file *file, const struct settings *settings,
                           const lookup_vec *lookups, answer_vec *answers);
void symbol_source_free(struct symbol_source *source);

// The loaded executable and libraries, in a table that signal handlers can search.
//
// Only code that holds the loader's lock changes it: it publishes a new table, and frees the old
// one when no reader is left.
#pragma once
#include "agent/patching/hook.h"
#include "agent/session.h"
#include "unwind/target.h"

struct module {
    struct module *next;
    struct module_identity identity;
    struct unwind_module unwind;
    const char *name;               // the loader's
    uint64_t dynamic;               // the address of its dynamic section, by which it is recognized
    struct plan *plan;              // in a mapping of ours, unless the file was rewritten
    struct pending_request pending; // while the recorder's answer is due
    uint64_t hooks_asked[MAX_HOOKS / 64]; // a bit for each entry of the hook table
    bool permanent;                       // cannot be unloaded
    bool seen;                            // in the latest scan
    bool announced;
    bool plan_pending; // fetched, but not yet written into the module
    bool patched;      // by us, in memory
    bool probes_on;
};

static inline bool module_holds(const struct module *module, uint64_t address)
{
    return address >= module->identity.start && address < module->identity.end;
}

struct module_table;

// Readers may use the table and its modules between these two calls, and must not sleep.
const struct module_table *modules_acquire(void);
void modules_release(void);
struct module *module_table_find(const struct module_table *table, uint64_t address);
// NULL past the end. A module with trampolines comes up twice.
struct module *module_table_at(const struct module_table *table, size_t index);

// Waits until there is no reader. False if one takes too long.
bool modules_await_readers(void);

// The writer's side.
extern __attribute__((visibility("hidden"))) struct module *modules_first;
struct module *module_add(void);
// Makes the list visible to readers, except modules not `seen`. With `only_permanent`, hides
// also those that could be about to vanish. False if old readers may still be about.
bool modules_publish(bool only_permanent);
void module_remove(struct module *module);

// Frees an arena node that held the recorder's answer.
void module_return_answer(arena_ref ref, unsigned size_class);
// Copies the unwind rules in the recorder's answer, if it has any, and frees their arena node.
void module_receive_rules(struct module *module, arena_ref ref);
// Only when no reader is left.
void module_release_rules(struct module *module);

void modules_announce_inherited(void);

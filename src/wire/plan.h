// A patch plan: all that is needed to hook and probe one module, with no addresses of a process.
//
// The planner assumes that the trampolines (`code`) will lie at `code_address` among the module's
// own addresses, as they do in a rewritten file. In memory they land elsewhere, and the agent
// corrects each displacement between the two: the `fixups` in the code, and one in each site.
//
// A plan is one run of bytes, whose code starts on a page boundary and is run where it lies.
// Rewritten files embed it, so a change to this layout needs a new NOTE_PLAN type.
#pragma once
#include "arch/cpu.h"
#include "arch/patching.h"
#include "bare/compiler.h"

// Types of the ELF notes named "kymo". Type 1 belongs to kymo/user.h.
#define NOTE_OWNER "kymo"
enum {
    NOTE_PLAN = 2,        // the 32-bit distance from the note's content to the built-in plan
    NOTE_SETTINGS = 3,    // defaults, in the form of a config file
    NOTE_PROBE_TABLE = 4, // what the plan's probes stand for; not loaded
    NOTE_RECORDER = 5,    // in kymo itself
};

#define PLAN_CODE_ALIGNMENT CPU_MAX_PAGE_BYTES

// Bytes of the module that are overwritten.
struct plan_site {
    uint64_t address;
    uint8_t size;
    uint8_t ends_in_displacement; // its last bytes are a displacement into the code
    uint8_t before[PATCH_SITE_MAX_BYTES], after[PATCH_SITE_MAX_BYTES];
};

// For trampolines that have moved by `amount`.
static inline void plan_site_shift(struct plan_site *site, int64_t amount)
{
    if (site->ends_in_displacement)
        code_add_to_displacement(site->after + site->size - DISPLACEMENT_BYTES, amount);
}

// From `code_offset` on, a stack walk continues as if at `address`, with `stack_bytes` popped.
struct plan_place {
    uint32_t code_offset;
    uint16_t stack_bytes;
    uint8_t in_probe;
    uint8_t is_only_copy; // the instruction at `address` may no longer be run in place
    uint64_t address;
};

// The answer for one function name of the request. All zero if the module lacks it.
struct plan_hook {
    uint64_t address;
    uint32_t slot_offset;     // where the replacement's address goes; 0 if it cannot be hooked
    uint32_t original_offset; // calling this runs the function unhooked
    uint32_t is_traced;       // it would have had probes
    uint32_t unused;
};

// A probe begins with a jump over itself, which the agent replaces to switch it on.
struct plan_probe {
    uint32_t switch_offset;
    uint8_t size;
    uint8_t tag_offset; // from the switch to the field that holds its record's tag
    uint16_t unused;
};

// One function. Its first `restorable_sites` sites can be undone in turn while it runs.
struct plan_unit {
    uint32_t first_probe, probe_count;
    uint32_t first_site, restorable_sites;
};

// The code begins with one pointer for each routine that probes call.
enum plan_slot { PLAN_SLOT_EVENT, PLAN_SLOT_JUMP, PLAN_SLOT_COUNT, PLAN_SLOTS };

enum plan_part {
    PLAN_CODE,
    PLAN_FIXUPS,
    PLAN_SITES,
    PLAN_PLACES,
    PLAN_HOOKS,
    PLAN_PROBES,
    PLAN_UNITS,
    PLAN_PARTS,
};

struct plan {
    uint64_t size;
    uint64_t code_address;
    uint64_t sites_start, sites_end;
    struct {
        uint32_t offset, count;
    } parts[PLAN_PARTS];
};

static inline size_t plan_item_bytes(enum plan_part part)
{
    static const size_t sizes[PLAN_PARTS] = {
        [PLAN_CODE] = 1,
        [PLAN_FIXUPS] = sizeof(uint32_t),
        [PLAN_SITES] = sizeof(struct plan_site),
        [PLAN_PLACES] = sizeof(struct plan_place),
        [PLAN_HOOKS] = sizeof(struct plan_hook),
        [PLAN_PROBES] = sizeof(struct plan_probe),
        [PLAN_UNITS] = sizeof(struct plan_unit),
    };
    return sizes[part];
}

static inline const void *plan_items(const struct plan *plan, enum plan_part part)
{
    return (const char *)plan + plan->parts[part].offset;
}

static inline uint32_t plan_count(const struct plan *plan, enum plan_part part)
{
    return plan->parts[part].count;
}

// Whether every offset and index stays inside the plan's `size` bytes.
bool plan_is_sound(const struct plan *plan, size_t size);

// The place that covers `code_offset`, or NULL.
const struct plan_place *plan_place_at(const struct plan *plan, uint64_t code_offset);

// Everything in a capture that is not an event: names, places, tracks and totals.
//
// Each kind is a table of items, numbered from 1; item 0 is all zeros and stands for "none". An
// item is a row of numbers, so one codec serves all kinds. Kinds and fields are only added at the
// end.
#pragma once
#include "bare/vocabulary.h"
#include "base/buffer.h"
#include "base/string_table.h"

struct module_item {
    uint64_t path, name, build_id; // strings
};

enum function_kind {
    FUNCTION_CODE,
    FUNCTION_REGION,
    FUNCTION_LOOP,
    FUNCTION_INSTANT,
    FUNCTION_PROGRESS,
    FUNCTION_WAIT, // on the timeline only
    FUNCTION_PYTHON,
    FUNCTION_OPERATION, // of a device
};

// Whatever gets a row in the functions view. It is identified by its name, module and kind.
struct function_item {
    uint64_t name, module, kind, file, line;
    uint64_t demoted; // the overhead cap switched its probes off in some process
    uint64_t source;  // a string, if a source such as MPI reports it
};

// One level of inlining at a place in the code.
struct frame_item {
    uint64_t inlined_into, function, file, line;
};

struct location_item {
    uint64_t module, address;
    uint64_t frame; // the innermost; 0 until the address has been looked up
};

struct stack_item {
    uint64_t caller, location;
};

// A queue belongs to a process. Its `command` names its device, and its `api` what it is used by.
enum track_kind { TRACK_SYSTEM, TRACK_PROCESS, TRACK_THREAD, TRACK_QUEUE };

struct track_item {
    uint64_t parent, kind, name, command, pid, tid;
    uint64_t start_ns, end_ns;
    uint64_t stack_low, stack_high;
    uint64_t user_ns, system_ns, peak_bytes;
    uint64_t minor_faults, major_faults, voluntary_switches, involuntary_switches;
    uint64_t rank, ranks; // of a process in its MPI job; no ranks if it is in none
    uint64_t read_bytes, written_bytes, fetched_bytes; // of a thread, as the kernel counts them
    uint64_t api;
    uint64_t growth_bytes, growth_ns; // of a process whose memory rose steadily in its later half
};

struct counter_item {
    uint64_t track, name, unit;
    uint64_t holds; // a value lasts until the next one, so the mean is taken over time
    // Totals. The last four are doubles.
    uint64_t count, min, max, weighted_sum, weight;
};

// A place in a thread's tree of traced calls, with the probes' cost taken out of its times.
struct node_item {
    uint64_t parent, track, function;
    uint64_t calls, total_ns;
    uint64_t finished_calls, finished_ns, min_ns, max_ns;
    uint64_t squared_deviations; // a double
    uint64_t open_tails;         // calls that ended by jumping to a function without probes
};

// What was sampled with one stack while one node was the innermost open one.
struct weight_item {
    uint64_t track, node, stack;
    uint64_t samples, cpu_ns, blocked_ns, cut_samples;
};

// One source line of one counted block or function.
struct coverage_item {
    uint64_t function, file, line, address, is_entry, count;
};

// A named number or text about the whole capture.
struct fact_item {
    uint64_t name, value, text;
};

// A sentence for the user about something that was lost, skipped or cut short.
struct note_item {
    uint64_t text, count;
};

// The sum of one named amount: measured in a node itself, or sampled at a stack below it.
struct amount_item {
    uint64_t track, node, stack, name, total;
};

// See bare/vocabulary.h. It has a function or a name, and its subject is a number and maybe a text.
struct tally_item {
    uint64_t track, kind, function, name, subject, stack, number;
    uint64_t values[TALLY_VALUES];
};

// One process's I/O on one path; see bare/vocabulary.h. The stack is the one that took longest.
struct file_item {
    uint64_t track, path, mount, file_system, stack;
    uint64_t values[FILE_KEPT_VALUES];
};

// Code that causal experiments can speed up, in the function around `address`. A location's first
// item has its figures, over this run and the earlier ones in its folder. The sums are doubles.
struct place_item {
    uint64_t location, module, address, tier;
    uint64_t same_as; // a location that has all its time, and no other; it stands in for this one
    uint64_t time_ns, tried, gain_sum, speedup_sum;
};

// A baseline has no speed-up. A whole run is in no pair. The duration is virtual.
struct experiment_item {
    uint64_t location, speedup_pct, pair;
    uint64_t known_ns; // when the location first ran; 0 if in an earlier run
    uint64_t start_ns, duration_ns, delay_ns, selected_samples;
};

// A progress point during an experiment: the time that its visits took, or their latencies.
struct visits_item {
    uint64_t experiment, point, is_latency, leads, count, time_ns;
};

// The operations of one name on one queue. Their delays are from launch to start, where known.
struct work_item {
    uint64_t track, function, kind;
    uint64_t count, total_ns, min_ns, max_ns, squared_deviations;
    uint64_t bytes, delayed_count, delay_ns;
};

// X(kind, type, table, fields). A letter for each leading field says what it refers to: an item of
// the kind with that letter, an earlier item of its own kind (<), a string (") or nothing (-).
#define ITEM_KINDS(X)                                  \
    X(MODULE, module, 'm', "\"\"\"")                   \
    X(FUNCTION, function, 'f', "\"m-\"--\"")           \
    X(FRAME, frame, 'r', "<f\"")                       \
    X(LOCATION, location, 'l', "m-r")                  \
    X(STACK, stack, 's', "<l")                         \
    X(TRACK, track, 't', "<-\"\"------------------\"") \
    X(COUNTER, counter, 'c', "t\"\"")                  \
    X(NODE, node, 'n', "<tf")                          \
    X(WEIGHT, weight, 'w', "tns")                      \
    X(COVERAGE, coverage, 'v', "f\"")                  \
    X(FACT, fact, 'a', "\"-\"")                        \
    X(NOTE, note, 'o', "\"")                           \
    X(AMOUNT, amount, 'u', "tns\"")                    \
    X(TALLY, tally, 'y', "t-f\"\"s")                   \
    X(FILE, file, 'i', "t\"\"\"s")                     \
    X(PLACE, place, 'p', "\"m--\"")                    \
    X(EXPERIMENT, experiment, 'e', "\"")               \
    X(VISITS, visits, 'x', "ef")                       \
    X(WORK, work, 'k', "tf")

#define ITEM_KIND_NAME(kind, ...) ITEM_##kind,
enum item_kind { ITEM_KINDS(ITEM_KIND_NAME) ITEM_KIND_COUNT };

struct item_table {
    number_vec fields;
    uint32_t count; // item 0 included
    uint32_t saved; // items from here on have never been encoded
    struct map changed;
};

struct catalog {
    struct strings strings;
    uint32_t saved_strings;
    struct item_table tables[ITEM_KIND_COUNT];
    struct map functions_by_identity, facts_by_name, notes_by_text;
};

void catalog_init(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

uint32_t catalog_add(struct catalog *catalog, enum item_kind kind, const void *item);
void catalog_touch(struct catalog *catalog, enum item_kind kind, uint64_t id);

// For each type: type_at() to read, type_edit() to change, type_add() and type_count().
// The pointers hold until the next item of that kind is added.
#define ITEM_ACCESSORS(kind, type, ...)                                                           \
    static inline const struct type##_item *type##_at(const struct catalog *catalog, uint64_t id) \
    {                                                                                             \
        return (const struct type##_item *)catalog->tables[ITEM_##kind].fields.items + id;        \
    }                                                                                             \
    static inline struct type##_item *type##_edit(struct catalog *catalog, uint64_t id)           \
    {                                                                                             \
        if (id < catalog->tables[ITEM_##kind].saved)                                              \
            catalog_touch(catalog, ITEM_##kind, id);                                              \
        return (struct type##_item *)catalog->tables[ITEM_##kind].fields.items + id;              \
    }                                                                                             \
    static inline uint32_t type##_add(struct catalog *catalog, struct type##_item item)           \
    {                                                                                             \
        return catalog_add(catalog, ITEM_##kind, &item);                                          \
    }                                                                                             \
    static inline uint32_t type##_count(const struct catalog *catalog)                            \
    {                                                                                             \
        return catalog->tables[ITEM_##kind].count;                                                \
    }
ITEM_KINDS(ITEM_ACCESSORS)

static inline const char *catalog_text(const struct catalog *catalog, uint64_t id)
{
    return strings_text(&catalog->strings, id);
}

// A function of a library that a hook reports.
static inline bool function_is_hooked(const struct function_item *function)
{
    return function->source && function->kind == FUNCTION_CODE;
}

static inline uint32_t catalog_string(struct catalog *catalog, const char *text)
{
    return strings_add(&catalog->strings, text);
}

// Finds or adds it.
uint32_t catalog_function(struct catalog *catalog, const char *name, uint64_t module,
                          enum function_kind kind);

uint64_t fact_value(const struct catalog *catalog, const char *name);
const char *fact_text(const struct catalog *catalog, const char *name);
void fact_set(struct catalog *catalog, const char *name, uint64_t value);
void fact_increase(struct catalog *catalog, const char *name, uint64_t amount);
void fact_set_text(struct catalog *catalog, const char *name, const char *text);

// The same sentence again only raises its count.
PRINTF_LIKE(2) void catalog_note(struct catalog *catalog, const char *format, ...);

// Encodes what is new or changed, stopping soon after `limit_bytes`. False if there was nothing.
bool catalog_encode(struct catalog *catalog, struct buffer *out, size_t limit_bytes);
// Makes everything count as new.
void catalog_forget_saved(struct catalog *catalog);

MUST_USE bool catalog_decode(struct catalog *catalog, struct bytes encoded);
// After the last decoding: clears references that lead nowhere, so that all others can be trusted.
void catalog_settle(struct catalog *catalog);

// Settings, and where they come from. Each source overrides those loaded before it.
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "settings/table.h"

#define SETTING_VARIABLE_PREFIX "KYMO_"
// The value of a size that is off.
#define SETTING_OFF UINT64_MAX

// The commands that take a setting.
enum setting_scope {
    FOR_LAUNCHING = 1,
    FOR_REWRITING = 2,
    FOR_REPORTING = 4,
    FOR_EXPORTING = 8,
    FOR_LISTING = 16,
    FOR_MERGING = 32,
    FOR_EXPERIMENTING = 64,
    FOR_VIEWING = 128,
    FOR_COMPARING = 256,
    FOR_QUERYING = 512,
    FOR_ATTACHING = 1024,
    FOR_SCALING = 2048,
    FOR_STATUS = 8192,
    FOR_RECORDING = FOR_LAUNCHING | FOR_ATTACHING,
    FOR_SELECTING = FOR_RECORDING | FOR_REWRITING,
    FOR_READING = FOR_REPORTING | FOR_EXPORTING | FOR_VIEWING | FOR_COMPARING | FOR_QUERYING,
    FOR_WRITING = FOR_REWRITING | FOR_EXPORTING,
    FLAG_ONLY = 1 << 16, // not read from variables and config files
    COMMON = 1 << 17,    // shown by the short help
};

enum setting_type {
    SETTING_SWITCH,
    SETTING_COUNT,
    SETTING_SIZE,
    SETTING_TIME,
    SETTING_CAP,
    SETTING_CHOICE,
    SETTING_TEXT,
    SETTING_LIST,
    SETTING_PATTERNS,
};

#define SETTING_FIELD_SWITCH bool
#define SETTING_FIELD_COUNT uint64_t
#define SETTING_FIELD_SIZE uint64_t // bytes
#define SETTING_FIELD_TIME uint64_t // nanoseconds
#define SETTING_FIELD_CAP double    // percent; 0 is off
#define SETTING_FIELD_CHOICE unsigned
#define SETTING_FIELD_TEXT char *
#define SETTING_FIELD_LIST text_vec
#define SETTING_FIELD_PATTERNS text_vec

// In the order of the choices in the table.
enum { TRIGGER_AUTO, TRIGGER_TIMER, TRIGGER_PERF };
enum { COVERAGE_NONE, COVERAGE_FUNCTION, COVERAGE_BLOCK };
enum { USE_CLOCK_AUTO, USE_CLOCK_TSC, USE_CLOCK_MONOTONIC };
enum { LOCKS_OFF, LOCKS_WAITS, LOCKS_ALL };
enum { UCX_OFF, UCX_AUTO, UCX_ALL };
enum { SDLPROF_JSON, SDLPROF_READABLE };
enum { CAUSAL_BY_FUNCTION, CAUSAL_BY_LINE };
enum { BASELINE_AUTO, BASELINE_ALWAYS, BASELINE_NEVER };
enum { LINK_BY_CORRELATION, LINK_BY_FLOWS };
enum { PER_RUN, PER_PROCESS, PER_THREAD, PER_SITE };

#define SETTING_NUMBER(type, field, ...) SETTING_NUMBER_##field,
enum { SETTINGS(SETTING_NUMBER) SETTING_TOTAL };

struct selector;

struct settings { // NOLINT(clang-analyzer-optin.performance.Padding)
#define SETTING_FIELD(type, field, ...) SETTING_FIELD_##type field;
    SETTINGS(SETTING_FIELD)
    const struct selector
        *selector;   // chooses the functions to probe instead of the patterns; or NULL
    unsigned source; // counts the sources loaded so far
    unsigned set_by[SETTING_TOTAL]; // each setting's source; 0 is its default
};

struct setting {
    enum setting_type type;
    unsigned scope;
    size_t offset;
    const char *name, *short_flag, *default_value, *value_name, *description;
};

extern const struct setting setting_table[SETTING_TOTAL];

void settings_init(struct settings *settings);
void settings_free(struct settings *settings);

// Parses and stores a value. A list is appended to by one source, and replaced by a later one.
MUST_USE struct error *setting_assign(struct settings *settings, const struct setting *setting,
                                      const char *value);
// The same, by the setting's field.
#define SETTINGS_PARSE(settings, field, text) \
    setting_assign(settings, &setting_table[SETTING_NUMBER_##field], text)
// These store a value that is known to be good, and mark it as set by the current source. Only
// marked settings override later defaults, and reach the ranks under a launcher.
#define SETTINGS_SET_TEXT(settings, field, text) error_free(SETTINGS_PARSE(settings, field, text))
#define SETTINGS_SET(settings, field, value) \
    ((settings)->field = (value), (settings)->set_by[SETTING_NUMBER_##field] = (settings)->source)
// A list's items are put on lines of their own.
void setting_print(const struct settings *settings, const struct setting *setting,
                   struct buffer *out);
// KYMO_FOO_BAR for foo-bar.
char *setting_variable(const struct setting *setting);

// Whether any setting asks for probes.
bool settings_want_probes(const struct settings *settings);
// The percentages in --speedups, without any 0.
MUST_USE struct error *settings_speedups(const struct settings *settings, id_vec *speedups);

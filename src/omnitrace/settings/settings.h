// The values of Omnitrace's settings, which shape its outputs. omnitrace/cli reads them from the
// user.
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "omnitrace/settings/table.h"

// Omnitrace, or its successor, ROCm Systems Profiler.
struct omni_product {
    const char *name;       // of its commands, and in messages
    const char *prefix;     // of its variables
    const char *data_key;   // at the root of causal, coverage and function lists
    const char *config_key; // at the root of configs and metadata
    const char *version;    // of the release that is followed
    bool is_successor;
};
extern const struct omni_product omni_products[2];

enum omni_type { OMNI_TYPE_BOOL, OMNI_TYPE_INT, OMNI_TYPE_REAL, OMNI_TYPE_TEXT, OMNI_TYPE_IDS };

#define OMNI_CONSTANT(name, ...) OMNI_##name,
enum omni_key { OMNI_SETTINGS(OMNI_CONSTANT) OMNI_KEYS };

struct omni_setting {
    const char *name;
    enum omni_type type;
    const char *default_value, *categories, *description;
};
extern const struct omni_setting omni_table[OMNI_KEYS];

struct omni_settings {
    const struct omni_product *product;
    char *values[OMNI_KEYS]; // NULL: the default
};

void omni_settings_free(struct omni_settings *settings);
// For values that are known to be good.
void omni_set(struct omni_settings *settings, enum omni_key key, const char *value);
void omni_set_default(struct omni_settings *settings, enum omni_key key, const char *value);
void omni_set_truth(struct omni_settings *settings, enum omni_key key, bool value);
// Gives `upper` the values of `lower` for the settings that it lacks.
void omni_fill_unset(struct omni_settings *upper, const struct omni_settings *lower);

// As the product has them, which may differ from the table.
const char *omni_name(const struct omni_settings *settings, enum omni_key key);
const char *omni_default(const struct omni_settings *settings, enum omni_key key);
bool omni_is_default(const struct omni_settings *settings, enum omni_key key);
bool omni_is_listed(const struct omni_settings *settings, enum omni_key key);
// Finds a setting by its name in either product, in capitals. OMNI_KEYS if there is none.
enum omni_key omni_key_named(const char *name);

const char *omni_text(const struct omni_settings *settings, enum omni_key key);
bool omni_on(const struct omni_settings *settings, enum omni_key key);
double omni_number(const struct omni_settings *settings, enum omni_key key);
uint64_t omni_ns(const struct omni_settings *settings, enum omni_key key);
bool omni_is(const struct omni_settings *settings, enum omni_key key, const char *word);

#define OMNI_FALSE_WORDS "0 off false no n f"
#define OMNI_TRUE_WORDS "1 on true yes y t"
// timemory takes quotes for separators. Colons are too, except in events, ranges and periods.
#define OMNI_LIST_SEPARATORS " \t\r\n,;\"'"
#define OMNI_NAME_SEPARATORS OMNI_LIST_SEPARATORS ":"
bool omni_truth(const char *text);
text_vec omni_split(const char *text, const char *separators);
// Whether the word is in the list, in any case.
bool omni_list_has(const char *list, const char *word);
// Omnitrace's step, in percent, for a range of speed-ups that gives none.
#define OMNI_SPEEDUP_STEP 5
// Numbers, A-B and A-B:STEP. False if it holds anything else.
MUST_USE bool omni_ids_expand(const char *list, unsigned default_step, id_vec *ids);
// Whether such a list holds the id. An empty list holds all.
bool omni_ids_have(const char *list, uint64_t id);

// The stretches of the run in which regions may begin.
struct omni_period {
    uint64_t delay_ns, duration_ns, repeat;
};
typedef VEC(struct omni_period) omni_period_vec;
MUST_USE struct error *omni_periods_read(const struct omni_settings *settings,
                                         omni_period_vec *periods);
bool omni_periods_hold(const omni_period_vec *periods, uint64_t elapsed_ns);
// When the last period ends; UINT64_MAX if it never does.
uint64_t omni_periods_end_ns(const omni_period_vec *periods);

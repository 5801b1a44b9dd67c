// The values of Omnitrace's settings, which shape its outputs. cli/compat reads them from the user.
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "export/omnitrace/settings_table.h"

// The release whose interface this follows.
#define OMNI_VERSION "1.12.0"

// The tool under one of its two names.
struct omni_brand {
    const char *name;       // of its commands, and in messages
    const char *prefix;     // of its variables
    const char *data_key;   // at the root of causal, coverage and function lists
    const char *config_key; // at the root of configs and metadata
};
extern const struct omni_brand omni_brands[2];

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
    const struct omni_brand *brand;
    char *values[OMNI_KEYS]; // NULL: the default
};

void omni_settings_free(struct omni_settings *settings);
// For values that are known to be good.
void omni_set(struct omni_settings *settings, enum omni_key key, const char *value);
void omni_set_default(struct omni_settings *settings, enum omni_key key, const char *value);

const char *omni_text(const struct omni_settings *settings, enum omni_key key);
bool omni_on(const struct omni_settings *settings, enum omni_key key);
double omni_number(const struct omni_settings *settings, enum omni_key key);
uint64_t omni_ns(const struct omni_settings *settings, enum omni_key key);
bool omni_is(const struct omni_settings *settings, enum omni_key key, const char *word);

#define OMNI_FALSE_WORDS "0 off false no n f"
#define OMNI_TRUE_WORDS "1 on true yes y t"
#define OMNI_LIST_SEPARATORS " \t,;"
bool omni_truth(const char *text);
text_vec omni_split(const char *text, const char *separators);
// Ignores case.
bool omni_list_has(const char *list, const char *word);
// Numbers, A-B and A-B:STEP. False if it holds anything else.
MUST_USE bool omni_ids_expand(const char *list, unsigned default_step, id_vec *ids);
// An empty list has all.
bool omni_ids_have(const char *list, uint64_t id);

// The stretches of the run in which regions may begin.
struct omni_period {
    uint64_t delay_ns, duration_ns, repeat;
};
typedef VEC(struct omni_period) omni_period_vec;
MUST_USE struct error *omni_periods_read(const struct omni_settings *settings,
                                         omni_period_vec *periods);
bool omni_periods_hold(const omni_period_vec *periods, uint64_t elapsed_ns);
// UINT64_MAX if they never end.
uint64_t omni_periods_end_ns(const omni_period_vec *periods);

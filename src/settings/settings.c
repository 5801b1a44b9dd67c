#include "settings/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <strings.h>

#include "base/patterns.h"

#define SETTING_ROW(kind, field, long_name, flag, scopes, initial, placeholder, help) \
    {.type = SETTING_##kind,                                                          \
     .scope = (scopes),                                                               \
     .offset = offsetof(struct settings, field),                                      \
     .name = (long_name),                                                             \
     .short_flag = (flag),                                                            \
     .default_value = (initial),                                                      \
     .value_name = (placeholder),                                                     \
     .description = (help)},
const struct setting setting_table[SETTING_TOTAL] = {SETTINGS(SETTING_ROW)};

static const struct {
    size_t number;
    uint64_t least, most;
} ranges[] = {
    {SETTING_NUMBER_sampling_freq, 0, 10000}, // leaves 100 us for each signal and its unwinding
    {SETTING_NUMBER_sampling_signal, 1, 64},  // SIGRTMAX
    {SETTING_NUMBER_stack_depth, 1, 6999},    // below RECORD_MAX_FRAMES
    {SETTING_NUMBER_process_sampling_freq, 0, 1000}, // each reading opens files in /proc
};

static const struct {
    enum setting_type type;
    const char *suffix;
    double factor;
} suffixes[] = {
    {SETTING_COUNT, "", 1},    {SETTING_CAP, "", 1},      {SETTING_CAP, "%", 1},
    {SETTING_TIME, "", 1e9},   {SETTING_TIME, "s", 1e9},  {SETTING_TIME, "ms", 1e6},
    {SETTING_TIME, "us", 1e3}, {SETTING_TIME, "m", 60e9}, {SETTING_TIME, "h", 3600e9},
    {SETTING_SIZE, "", 1},     {SETTING_SIZE, "k", 1e3},  {SETTING_SIZE, "kB", 1e3},
    {SETTING_SIZE, "M", 1e6},  {SETTING_SIZE, "MB", 1e6}, {SETTING_SIZE, "G", 1e9},
    {SETTING_SIZE, "GB", 1e9},
};

static bool parse_quantity(enum setting_type type, const char *text, double *value)
{
    char *suffix;
    *value = strtod(text, &suffix);
    for (size_t i = 0; suffix != text && i < COUNT_OF(suffixes); i++) {
        if (suffixes[i].type == type && strcasecmp(suffixes[i].suffix, suffix) == 0) {
            *value *= suffixes[i].factor;
            // The limit keeps llround within 63 bits.
            return *value >= 0 && *value < 1e18 &&
                   (type != SETTING_COUNT || *value == floor(*value));
        }
    }
    return false;
}

// The index of `word` among words that '|' separates, or -1.
static int choice_index(const char *choices, const char *word)
{
    for (int index = 0;; index++) {
        size_t size = strcspn(choices, "|");
        if (size == strlen(word) && strncasecmp(choices, word, size) == 0)
            return index;
        if (!choices[size])
            return -1;
        choices += size + 1;
    }
}

static struct error *assign_number(const struct setting *setting, const char *text, uint64_t *field)
{
    static const char *const wanted[] = {
        [SETTING_COUNT] = "a whole number",
        [SETTING_SIZE] = "a size, such as 500k or 20M",
        [SETTING_TIME] = "a time, such as 2.5, 300ms or 10m",
    };
    bool can_be_off = choice_index(setting->value_name, "off") >= 0;
    if (can_be_off && strcasecmp(text, "off") == 0) {
        *field = SETTING_OFF;
        return NULL;
    }
    double value;
    if (!parse_quantity(setting->type, text, &value))
        return error_usage("'%s' is not %s%s", text, wanted[setting->type],
                           can_be_off ? ", or off" : "");
    *field = (uint64_t)llround(value);
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (setting == &setting_table[ranges[i].number] &&
            (*field < ranges[i].least || *field > ranges[i].most))
            return error_usage("%s is not between %" PRIu64 " and %" PRIu64, text, ranges[i].least,
                               ranges[i].most);
    // libc keeps signals 32 and 33 for itself.
    if (setting == &setting_table[SETTING_NUMBER_sampling_signal] &&
        (*field == SIGKILL || *field == SIGSTOP || *field == 32 || *field == 33))
        return error_usage("signal %s cannot be caught", text);
    return NULL;
}

static struct error *assign_item(const struct setting *setting, const char *text, text_vec *list)
{
    if (!*text)
        return NULL;
    VEC_PUSH(*list, text_copy(text));
    SCOPED(patterns_free) patterns checked = {0};
    return setting->type == SETTING_PATTERNS ? patterns_compile(&checked, list) : NULL;
}

struct error *setting_assign(struct settings *settings, const struct setting *setting,
                             const char *value)
{
    void *field = (char *)settings + setting->offset;
    bool same_source = settings->set_by[setting - setting_table] == settings->source;
    settings->set_by[setting - setting_table] = settings->source;
    int index;
    switch (setting->type) {
    case SETTING_SWITCH:
        index = choice_index("false|true|off|on|no|yes|0|1", value);
        *(bool *)field = index % 2 == 1;
        return index < 0 ? error_usage("'%s' is neither true nor false", value) : NULL;
    case SETTING_CHOICE:
        index = choice_index(setting->value_name, value);
        *(unsigned *)field = (unsigned)MAX(index, 0);
        return index < 0 ? error_usage("'%s' is not one of %s", value, setting->value_name) : NULL;
    case SETTING_CAP:
        *(double *)field = 0;
        if (strcasecmp(value, "off") == 0 ||
            (parse_quantity(SETTING_CAP, value, field) && *(double *)field > 0))
            return NULL;
        return error_usage("'%s' is neither a percentage above 0 nor off", value);
    case SETTING_TEXT:
        free(*(char **)field);
        *(char **)field = text_copy(value);
        return NULL;
    case SETTING_LIST:
    case SETTING_PATTERNS:
        if (!same_source)
            text_vec_free(field);
        return assign_item(setting, value, field);
    default:
        return assign_number(setting, value, field);
    }
}

void setting_print(const struct settings *settings, const struct setting *setting,
                   struct buffer *out)
{
    const void *field = (const char *)settings + setting->offset;
    const char *choice = setting->value_name;
    if (!settings->set_by[setting - setting_table]) {
        buffer_print(out, "%s", setting->default_value);
        return;
    }
    if (choice_index(setting->value_name, "off") >= 0 &&
        (setting->type == SETTING_SIZE || setting->type == SETTING_TIME) &&
        *(const uint64_t *)field == SETTING_OFF) {
        buffer_print(out, "off");
        return;
    }
    switch (setting->type) {
    case SETTING_SWITCH:
        buffer_print(out, "%s", *(const bool *)field ? "true" : "false");
        break;
    case SETTING_CHOICE:
        for (unsigned i = 0; i < *(const unsigned *)field; i++)
            choice += strcspn(choice, "|") + 1;
        buffer_append(out, choice, strcspn(choice, "|"));
        break;
    case SETTING_CAP:
        if (*(const double *)field > 0)
            buffer_print(out, "%g", *(const double *)field);
        else
            buffer_print(out, "off");
        break;
    case SETTING_TEXT:
        buffer_print(out, "%s", *(char *const *)field);
        break;
    case SETTING_LIST:
    case SETTING_PATTERNS:
        VEC_EACH (item, *(const text_vec *)field)
            buffer_print(out, "%s%s", item == ((const text_vec *)field)->items ? "" : "\n", *item);
        break;
    case SETTING_TIME:
        buffer_print(out, "%.12g", (double)*(const uint64_t *)field / 1e9);
        break;
    default:
        buffer_print(out, "%" PRIu64, *(const uint64_t *)field);
    }
}

char *setting_variable(const struct setting *setting)
{
    char *name = text_format(SETTING_VARIABLE_PREFIX "%s", setting->name);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    return name;
}

void settings_init(struct settings *settings)
{
    *settings = (struct settings){0};
    for (size_t i = 0; i < SETTING_TOTAL; i++)
        error_free(setting_assign(settings, &setting_table[i], setting_table[i].default_value));
}

void settings_free(struct settings *settings)
{
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++) {
        void *field = (char *)settings + setting->offset;
        if (setting->type == SETTING_TEXT)
            free(*(char **)field);
        else if (setting->type == SETTING_LIST || setting->type == SETTING_PATTERNS)
            text_vec_free(field);
    }
}

bool settings_want_probes(const struct settings *settings)
{
    if (settings->causal)
        return settings->progress.count;
    if (settings->instrument || settings->loops || settings->coverage || settings->dry_run)
        return true;
    // With --python alone, the patterns select Python's functions.
    if (settings->python)
        return false;
    return settings->function_include.count || settings->function_restrict.count ||
           settings->module_include.count || settings->module_restrict.count ||
           settings->called_by.count || settings->caller_include.count;
}

struct error *settings_speedups(const struct settings *settings, id_vec *speedups)
{
    for (char *at = settings->speedups, *end; *at; at = end + strspn(end, "%, ")) {
        long percent = strtol(at, &end, 10);
        if (end == at || percent < 0 || percent > 100)
            return error_usage(
                "--speedups: '%s' is not a list of whole percentages, such as 10,20,50",
                settings->speedups);
        if (percent)
            VEC_PUSH(*speedups, (uint32_t)percent);
    }
    return speedups->count
               ? NULL
               : error_usage("--speedups needs one above 0; baselines are added anyway");
}

#include "omnitrace/settings/settings.h"

#include <math.h>
#include <strings.h>

#include "bare/text.h"

// Bounds the memory that a range such as 0-N expands to. No machine has more CPUs or threads.
#define LARGEST_ID 100000
// In nanoseconds, sums of a few such times still fit 64 bits.
#define LONGEST_SECONDS 1e9

const struct omni_product omni_products[2] = {
    {"omnitrace", "OMNITRACE_", "omnitrace", "omnitrace", "1.12.0", false},
    {"rocprof-sys", "ROCPROFSYS_", "rocprofsys", "rocprofiler-systems", "1.9.0", true}};

#define OMNI_ROW(name, type, ...) {#name, OMNI_TYPE_##type, __VA_ARGS__},
const struct omni_setting omni_table[OMNI_KEYS] = {OMNI_SETTINGS(OMNI_ROW)};

static const char *const successor_names[OMNI_KEYS] = {
    [OMNI_USE_ROCM_SMI] = "USE_AMD_SMI",
    [OMNI_ROCM_SMI_METRICS] = "AMD_SMI_METRICS",
};
static const char *const successor_defaults[OMNI_KEYS] = {
    [OMNI_TRACE] = "false",
    [OMNI_USE_ROCPD] = "true",
    [OMNI_ROCM_DOMAINS] = "hip_runtime_api,marker_api,kernel_dispatch,memory_copy,scratch_memory",
    [OMNI_CPU_FREQ_ENABLED] = "false",
    [OMNI_SAMPLING_CPUS] = "none",
};

const char *omni_name(const struct omni_settings *settings, enum omni_key key)
{
    return settings->product->is_successor && successor_names[key] ? successor_names[key]
                                                                   : omni_table[key].name;
}

const char *omni_default(const struct omni_settings *settings, enum omni_key key)
{
    return settings->product->is_successor && successor_defaults[key]
               ? successor_defaults[key]
               : omni_table[key].default_value;
}

bool omni_is_default(const struct omni_settings *settings, enum omni_key key)
{
    const char *usual = omni_default(settings, key);
    return omni_table[key].type == OMNI_TYPE_BOOL ? omni_on(settings, key) == omni_truth(usual)
                                                  : omni_is(settings, key, usual);
}

bool omni_is_listed(const struct omni_settings *settings, enum omni_key key)
{
    const char *categories = omni_table[key].categories;
    return !omni_list_has(categories, "unlisted") &&
           (settings->product->is_successor || !omni_list_has(categories, "rocprofsys"));
}

enum omni_key omni_key_named(const char *name)
{
    enum omni_key key = 0;
    while (key < OMNI_KEYS && !text_equal(omni_table[key].name, name) &&
           !(successor_names[key] && text_equal(successor_names[key], name)))
        key++;
    return key;
}

void omni_settings_free(struct omni_settings *settings)
{
    for (size_t key = 0; key < OMNI_KEYS; key++)
        free(EXCHANGE(settings->values[key], NULL));
}

void omni_set(struct omni_settings *settings, enum omni_key key, const char *value)
{
    free(EXCHANGE(settings->values[key], value ? text_copy(value) : NULL));
}

void omni_set_default(struct omni_settings *settings, enum omni_key key, const char *value)
{
    if (!settings->values[key])
        omni_set(settings, key, value);
}

void omni_set_truth(struct omni_settings *settings, enum omni_key key, bool value)
{
    omni_set(settings, key, value ? "true" : "false");
}

void omni_fill_unset(struct omni_settings *upper, const struct omni_settings *lower)
{
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        omni_set_default(upper, key, lower->values[key]);
}

const char *omni_text(const struct omni_settings *settings, enum omni_key key)
{
    return settings->values[key] ? settings->values[key] : omni_default(settings, key);
}

bool omni_truth(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    return end != text && !*end ? number != 0 : !omni_list_has(OMNI_FALSE_WORDS, text);
}

bool omni_on(const struct omni_settings *settings, enum omni_key key)
{
    return omni_truth(omni_text(settings, key));
}

double omni_number(const struct omni_settings *settings, enum omni_key key)
{
    return strtod(omni_text(settings, key), NULL);
}

static uint64_t seconds_to_ns(double seconds)
{
    return (uint64_t)(fmin(fmax(seconds, 0), LONGEST_SECONDS) * 1e9);
}

uint64_t omni_ns(const struct omni_settings *settings, enum omni_key key)
{
    return seconds_to_ns(omni_number(settings, key));
}

bool omni_is(const struct omni_settings *settings, enum omni_key key, const char *word)
{
    return strcasecmp(omni_text(settings, key), word) == 0;
}

text_vec omni_split(const char *text, const char *separators)
{
    text_vec words = {0};
    for (size_t size; *(text += strspn(text, separators)); text += size)
        VEC_PUSH(words, text_copy_part(text, size = strcspn(text, separators)));
    return words;
}

bool omni_list_has(const char *list, const char *word)
{
    for (size_t size; *(list += strspn(list, OMNI_NAME_SEPARATORS)); list += size)
        if ((size = strcspn(list, OMNI_NAME_SEPARATORS)) == strlen(word) &&
            strncasecmp(list, word, size) == 0)
            return true;
    return false;
}

bool omni_ids_expand(const char *list, unsigned default_step, id_vec *ids)
{
    for (char *end; *(list += strspn(list, OMNI_LIST_SEPARATORS)); list = end) {
        unsigned long first = strtoul(list, &end, 10), last = first, step = default_step;
        if (end == list)
            return false;
        last = *end == '-' ? strtoul(end + 1, &end, 10) : last;
        step = *end == ':' ? strtoul(end + 1, &end, 10) : step;
        if (first > last || last > LARGEST_ID || !step || step > LARGEST_ID)
            return false;
        for (; first <= last; first += step)
            VEC_PUSH(*ids, (uint32_t)first);
    }
    return true;
}

bool omni_ids_have(const char *list, uint64_t id)
{
    id_vec ids = {0};
    bool has = omni_ids_expand(list, 1, &ids) ? !ids.count : omni_list_has("all on", list);
    VEC_EACH (listed, ids)
        has |= *listed == id;
    VEC_FREE(ids);
    return has;
}

struct error *omni_periods_read(const struct omni_settings *settings, omni_period_vec *periods)
{
    struct omni_period single = {.delay_ns = omni_ns(settings, OMNI_TRACE_DELAY),
                                 .duration_ns = omni_ns(settings, OMNI_TRACE_DURATION),
                                 .repeat = 1};
    SCOPED(text_vec_free)
    text_vec items = omni_split(omni_text(settings, OMNI_TRACE_PERIODS), OMNI_LIST_SEPARATORS);
    if (single.delay_ns || single.duration_ns || !items.count)
        VEC_PUSH(*periods, single);
    VEC_EACH (item, items) {
        double fields[3] = {0, 0, 1};
        char *at = *item;
        for (size_t i = 0; i < COUNT_OF(fields) && *at; i++, at += *at == ':') {
            const char *start = at;
            fields[i] = strtod(start, &at);
            if (at == start || !(fields[i] >= 0 && fields[i] <= LONGEST_SECONDS) ||
                (*at && *at != ':'))
                return error_usage(
                    "%sTRACE_PERIODS: '%s' is not of the form DELAY:DURATION[:REPEAT]",
                    settings->product->prefix, *item);
        }
        VEC_PUSH(*periods, {.delay_ns = seconds_to_ns(fields[0]),
                            .duration_ns = seconds_to_ns(fields[1]),
                            .repeat = (uint64_t)fields[2]});
    }
    return NULL;
}

static uint64_t length_ns(const struct omni_period *period)
{
    uint64_t ns;
    return !period->duration_ns || !period->repeat ||
                   __builtin_mul_overflow(period->delay_ns + period->duration_ns, period->repeat,
                                          &ns)
               ? UINT64_MAX
               : ns;
}

bool omni_periods_hold(const omni_period_vec *periods, uint64_t elapsed_ns)
{
    VEC_EACH (period, *periods) {
        if (elapsed_ns < length_ns(period))
            return (period->duration_ns ? elapsed_ns % (period->delay_ns + period->duration_ns)
                                        : elapsed_ns) >= period->delay_ns;
        elapsed_ns -= length_ns(period);
    }
    return false;
}

uint64_t omni_periods_end_ns(const omni_period_vec *periods)
{
    uint64_t end_ns = 0;
    VEC_EACH (period, *periods)
        if (__builtin_add_overflow(end_ns, length_ns(period), &end_ns))
            return UINT64_MAX;
    return end_ns;
}

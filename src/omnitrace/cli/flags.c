#include "omnitrace/cli/flags.h"

#include "base/spelling.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/help.h"

const text_vec *flag_values(const struct flags *flags, const char *name)
{
    VEC_EACH (given, flags->given)
        if (flag_has_name(given->flag, name))
            return &given->values;
    return NULL;
}

const char *flag_value(const struct flags *flags, const char *name, size_t index)
{
    const text_vec *values = flag_values(flags, name);
    return values && index < values->count ? values->items[index] : NULL;
}

bool flag_is_on(const struct flags *flags, const char *name)
{
    return flag_values(flags, name) &&
           (!flag_value(flags, name, 0) || omni_truth(flag_value(flags, name, 0)));
}

bool flag_lists(const struct flags *flags, const char *name, const char *word)
{
    const char *value;
    for (size_t i = 0; (value = flag_value(flags, name, i)); i++)
        if (omni_list_has(value, word))
            return true;
    return false;
}

struct error *flag_check(const struct flags *flags, const char *name, const char *choices)
{
    const char *value;
    for (size_t i = 0; (value = flag_value(flags, name, i)); i++) {
        SCOPED(text_vec_free) text_vec words = omni_split(value, OMNI_LIST_SEPARATORS);
        VEC_EACH (word, words)
            if (!omni_list_has(choices, *word))
                return error_usage("%s: '%s' is not one of: %s", name, *word, choices);
    }
    return NULL;
}

static bool is_value(const char *word, int most)
{
    char *end;
    strtod(word ? word : "", &end);
    bool is_number = word && *word && !*end;
    return word &&
           (most == TRUTH ? is_number || omni_list_has(OMNI_FALSE_WORDS " " OMNI_TRUE_WORDS, word)
                          : is_number || *word != '-' || !word[1]);
}

static struct error *take(struct flags *flags, struct omni_invocation *invocation,
                          const struct flag *flag, const char *name, const char *attached,
                          char ***next)
{
    text_vec *values = (text_vec *)flag_values(flags, name);
    SCOPED(text_vec_free) text_vec own = {0};
    if (flag->names && !values)
        VEC_PUSH(flags->given, {.flag = flag});
    values = !flag->names ? &own : values ? values : &VEC_LAST(flags->given).values;
    if (flag->most != MANY)
        text_vec_free(values);
    size_t before = values->count;
    if (attached)
        VEC_PUSH(*values, text_copy(attached));
    while (!attached && values->count - before < (size_t)abs(flag->most) &&
           is_value(**next, flag->most)) // NOLINT(*CallAndMessage): the words end with NULL
        VEC_PUSH(*values, text_copy(*(*next)++));
    if (values->count - before < flag->least)
        return error_usage("%s needs a value", name);
    if (flag->setting == NO_SETTING)
        return NULL;
    SCOPED_MEMORY char *value =
        words_joined(values, flag->setting == OMNI_CONFIG_FILE        ? ":"
                             : flag->setting == OMNI_SELECTED_REGIONS ? ","
                                                                      : " ");
    return error_wrap(config_assign(&invocation->settings, flag->setting,
                                    values->count                   ? value
                                    : flag->most == TRUTH           ? "true"
                                    : flag->setting == OMNI_VERBOSE ? "1"
                                                                    : value),
                      "%s", name);
}

static struct error *unknown_flag(const struct flags *flags, const char *name)
{
    struct nearest nearest = {.typed = name};
    EACH_FLAG(entry, &flags->known)
    if (entry->names)
        nearest_consider(&nearest, flag_long_name(entry));
    return error_unknown("option", &nearest, "--help lists them");
}

static struct error *take_word(struct flags *flags, struct omni_invocation *invocation,
                               char ***next)
{
    const char *word = *(*next)++, *equals = strchr(word, '=');
    SCOPED_MEMORY char *name = text_copy_part(word, strcspn(word, "="));
    const struct flag *flag = flag_find(&flags->known, name);
    enum omni_key key =
        !flag && flags->known.takes_settings && word[1] == '-' ? config_key(name + 2) : NO_SETTING;
    bool is_switch = key != NO_SETTING && omni_table[key].type == OMNI_TYPE_BOOL;
    if (flag || key != NO_SETTING)
        return take(flags, invocation,
                    flag ? flag
                         : &(struct flag){.names = NULL,
                                          .help = NULL,
                                          .least = !is_switch,
                                          .most = is_switch ? TRUTH : MANY,
                                          .setting = key},
                    name, equals ? equals + 1 : NULL, next);
    if (flags->known.takes_settings && word[1] == '-' && config_filters_operations(name + 2)) {
        omni_warn(invocation, "%s has no effect: kymo has no such filter", name);
        while (!equals && is_value(**next, MANY))
            ++*next;
        return NULL;
    }
    for (const char *letter = word + 1; *letter; letter++) {
        const char single[] = {'-', *letter, 0};
        if (!(flag = flag_find(&flags->known, single)))
            return unknown_flag(flags, name);
        TRY(take(flags, invocation, flag, single, NULL, &(char **){(char *[]){NULL}}));
    }
    return NULL;
}

struct error *flags_parse(struct flags *flags, struct omni_invocation *invocation)
{
    char **next = invocation->arguments;
    bool has_dashes = false;
    for (char **word = next; *word; word++)
        has_dashes |= text_equal(*word, "--");
    while (*next && !text_equal(*next, "--") &&
           !(flags->known.takes_command && **next != '-' &&
             (!has_dashes || next == invocation->arguments))) {
        const char *topic = text_after(*next, "--help=");
        bool wants_help = topic || text_equal(*next, "-h") || text_equal(*next, "-?") ||
                          text_equal(*next, "--help");
        flags->is_done = wants_help || text_equal(*next, "--version");
        if (wants_help)
            return help_print(&flags->known, invocation,
                              topic && *topic              ? topic
                              : next[1] && *next[1] != '-' ? next[1]
                                                           : NULL);
        if (flags->is_done) {
            printf("%s-%s: this is kymo " KYMO_VERSION ", standing in for v%s\n",
                   invocation->settings.product->name, invocation->tool,
                   invocation->settings.product->version);
            return NULL;
        }
        if (**next == '-')
            TRY(take_word(flags, invocation, &next));
        else if (flags->known.takes_command)
            return error_usage("'%s' belongs to no option", *next);
        else
            VEC_PUSH(flags->operands, text_copy(*next++));
    }
    // Open MPI 5's oshrun swallows one "--", so scripts give two.
    while (*next && text_equal(*next, "--"))
        next++;
    for (; *next; next++)
        VEC_PUSH(invocation->command, text_copy(*next));
    return NULL;
}

void flags_free(struct flags *flags)
{
    VEC_EACH (given, flags->given)
        text_vec_free(&given->values);
    VEC_FREE(flags->given);
    text_vec_free(&flags->operands);
}

#include "settings/sources.h"

#include <ctype.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/spelling.h"
#include "settings/config_text.h"

// Variables and config files hold the settings of these commands.
#define CONFIGURABLE_SCOPES (FOR_RECORDING | FOR_REWRITING | FOR_EXPERIMENTING)
#define WHERE_SETTINGS_ARE "kymo avail lists them"

static bool is_configurable(const struct setting *setting)
{
    return !(setting->scope & FLAG_ONLY);
}

static const struct setting *setting_find(const char *name, unsigned scope, bool configurable_only,
                                          struct nearest *nearest)
{
    *nearest = (struct nearest){.typed = name};
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++)
        if (setting->scope & scope && (is_configurable(setting) || !configurable_only) &&
            strcmp(setting->name, name) == 0)
            return setting;
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++)
        if (setting->scope & scope && (is_configurable(setting) || !configurable_only))
            nearest_consider(nearest, setting->name);
    return NULL;
}

// Finds -x, -xVALUE and -x=VALUE.
static const struct setting *short_flag_find(const char *word, unsigned scope, const char **value)
{
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++) {
        const char *rest = *setting->short_flag && setting->scope & scope
                               ? text_after(word + 1, setting->short_flag)
                               : NULL;
        if (rest &&
            (!*rest || *rest == '=' || (isdigit(*rest) && setting->type == SETTING_COUNT))) {
            *value = *rest ? rest + (*rest == '=') : NULL;
            return setting;
        }
    }
    return NULL;
}

static struct error *refuse_flag(const char *flag, struct nearest *nearest)
{
    struct nearest elsewhere;
    if (setting_find(nearest->typed, ~0U, false, &elsewhere))
        return error_usage("%s is an option of another command; --help lists this one's", flag);
    nearest_consider(nearest, "help");
    return nearest_is_likely(nearest)
               ? error_usage("unknown option %s; did you mean --%s?", flag, nearest->name)
               : error_usage("unknown option %s; --help lists them", flag);
}

static struct error *load_flag(struct settings *settings, unsigned scope, char ***next)
{
    const char *word = *(*next)++, *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : NULL;
    SCOPED_MEMORY char *flag = text_copy_part(word, strcspn(word, "="));
    const char *name = flag + strspn(flag, "-"), *negated = text_after(name, "no-");
    struct nearest nearest = {0};

    const struct setting *setting = word[1] == '-' ? NULL : short_flag_find(word, scope, &value);
    if (!setting && negated && !value && (setting = setting_find(negated, scope, false, &nearest)))
        value = "false";
    if (!setting && scope == FOR_ATTACHING &&
        (setting = setting_find(name, FOR_RECORDING, false, &nearest)) && !(setting->scope & scope))
        return error_usage("%s does not apply to a process that is already running", flag);
    if (!setting && !(setting = setting_find(name, scope, false, &nearest)))
        return refuse_flag(flag, &nearest);

    if (!value && setting->type == SETTING_SWITCH)
        value = "true";
    if (!value && (!**next || strcmp(**next, "--") == 0))
        return error_usage("%s needs a value: %s", flag, setting->value_name);
    return error_wrap(setting_assign(settings, setting, value ? value : *(*next)++), "%s", flag);
}

struct error *settings_load_flags(struct settings *settings, struct command_line *line)
{
    settings->source++;
    line->operands.count = 0;
    bool flags_ended = false;
    for (char **next = line->arguments; *next;) {
        // Python's -m MODULE begins the command. Only `kymo causal` has a -m of its own.
        bool names_module =
            line->runs_operands && (strcmp(*next, "-m") == 0 && !(line->scope & FOR_EXPERIMENTING));
        if (flags_ended || names_module || (*next)[0] != '-' || !(*next)[1]) {
            VEC_PUSH(line->operands, *next++);
            flags_ended |= line->runs_operands;
        } else if (strcmp(*next, "--") == 0) {
            flags_ended = *next++;
        } else if (strcmp(*next, "-h") == 0 || strcmp(*next, "--help") == 0) {
            line->wants_help = *next++;
        } else if (strcmp(*next, "--help-all") == 0) {
            line->wants_help = line->wants_full_help = *next++;
        } else {
            TRY(load_flag(settings, line->scope, &next));
        }
    }
    VEC_RESERVE(line->operands, line->operands.count + 1);
    line->operands.items[line->operands.count] = NULL;
    return NULL;
}

// foo-bar for KYMO_FOO_BAR and for foo_bar.
static char *plain_name(const char *written)
{
    size_t size = strlen(SETTING_VARIABLE_PREFIX);
    char *name =
        text_copy(written + (strncasecmp(written, SETTING_VARIABLE_PREFIX, size) == 0 ? size : 0));
    for (char *at = name; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower(*at));
    return name;
}

struct error *settings_load_variables(struct settings *settings, char *const *env,
                                      text_vec *unknown)
{
    settings->source++;
    for (; *env; env++) {
        const char *equals = strchr(*env, '=');
        if (!equals || !text_after(*env, SETTING_VARIABLE_PREFIX) ||
            text_after(*env, SETTING_VARIABLE_PREFIX "AGENT_"))
            continue;
        SCOPED_MEMORY char *variable = text_copy_part(*env, (size_t)(equals - *env));
        SCOPED_MEMORY char *name = plain_name(variable);
        struct nearest nearest;
        const struct setting *setting = setting_find(name, CONFIGURABLE_SCOPES, true, &nearest);
        if (setting) {
            TRY(error_wrap(setting_assign(settings, setting, equals + 1), "%s", variable));
        } else if (unknown && !nearest_is_likely(&nearest)) {
            // It may be another tool's.
            VEC_PUSH(*unknown, text_copy(variable));
        } else {
            struct nearest unused;
            SCOPED_MEMORY char *meant =
                setting_variable(setting_find(nearest.name, CONFIGURABLE_SCOPES, true, &unused));
            nearest = (struct nearest){.typed = variable, .name = meant, .edits = nearest.edits};
            return error_unknown("setting", &nearest, WHERE_SETTINGS_ARE);
        }
    }
    return NULL;
}

static struct error *load_line(struct settings *settings, char *line, bool overrides)
{
    line = text_trimmed(line);
    if (!*line || *line == '#')
        return NULL;
    char *equals = strchr(line, '=');
    if (!equals)
        return error_usage("'%.60s' is not of the form name = value", line);
    *equals = '\0';
    char *value;
    TRY(config_text_value(equals + 1, &value));
    SCOPED_MEMORY char *name = plain_name(text_trimmed(line));
    struct nearest nearest;
    const struct setting *setting = setting_find(name, CONFIGURABLE_SCOPES, true, &nearest);
    if (!setting) {
        nearest.typed = line;
        return error_unknown("setting", &nearest, WHERE_SETTINGS_ARE);
    }
    unsigned source = settings->set_by[setting - setting_table];
    if (!overrides && source && source != settings->source)
        return NULL;
    return error_wrap(setting_assign(settings, setting, value), "%s", line);
}

static struct error *load_lines(struct settings *settings, const char *text, const char *origin,
                                bool overrides)
{
    settings->source++;
    SCOPED_MEMORY char *copy = text_copy(text);
    char *rest = copy;
    for (int number = 1; rest; number++)
        TRY(error_wrap(load_line(settings, strsep(&rest, "\n"), overrides), "%s:%d", origin,
                       number));
    return NULL;
}

struct error *settings_load_text(struct settings *settings, const char *text, const char *origin)
{
    return load_lines(settings, text, origin, true);
}

struct error *settings_load_defaults(struct settings *settings, const char *text,
                                     const char *origin)
{
    return load_lines(settings, text, origin, false);
}

struct error *settings_load_file(struct settings *settings, const char *path)
{
    SCOPED_MEMORY char *text = NULL;
    TRY(config_text_read(path, &text));
    return settings_load_text(settings, text, path);
}

struct error *settings_load_environment(struct settings *settings, const char *built_in,
                                        const char *config_file, text_vec *unknown)
{
    const char *path = *config_file ? config_file : getenv(SETTING_VARIABLE_PREFIX "CONFIG_FILE");
    TRY(settings_load_text(settings, built_in, BUILT_IN_ORIGIN));
    if (path && *path)
        TRY(settings_load_file(settings, path));
    TRY(settings_load_variables(settings, environ, unknown));
    settings->source++;
    return NULL;
}

void settings_write(const struct settings *settings, bool commented, struct buffer *out)
{
    for (size_t i = 0; i < SETTING_TOTAL; i++) {
        const struct setting *setting = &setting_table[i];
        if (!is_configurable(setting) || i == SETTING_NUMBER_config_file ||
            (!commented && !settings->set_by[i]))
            continue;
        if (commented)
            buffer_print(out, "%s# %s\n", i ? "\n" : "", setting->description);
        SCOPED_BUFFER(value);
        setting_print(settings, setting, &value);
        for (char *rest = buffer_text(&value); rest;) {
            const char *item = strsep(&rest, "\n");
            const char *quote = !strpbrk(item, "#'\"") ? "" : strchr(item, '"') ? "'" : "\"";
            buffer_print(out, "%s%s =%s%s%s%s\n", settings->set_by[i] ? "" : "#", setting->name,
                         *item ? " " : "", quote, item, quote);
        }
    }
}

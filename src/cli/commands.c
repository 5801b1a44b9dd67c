#include "cli/commands.h"

#include <stdarg.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/files.h"

void complain(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    SCOPED_MEMORY char *whole = text_format("kymo: %s", line);
    print_line(stderr, whole);
}

struct error *agent_locate(char **path)
{
    SCOPED_MEMORY char *program = realpath("/proc/self/exe", NULL);
    SCOPED_MEMORY char *folder = path_folder(program ? program : "."),
                       *prefix = path_folder(folder);
    *path = text_format("%s/lib/kymo/libkymo.so", prefix);
    if (access(*path, R_OK) < 0)
        return error_errno("cannot read kymo's agent, %s", *path);
    return strpbrk(*path, ": ")
               ? error_new(
                     "the loader cannot preload %s: move kymo to a path without spaces and colons",
                     *path)
               : NULL;
}

static struct error *load_outside_sources(struct invocation *invocation, const char *defaults,
                                          const char *config_file)
{
    static bool warned;
    struct settings *settings = &invocation->settings;
    TRY(settings_load_text(settings, defaults, "the settings built into the program"));
    if (config_file && *config_file)
        TRY(settings_load_file(settings, config_file));
    SCOPED(text_vec_free) text_vec strangers = {0};
    TRY(settings_load_variables(settings, environ, &strangers));
    TRY(settings_load_flags(settings, &invocation->line));
    VEC_EACH (name, strangers)
        if (!warned && !settings->quiet)
            complain("%s is not a setting, and is ignored", *name);
    warned = true;
    return NULL;
}

struct error *invocation_load(struct invocation *invocation, const char *defaults)
{
    struct settings *settings = &invocation->settings;
    settings_free(settings);
    settings_init(settings);
    TRY(settings_load_flags(settings, &invocation->line));
    if (invocation->line.wants_help || !(invocation->line.scope & (FOR_SELECTING | FOR_LISTING)))
        return NULL;
    SCOPED_MEMORY char *named = text_copy(settings->config_file);
    return load_outside_sources(invocation, defaults,
                                *named ? named : getenv(SETTING_VARIABLE_PREFIX "CONFIG_FILE"));
}

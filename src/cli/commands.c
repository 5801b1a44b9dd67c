#include "cli/commands.h"

#include "cli/results.h"
#include "launch/process/descriptors.h"

void print_kymo_message(const char *message)
{
    SCOPED_MEMORY char *line = text_format("kymo: %s", message);
    print_message(stderr, line);
}

struct error *invocation_load(struct invocation *invocation, const char *built_in)
{
    struct settings *settings = &invocation->settings;
    settings_init(settings);
    // The flags come first too, since they name the config file.
    TRY(settings_load_flags(settings, &invocation->line));
    if (invocation->line.wants_help || !(invocation->line.scope & (FOR_SELECTING | FOR_LISTING)))
        return NULL;
    SCOPED_MEMORY char *config_file = text_copy(settings->config_file);
    SCOPED(text_vec_free) text_vec unknown = {0};
    TRY(settings_load_environment(settings, built_in, config_file, &unknown));
    TRY(settings_load_flags(settings, &invocation->line));
    VEC_EACH (name, unknown)
        if (!settings->quiet)
            log_message("%s is not a setting, and is ignored", *name);
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (settings->debuginfod && !(servers && *servers) && !settings->quiet)
        log_message("--debuginfod has no server to ask; name one in DEBUGINFOD_URLS");
    return NULL;
}

struct error *invocation_launch(struct invocation *invocation,
                                struct error *(*record)(struct launch *launch))
{
    SCOPED(launch_free) struct launch launch = invocation_describe_launch(invocation);
    struct error *error = record(&launch);
    invocation->status = launch.status;
    return error;
}

struct launch invocation_describe_launch(struct invocation *invocation)
{
    return (struct launch){.settings = &invocation->settings,
                           .command = invocation->line.operands.items,
                           .results = summary_and_exports};
}

void invocation_free(struct invocation *invocation)
{
    settings_free(&invocation->settings);
    VEC_FREE(invocation->line.operands);
}

#include "omnitrace/cli/record.h"

#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "launch/attach.h"
#include "launch/experiments.h"
#include "launch/installation.h"
#include "launch/program.h"
#include "launch/rewrite_file.h"
#include "omnitrace/cli/implications.h"
#include "omnitrace/cli/paths.h"
#include "omnitrace/cli/rank_filter.h"
#include "omnitrace/cli/results.h"
#include "omnitrace/cli/translate.h"
#include "settings/sources.h"

// kymo's own variables and config file still decide what Omnitrace has no setting for.
static struct error *begin_settings(struct settings *settings, const char *built_in,
                                    const struct omni_probes *probes)
{
    settings_init(settings);
    SCOPED(text_vec_free) text_vec unknown = {0};
    TRY(settings_load_environment(settings, built_in, "", &unknown));
    if (!probes)
        return NULL;
    settings->selector = probes->selector;
    SETTINGS_SET(settings, instrument, true);
    SETTINGS_SET(settings, coverage, probes->coverage);
    SETTINGS_SET(settings, loops, probes->has_loops);
    // A cached plan is found by the settings, which do not show the selector's rules.
    SETTINGS_SET_TEXT(settings, cache_folder, "none");
    return NULL;
}

static void write_results(void *invocation, UNUSED const struct settings *settings,
                          const char *folder, UNUSED bool with_summary)
{
    omni_results_write(invocation, folder);
}

static void tell_attached(void *context)
{
    const struct omni_invocation *invocation = context;
    if (invocation->attached_fd > 0 && fd_write_all(invocation->attached_fd, "", 1))
        close(invocation->attached_fd);
}

static struct error *prepare_launch(struct omni_invocation *invocation, const struct target *target,
                                    struct launch *launch)
{
    struct omni_settings *settings = &invocation->settings;
    if (!omni_on(settings, OMNI_ENABLED))
        return error_new("%sENABLED is off", settings->product->prefix);
    implications_apply(settings);
    SCOPED_MEMORY char *folder = path_of_recording(invocation);
    SETTINGS_SET_TEXT(launch->settings, output, folder);
    invocation->since_ns = invocation->shares_folder ? calendar_now_ns() : 0;
    launch->runs_again = invocation->runs_again;
    launch->results = (struct result_handler){.write = write_results,
                                              .on_attached = tell_attached,
                                              .context = invocation,
                                              .has_own_files = true,
                                              .uses_stdout = omni_on(settings, OMNI_COUT_OUTPUT),
                                              .ranks_need_mpi = true};
    return omni_translate_settings(invocation, target, launch->settings);
}

// A program that finds another copy of that library first would stay unbound.
static struct error *preload_user_library(const struct omni_product *product)
{
    SCOPED_MEMORY char *agent = NULL;
    TRY(agent_locate(&agent));
    const char *others = getenv("LD_PRELOAD");
    SCOPED_MEMORY char *folder = path_folder(agent),
                       *list = text_format("%s/../lib%s-user.so%s%s", folder, product->name,
                                           others ? ":" : "", others ? others : "");
    setenv("LD_PRELOAD", list, true);
    return NULL;
}

struct error *omni_record_command(struct omni_invocation *invocation, const struct target *target,
                                  const struct omni_probes *probes)
{
    if (!omni_on(&invocation->settings, OMNI_ENABLED))
        return omni_exec_command(invocation);
    const char *preloaded = getenv("LD_PRELOAD");
    if (target->uses_user_library && !(preloaded && strstr(preloaded, "-user.so")))
        TRY(preload_user_library(invocation->settings.product));
    SCOPED(settings_free) struct settings settings;
    TRY(begin_settings(&settings, "", probes));
    SCOPED(launch_free)
    struct launch launch = {.settings = &settings, .command = omni_command_words(invocation)};
    TRY(prepare_launch(invocation, target, &launch));
    rank_filter_note_id(&invocation->settings, settings.output);
    TRY(omni_on(&invocation->settings, OMNI_USE_CAUSAL) ? launch_experiments(&launch)
                                                        : launch_program(&launch));
    invocation->status = launch.status;
    return NULL;
}

// Experiments begin with the program.
static struct error *refuse_experiments(const struct omni_settings *settings)
{
    const char *name = settings->product->name;
    return omni_on(settings, OMNI_USE_CAUSAL) || omni_is(settings, OMNI_MODE, "causal")
               ? error_new("causal experiments need %s-causal or %s-run", name, name)
               : NULL;
}

struct error *omni_record_process(struct omni_invocation *invocation, const struct target *target,
                                  const struct omni_probes *probes, int pid)
{
    TRY(refuse_experiments(&invocation->settings));
    SCOPED(settings_free) struct settings settings;
    TRY(begin_settings(&settings, "", probes));
    struct launch launch = {.settings = &settings};
    TRY(prepare_launch(invocation, target, &launch));
    return launch_attach(&launch, pid);
}

struct error *omni_record_standalone(struct omni_invocation *invocation,
                                     const struct target *target,
                                     const struct standalone *standalone)
{
    TRY(refuse_experiments(&invocation->settings));
    SCOPED(settings_free) struct settings settings;
    TRY(begin_settings(&settings, standalone->built_in, NULL));
    struct launch launch = {.settings = &settings};
    TRY(prepare_launch(invocation, target, &launch));
    // Each rank has a recorder here, which writes that rank's files.
    SCOPED_MEMORY char *folder = text_format("%s-%d", settings.output, standalone->program_pid);
    SETTINGS_SET_TEXT(&settings, output, folder);
    return launch_standalone(&launch, standalone);
}

struct error *omni_rewrite(const struct omni_probes *probes, const char *path, const char *copy,
                           const char *built_in)
{
    SCOPED(settings_free) struct settings settings;
    TRY(begin_settings(&settings, "", probes));
    SETTINGS_SET_TEXT(&settings, output, copy);
    SETTINGS_SET(&settings, quiet, true);
    SCOPED(elf_image_close) struct elf_image image;
    TRY(rewrite_file_open(&image, path));
    return rewrite_file_write(&settings, &image, built_in);
}

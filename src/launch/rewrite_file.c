#include "launch/rewrite_file.h"

#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "base/log.h"
#include "binary/rewrite/rewrite.h"
#include "launch/installation.h"
#include "settings/sources.h"

// What --env gives, checked and in the form of a config file.
static struct error *encode_defaults(const text_vec *assignments, struct buffer *text)
{
    SCOPED(settings_free) struct settings defaults;
    settings_init(&defaults);
    VEC_EACH (assignment, *assignments) {
        if (!strchr(*assignment, '=') || strchr(*assignment, '\n'))
            return error_usage("--env: '%s' is not of the form KYMO_NAME=VALUE", *assignment);
        TRY(settings_load_text(&defaults, *assignment, "--env"));
    }
    settings_write(&defaults, false, text);
    return NULL;
}

static struct error *check_output(const char *path, const struct elf_image *input)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return NULL;
    if (status.st_ino == input->status.st_ino && status.st_dev == input->status.st_dev)
        return error_usage("%s is the input, which is never modified; choose another output", path);
    return S_ISREG(status.st_mode) ? NULL : error_usage("%s is not a regular file", path);
}

static struct error *write_file(const struct settings *settings, const struct elf_image *image,
                                struct module_plan *plan, const char *defaults)
{
    SCOPED_MEMORY char *prefix = installation_prefix(),
                       *agent_path = text_format("%s/lib/kymo/" AGENT_NAME, prefix);
    if (!plan->plan)
        return error_new(
            plan->probe_table.counts.functions_found
                ? "none of the chosen functions of %s can be probed; --dry-run says why"
                : "no function of %s matches the selection",
            image->path);
    struct output output;
    TRY(output_open(&output, settings->output, image->status.st_mode & 0777));
    TRY(output_close(&output, rewrite_write(output.file, image, plan, defaults, agent_path)));
    if (!settings->quiet)
        log_message("wrote %s, with probes in %u of %u chosen functions", settings->output,
                    plan->probe_table.counts.functions_patched,
                    plan->probe_table.counts.functions_found);
    return NULL;
}

struct error *rewrite_file_open(struct elf_image *image, const char *name)
{
    SCOPED_MEMORY char *found = access(name, F_OK) == 0 ? NULL : path_search(name);
    TRY(elf_image_open(image, found ? found : name));
    return rewrite_check(image);
}

struct error *rewrite_file_write(struct settings *settings, const struct elf_image *image,
                                 const char *built_in)
{
    SETTINGS_SET(settings, instrument, true);
    TRY(check_output(settings->output, image));
    SCOPED_BUFFER(defaults);
    TRY(encode_defaults(&settings->env, &defaults));
    buffer_print(&defaults, "%s", built_in ? built_in : "");

    SCOPED(selection_free) struct selection selection;
    selection_begin(&selection, settings);
    SCOPED(module_plan_free) struct module_plan plan;
    planner_plan(
        &(struct plan_request){
            .module = {.image = image, .name = text_base_name(image->path), .is_main = true},
            .selection = &selection,
            .spares_breakpoints = true,
            .may_be_empty = built_in},
        &plan);
    return write_file(settings, image, &plan, buffer_text(&defaults));
}

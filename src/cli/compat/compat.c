#include "cli/compat/compat.h"

#include "base/files.h"
#include "cli/compat/config.h"
#include "cli/compat/record.h"

#define PYTHON_TOOL "python"

static const struct omni_brand *brand_of(const char *name)
{
    for (const struct omni_brand *brand = omni_brands; brand < omni_brands + COUNT_OF(omni_brands);
         brand++)
        if (text_after(name, brand->name))
            return brand;
    return NULL;
}

bool compat_is_command(const char *program)
{
    return brand_of(text_base_name(program));
}

struct error *compat_dispatch(char **arguments, int *status)
{
#define COMPAT_ENTRY(suffix, function, description) {suffix, compat_##function},
    static const struct {
        const char *suffix;
        struct error *(*run)(struct job *job);
    } tools[] = {COMPAT_TOOLS(COMPAT_ENTRY)};
    const char *name = text_base_name(*arguments);
    SCOPED(job_free) struct job job;
    job_begin(&job, brand_of(name));
    job.tool = name + strlen(job.settings.brand->name);
    job.arguments = arguments + 1;
    if (!*job.tool)
        job_warn(&job, "%s is now called %s-instrument", name, name);
    job.tool = *job.tool ? job.tool + 1 : "instrument";
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (!text_equal(job.tool, tools[i].suffix) &&
            !(tools[i].run == compat_python && text_after(job.tool, PYTHON_TOOL "-")))
            continue;
        TRY(tools[i].run(&job));
        *status = job.status;
        return NULL;
    }
    return error_usage("kymo does not stand in for %s", name);
}

struct error *compat_adopt(struct invocation *invocation, const char *built_in, int pid)
{
    // They last as long as the recorder.
    static struct job job;
    static text_vec flags;
    const struct omni_brand *brand = NULL;
    for (const char *mark = built_in; !brand && (mark = strstr(mark, BUILT_IN_MARK)); mark++)
        brand = brand_of(mark + strlen(BUILT_IN_MARK));
    if (!brand)
        return NULL;
    job_begin(&job, brand);
    SCOPED_BUFFER(scratch);
    const char *words = file_text(&scratch, "/proc/%d/cmdline", pid);
    for (const char *word = words; word && word < words + scratch.count; word += strlen(word) + 1)
        VEC_PUSH(job.command, text_copy(word));
    SCOPED_MEMORY char *program = text_format("/proc/%d/exe", pid);
    SCOPED(target_free) struct target target;
    target_inspect(&target, program, brand);
    TRY(config_load(&job, built_in));
    if (omni_on(&job.settings, OMNI_USE_CAUSAL) || omni_is(&job.settings, OMNI_MODE, "causal"))
        return error_new("causal experiments need %s-causal or %s-run", brand->name, brand->name);
    TRY(record_prepare(&job, &target, &flags));
    VEC_PUSH(flags, NULL);
    invocation->line.arguments = flags.items;
    return NULL;
}

// It runs `python -m omnitrace`, without a change to the environment.
struct error *compat_python(struct job *job)
{
    const char *version = text_after(job->tool, PYTHON_TOOL "-"),
               *named = getenv("PYTHON_EXECUTABLE");
    SCOPED_MEMORY char *prefix = installation_prefix();
    VEC_PUSH(job->command,
             named && *named ? text_copy(named) : text_format("python%s", version ? version : "3"));
    VEC_PUSH(job->command, text_copy("-c"));
    VEC_PUSH(job->command, text_format("import sys; sys.path[0] = sys.argv.pop(1); import %s; from "
                                       "omnitrace._launcher import main; main('" KYMO_VERSION "')",
                                       job->settings.brand->data_key));
    VEC_PUSH(job->command, text_format("%s/lib/kymo/python", prefix));
    for (char **word = job->arguments; *word; word++)
        VEC_PUSH(job->command, text_copy(*word));
    return job_become_command(job);
}

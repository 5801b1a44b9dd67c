#include "omnitrace/stand_in.h"

#include "base/files.h"
#include "omnitrace/cli/commands/rocsys.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/record.h"
#include "omnitrace/export/timemory.h"

void stand_in_register_exporters(void)
{
    exporter_register(timemory_exporter);
}

static const struct omni_product *product_named(const char *name)
{
    for (const struct omni_product *product = omni_products;
         product < omni_products + COUNT_OF(omni_products); product++)
        if (text_after(name, product->name) || (product->is_successor && text_equal(name, ROCSYS)))
            return product;
    return NULL;
}

bool stand_in_is_command(const char *program)
{
    return product_named(text_base_name(program));
}

struct error *stand_in_dispatch(char **arguments, int *status)
{
#define TOOL_ENTRY(suffix, function, description) {suffix, omni_command_##function},
    static const struct {
        const char *suffix;
        struct error *(*run)(struct omni_invocation *invocation);
    } tools[] = {OMNI_TOOLS(TOOL_ENTRY)};
    const char *name = text_base_name(*arguments);
    SCOPED(omni_invocation_free) struct omni_invocation invocation;
    omni_invocation_begin(&invocation, product_named(name));
    invocation.arguments = arguments + 1;
    const char *suffix = text_after(name, invocation.settings.product->name);
    if (!suffix)
        TRY(rocsys_choose_tool(&invocation));
    else if (!*suffix)
        omni_warn(&invocation, "%s is now called %s-instrument", name, name);
    if (suffix)
        invocation.tool = *suffix ? suffix + 1 : "instrument";
    for (size_t i = 0; invocation.tool && i < COUNT_OF(tools); i++) {
        if (!text_equal(invocation.tool, tools[i].suffix) &&
            !(tools[i].run == omni_command_python && text_after(invocation.tool, PYTHON_TOOL "-")))
            continue;
        TRY(tools[i].run(&invocation));
        *status = invocation.status;
        return NULL;
    }
    return invocation.tool ? error_usage("kymo does not stand in for %s", name) : NULL;
}

static const struct omni_product *product_that_marked(const char *built_in)
{
    const struct omni_product *product = NULL;
    for (const char *mark = built_in; !product && (mark = strstr(mark, BUILT_IN_MARK)); mark++)
        product = product_named(mark + strlen(BUILT_IN_MARK));
    return product;
}

bool stand_in_has_marked(const char *built_in)
{
    return product_that_marked(built_in);
}

struct error *stand_in_record_standalone(const struct standalone *standalone)
{
    int pid = standalone->program_pid;
    SCOPED(omni_invocation_free) struct omni_invocation invocation;
    omni_invocation_begin(&invocation, product_that_marked(standalone->built_in));
    SCOPED_BUFFER(scratch);
    const char *words = file_text(&scratch, "/proc/%d/cmdline", pid);
    for (const char *word = words; word && word < words + scratch.count; word += strlen(word) + 1)
        VEC_PUSH(invocation.command, text_copy(word));
    SCOPED_MEMORY char *program = text_format("/proc/%d/exe", pid);
    SCOPED(target_free) struct target target;
    target_inspect(&target, program, invocation.settings.product);
    TRY(config_load(&invocation, standalone->built_in));
    return omni_record_standalone(&invocation, &target, standalone);
}

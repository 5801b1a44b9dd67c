#include "omnitrace/cli/commands/rocsys.h"

static const struct {
    const char *name, *tool, *description;
} verbs[] = {{"profile", "run", "record a program; this is the default"},
             {"avail", "avail", "list settings, domains, components and counters"},
             {"attach", "attach", "record processes that are already running"},
             {"causal", "causal", "find what a faster function or line would gain"},
             {"instrument", "instrument", "run a program with its functions traced"},
             {"rewrite", "instrument", "write a copy of a program that traces its functions"},
             {"python", PYTHON_TOOL, "record a Python script"}};

static void print_help(void)
{
    puts("Usage: " ROCSYS " [SUBCOMMAND] [OPTIONS] -- COMMAND...\n");
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        printf("  %-12s %s\n", verbs[i].name, verbs[i].description);
    puts("\n" ROCSYS " SUBCOMMAND --help lists its options.");
}

struct error *rocsys_choose_tool(struct omni_invocation *invocation)
{
    const char *first = *invocation->arguments;
    invocation->tool = NULL;
    if (!first || omni_list_has("-h -?", first) || text_after(first, "--help")) {
        print_help();
        return NULL;
    }
    size_t verb = 0;
    while (*first != '-' && verb < COUNT_OF(verbs) && !text_equal(first, verbs[verb].name))
        verb++;
    if (verb == COUNT_OF(verbs))
        return error_usage("unknown subcommand '%.60s'; a program goes after --", first);
    invocation->tool = verbs[verb].tool;
    // The verb's place takes the flag that asks for a copy. A later -o gives that its name.
    if (text_equal(first, "rewrite"))
        *invocation->arguments = "-o";
    else if (*first != '-')
        invocation->arguments++;
    omni_set_truth(&invocation->settings, OMNI_NEWEST_DEFAULTS, true);
    return NULL;
}

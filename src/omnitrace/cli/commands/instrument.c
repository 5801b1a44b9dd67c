// omnitrace-instrument: launches, rewrites or attaches.
#include <unistd.h>

#include "arch/abi.h"
#include "base/files.h"
#include "launch/attach.h"
#include "launch/libraries.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/instrument/lists.h"
#include "omnitrace/cli/record.h"

#define NOT_NEEDED "not needed here"
#define LACKING "has no effect here"

// clang-format off
static const struct flag instrument_flags[] = {
    HEADING("DEBUG"),
    FLAG("-v --verbose", 0, 1, "at 2, the decision on each function is printed"),
    SETS("--debug", 0, TRUTH, DEBUG),
    SETS("--monochrome", 0, TRUTH, MONOCHROME),
    FLAG("-e --error", 0, TRUTH, NOT_NEEDED),
    FLAG("--log", 1, 1, NOT_NEEDED),
    FLAG("--log-file", 1, 1, "write the decisions to this file"),
    FLAG("--simulate", 0, TRUTH, "only write the lists of functions"),
    FLAG("--dump-info", 0, 0, "the lists are always written"),
    FLAG("--print-format", 1, 3, "any of txt, json and xml"),
    FLAG("--print-dir", 1, 1, "the folder for the lists"),
    FLAG("--print-available", 1, 1, "print that list: functions, functions+, modules, pair or pair+"),
    FLAG("--print-instrumented", 1, 1, "likewise"),
    FLAG("--print-excluded", 1, 1, "likewise"),
    FLAG("--print-overlapping", 1, 1, "likewise"),
    FLAG("--print-coverage", 1, 1, "likewise"),
    FLAG("--print-instructions", 0, TRUTH, "put each function's instructions in the JSON and XML lists"),
    HEADING("MODE"),
    FLAG("-o --output", 0, 1, "write a copy of the binary with probes"),
    FLAG("-p --pid", 1, 1, "attach to this process"),
    SETS("-M --mode", 1, 1, MODE),
    FLAG("-f --force", 0, TRUTH, "run the target although it looks like a library"),
    FLAG("-c --command", 1, 1, "the target, with its arguments"),
    HEADING("LIBRARY"),
    FLAG("-m --main-function", 1, 1, "the function that the root region stands for"),
    FLAG("-L --library", 0, MANY, NOT_NEEDED),
    FLAG("--prefer", 1, 1, NOT_NEEDED),
    FLAG("--load", 0, MANY, LACKING),
    FLAG("--load-instr", 0, MANY, LACKING),
    FLAG("--init-functions", 0, MANY, LACKING),
    FLAG("--fini-functions", 0, MANY, LACKING),
    FLAG("--all-functions", 0, TRUTH, "also list the functions that cannot have probes"),
    HEADING("SYMBOL SELECTION"),
    FLAG("-I --function-include", 0, MANY, "also these functions"),
    FLAG("-E --function-exclude", 0, MANY, "not these functions"),
    FLAG("-R --function-restrict", 0, MANY, "only these functions"),
    FLAG("-MI --module-include", 0, MANY, "also these files and binaries"),
    FLAG("-ME --module-exclude", 0, MANY, "not these"),
    FLAG("-MR --module-restrict", 0, MANY, "only these"),
    FLAG("--caller-include", 0, MANY, "also the functions that call these"),
    FLAG("--instruction-exclude", 0, MANY, "not functions with these instructions"),
    FLAG("--internal-function-include", 0, MANY, "allow these of the functions that never have probes"),
    FLAG("--internal-module-include", 0, MANY, "the same for modules"),
    FLAG("--internal-library-append", 0, MANY, "these libraries never have probes"),
    FLAG("--internal-library-remove", 0, MANY, "these may"),
    FLAG("--internal-library-deps", 0, TRUTH, LACKING),
    FLAG("--exclude-internal-lib-paths --exclude-all-internal-lib-paths", 0, TRUTH, "those libraries are always known by name, at any path"),
    FLAG("--exe-only", 0, TRUTH, "no library has probes"),
    {"--max-library-functions", "nor one with more functions, unless a pattern names them", 1, 1, OMNI_DEFAULT_MAX_LIBRARY_FUNCTIONS},
    FLAG("--linkage", 1, MANY, "any of global, local, unique and weak"),
    FLAG("--visibility", 1, MANY, "any of default, hidden, internal and protected"),
    HEADING("RUNTIME"),
    SETS("--label", 0, MANY, REGION_LABELS),
    FLAG("-C --config", 1, MANY, "files with default settings"),
    FLAG("--env", 0, MANY, "default settings, as NAME=VALUE"),
    SETS("--selected-regions", 1, MANY, SELECTED_REGIONS),
    FLAG("--mpi", 0, TRUTH, NOT_NEEDED),
    HEADING("GRANULARITY"),
    FLAG("-l --instrument-loops", 0, TRUTH, "outermost loops are regions too"),
    FLAG("-i --min-instructions", 1, 1, "not functions with fewer instructions"),
    FLAG("-r --min-address-range", 1, 1, "not functions with fewer bytes"),
    FLAG("--min-instructions-loop", 1, 1, "the same for functions with a loop"),
    FLAG("--min-address-range-loop", 1, 1, "the same for functions with a loop"),
    FLAG("--coverage", 0, 1, "count by function or by basic_block"),
    FLAG("--dynamic-callsites", 0, TRUTH, "also functions with indirect calls"),
    FLAG("--traps", 0, TRUTH, NOT_NEEDED),
    FLAG("--loop-traps", 0, TRUTH, NOT_NEEDED),
    FLAG("--allow-overlapping", 0, TRUTH, "also functions with several entries"),
    FLAG("--parse-all-modules", 0, TRUTH, NOT_NEEDED),
    HEADING("DYNINST"),
    FLAG("-b --batch-size", 1, 1, NOT_NEEDED),
    FLAG("--dyninst-rt", 1, MANY, NOT_NEEDED),
    FLAG("--dyninst-options", 0, MANY, NOT_NEEDED),
    {0},
};
// clang-format on

static unsigned coverage_kind(const struct flags *flags, const struct omni_settings *settings)
{
    bool is_wanted = flag_values(flags, "--coverage") ? !flag_lists(flags, "--coverage", "none")
                                                      : omni_is(settings, OMNI_MODE, "coverage");
    return !is_wanted                                       ? COVERAGE_NONE
           : flag_lists(flags, "--coverage", "basic_block") ? COVERAGE_BLOCK
                                                            : COVERAGE_FUNCTION;
}

static struct error *check_flags(struct omni_invocation *invocation, const struct flags *flags)
{
    TRY(flag_check(flags, "--coverage", "none function basic_block"));
    TRY(flag_check(flags, "--label", "file line return args"));
    TRY(flag_check(flags, "--print-format", "txt json xml"));
    TRY(flag_check(flags, "--linkage", "global local unique weak unknown"));
    TRY(flag_check(flags, "--visibility", "default hidden internal protected unknown"));
    VEC_EACH (given, flags->given)
        if (given->flag->help && text_equal(given->flag->help, LACKING))
            omni_warn(invocation, "%s " LACKING, given->flag->names);
    if (flag_lists(flags, "--label", "return"))
        omni_warn(invocation, "--label return " LACKING);
    if (coverage_kind(flags, &invocation->settings) != COVERAGE_NONE &&
        !omni_is(&invocation->settings, OMNI_MODE, "coverage"))
        omni_warn(invocation,
                  "--coverage counts functions instead of timing them, so they are no regions");
    return NULL;
}

// What the flags say about the run, as lines for the binary.
static struct error *encode_defaults(struct omni_invocation *invocation, const struct flags *flags,
                                     const struct target *target, struct buffer *text)
{
    SCOPED(omni_settings_free)
    struct omni_settings defaults = {.product = invocation->settings.product};
    SCOPED(config_reader_free)
    struct config_reader reader = {
        .invocation = invocation, .settings = &defaults, .is_strict = true};
    const char *word;
    omni_set(&defaults, OMNI_MODE, omni_text(&invocation->settings, OMNI_MODE));
    omni_set(&defaults, OMNI_REGION_LABELS, invocation->settings.values[OMNI_REGION_LABELS]);
    omni_set(&defaults, OMNI_SELECTED_REGIONS, invocation->settings.values[OMNI_SELECTED_REGIONS]);
    omni_set(&defaults, OMNI_USE_CODE_COVERAGE,
             invocation->settings.values[OMNI_USE_CODE_COVERAGE]);
    omni_set(&defaults, OMNI_INIT_ENABLED, target->switches_tracing ? "false" : NULL);
    for (size_t i = 0; (word = flag_value(flags, "--config", i)); i++)
        TRY(config_read_files(&reader, word));
    for (size_t i = 0; (word = flag_value(flags, "--env", i)); i++) {
        SCOPED_MEMORY char *name = text_copy_part(word, strcspn(word, "="));
        if (!word[strlen(name)] || strchr(word, '\n'))
            return error_usage("--env: '%s' is not of the form NAME=VALUE", word);
        TRY(config_take(&(struct config_reader){.invocation = invocation, .settings = &defaults},
                        "--env", name, word + strlen(name) + 1));
    }
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        if (defaults.values[key])
            buffer_print(text, BUILT_IN_MARK "%s %s=%s\n", defaults.product->name,
                         omni_table[key].name, defaults.values[key]);
    return NULL;
}

static bool looks_like_library(const char *path)
{
    return text_ends_with(path, ".so") || strstr(text_base_name(path), ".so.");
}

static char *find_binary(const char *name)
{
    const char *named = getenv("LD_LIBRARY_PATH");
    SCOPED_MEMORY char *list = text_format(
        "%s:/usr/local/lib:/usr/lib64:/usr/lib/" ABI_MULTIARCH ":/usr/lib", named ? named : "");
    SCOPED(text_vec_free) text_vec folders = omni_split(list, ":");
    char *path = access(name, F_OK) == 0 ? text_format("%s%s", strchr(name, '/') ? "" : "./", name)
                                         : path_search(name);
    VEC_EACH (folder, folders)
        if ((!path || access(path, F_OK) < 0) && !strchr(name, '/'))
            free(EXCHANGE(path, text_format("%s/%s", *folder, name)));
    if (path && access(path, F_OK) < 0)
        free(EXCHANGE(path, NULL));
    return path;
}

static char *name_of_copy(const struct flags *flags, const char *path)
{
    SCOPED_MEMORY char *here = realpath(text_base_name(path), NULL), *there = realpath(path, NULL);
    if (flag_value(flags, "-o", 0))
        return text_copy(flag_value(flags, "-o", 0));
    return text_format(!here || !there || !text_equal(here, there) ? "./%s"
                       : looks_like_library(path)                  ? "instrumented/%s"
                                                                   : "%s.inst",
                       text_base_name(path));
}

static struct error *rewrite(struct omni_invocation *invocation, const struct omni_probes *probes,
                             const char *path, const char *copy, const char *built_in)
{
    SCOPED_MEMORY char *folder = path_folder(copy);
    if (!folder_create(folder))
        return error_errno("cannot create %s", folder);
    TRY(omni_rewrite(probes, path, copy, built_in));
    omni_log(invocation, 0, "[exe] The instrumented executable image is stored in '%s'", copy);
    return NULL;
}

static struct error *instrument(struct omni_invocation *invocation, const struct flags *flags,
                                char *path)
{
    int pid = 0;
    if (flag_values(flags, "--pid"))
        TRY(launch_parse_pid(flag_value(flags, "--pid", 0), &pid));
    unsigned coverage = coverage_kind(flags, &invocation->settings);
    SCOPED_MEMORY char *copy = flag_values(flags, "-o") ? name_of_copy(flags, path) : NULL;
    SCOPED(target_free) struct target target;
    SCOPED_BUFFER(built_in);
    target_inspect(&target, path, invocation->settings.product);
    omni_set(&invocation->settings, OMNI_USE_CODE_COVERAGE,
             coverage == COVERAGE_NONE ? NULL : "true");
    TRY(encode_defaults(invocation, flags, &target, &built_in));
    if (copy)
        free(EXCHANGE(invocation->command.items[0], text_copy(copy)));
    TRY(config_load(invocation, buffer_text(&built_in)));

    SCOPED(rules_free) struct rules rules;
    TRY(rules_make(&rules, invocation, flags));

    SCOPED(text_vec_free)
    text_vec binaries = copy ? (text_vec){0} : pid ? libraries_of_process(pid) : libraries_of(path);
    VEC_PUSH(binaries, text_copy(path));
    VEC_LAST(binaries) = EXCHANGE(binaries.items[0], VEC_LAST(binaries));
    TRY(lists_write(invocation, &rules, &binaries));
    if (flag_is_on(flags, "--simulate") ||
        (!copy && looks_like_library(path) && !flag_is_on(flags, "--force")))
        return NULL;

    struct omni_probes probes = {.selector = &rules.selector,
                                 .coverage = coverage,
                                 .has_loops =
                                     flag_is_on(flags, "--instrument-loops") && !rules.is_coverage};
    if (copy)
        return rewrite(invocation, &probes, path, copy, buffer_text(&built_in));
    if (pid)
        return omni_record_process(invocation, &target, &probes, pid);
    if (!strchr(invocation->command.items[0], '/') && *path == '.')
        free(EXCHANGE(invocation->command.items[0], text_copy(path)));
    return omni_record_command(invocation, &target, &probes);
}

struct error *omni_command_instrument(struct omni_invocation *invocation)
{
    SCOPED(flags_free)
    struct flags flags = {.known = {.tables = {instrument_flags}, .takes_command = true}};
    TRY(flags_parse(&flags, invocation));
    if (flags.is_done)
        return NULL;
    if (flag_values(&flags, "-v"))
        TRY(error_wrap(
            config_assign(&invocation->settings, OMNI_VERBOSE,
                          flag_value(&flags, "-v", 0) ? flag_value(&flags, "-v", 0) : "1"),
            "-v"));
    if (!invocation->command.count && flag_values(&flags, "-c"))
        invocation->command = omni_split(flag_value(&flags, "-c", 0), " ");
    SCOPED_MEMORY char *link = flag_values(&flags, "-p")
                                   ? text_format("/proc/%s/exe", flag_value(&flags, "-p", 0))
                                   : NULL,
                       *path = link ? realpath(link, NULL)
                               : invocation->command.count
                                   ? find_binary(invocation->command.items[0])
                                   : NULL;
    if (link && !path)
        return error_errno("cannot read the program of process %s", flag_value(&flags, "-p", 0));
    if (!path)
        return invocation->command.count
                   ? error_with_status(STATUS_NOT_FOUND, "%s: there is no such program or library",
                                       invocation->command.items[0])
                   : error_usage("name the target: %s-instrument [OPTIONS] -- COMMAND...",
                                 invocation->settings.product->name);
    if (!invocation->command.count)
        VEC_PUSH(invocation->command, text_copy(path));
    TRY(check_flags(invocation, &flags));
    return instrument(invocation, &flags, path);
}

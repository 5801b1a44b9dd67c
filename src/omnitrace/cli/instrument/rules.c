#include "omnitrace/cli/instrument/rules.h"

// Omnitrace derives its least size of a function from its least count of instructions by this.
#define BYTES_PER_INSTRUCTION 4

static char *internal_libraries[] = {
    "^(ld-linux|ld-2|linux-vdso|libnss_|libkymo|libomnitrace|librocprof-sys|libunwind|libtbb|"
    "libpapi|libroctracer|librocprofiler|libroctx|librocm_smi|libamd_smi|libamd_comgr)",
    "^lib(c|pthread|dl|rt|util|anl|resolv|nsl|crypt|thread_db|gcc_s|stdc\\+\\+|elf|dw|z|zstd|lzma|"
    "bz2|lz4|pfm)(\\.so|-[0-9])"};
static char *internal_modules[] = {"\\.[sS]$", "^\\.\\./sysdeps/"};
static char *internal_names[] = {
    "omnitrace|rocprofsys|tim::|dyninst|MPI_Init|MPI_Finalize|tm_clones|::__|::_M_|::_S_|_internal$"
    "|\\+0x|@plt$",
    "^(std::_|\\.|___|_IO_|__cxa_|__libc_|__pthread_|__do_global_|__static_init|_GLOBAL_|frame_"
    "dummy|Kokkos::Profiling::|(non-)?virtual thunk)",
    "^std::(basic_(i|o|io)?(f|string)?stream|basic_(file|string|stream)buf|basic_ios|ios_base|"
    "locale|ctype|num_(get|put)|use_facet)",
    "^(_start|_init|_fini|malloc|calloc|realloc|free|printf|fprintf|fork|dlopen|dlsym|exit|_exit|"
    "abort|atexit)$"};

static bool is_internal_library(const struct rules *rules, const struct target_module *module)
{
    return !module->is_main &&
           (patterns_match(&rules->internal_libraries, module->name) ||
            patterns_match(&rules->more_internal, module->name)) &&
           !patterns_match(&rules->less_internal, module->name) &&
           !patterns_match(&rules->internal_module_include, module->name);
}

static bool takes_module(const struct selector *selector, const struct target_module *module)
{
    const struct rules *rules = (const struct rules *)selector;
    return !is_internal_library(rules, module) &&
           (module->is_main || (!rules->takes_none && !flag_is_on(rules->flags, "--exe-only") &&
                                !patterns_match(&rules->module_exclude, module->name)));
}

static bool names_module(const patterns *list, const struct module_facts *module,
                         const struct function_facts *facts)
{
    return patterns_match(list, facts->module) ||
           patterns_match(list, text_base_name(facts->module)) ||
           patterns_match(list, module->module->name);
}

static bool names_function(const patterns *list, const struct function_facts *facts)
{
    return patterns_match(list, facts->name) || patterns_match(list, facts->label);
}

static bool is_enabled(const struct flags *flags, const char *flag, const char *value)
{
    return flag_values(flags, flag) ? flag_lists(flags, flag, value) : !text_equal(value, "weak");
}

// The first rule that applies decides.
static void decide(const struct module_facts *module, uint32_t function,
                   struct function_facts *facts)
{
    const struct rules *rules = module->rules;
    bool has_loop = facts->loops;
#define RULE(condition, chooses, name)                 \
    if (condition) {                                   \
        facts->is_chosen = facts->is_forced = chooses; \
        facts->rule = name;                            \
        return;                                        \
    }
    RULE(rules->takes_none, false, "sampling-mode")
    RULE(facts->instructions < 2, false, "not-instrumentable")
    RULE(text_equal(facts->name, rules->main_name), false, "entry-function")
    RULE(patterns_match(&rules->internal_modules, facts->module) &&
             !names_module(&rules->internal_module_include, module, facts),
         false, "internal-module")
    RULE(patterns_match(&rules->internal_names, facts->name) &&
             !names_function(&rules->internal_include, facts),
         false, "internal-function")
    RULE(names_module(&rules->module_exclude, module, facts), false, "module-exclude-regex")
    RULE(names_function(&rules->exclude, facts), false, "function-exclude-regex")
    RULE(facts->has_other_entries && !flag_is_on(rules->flags, "--allow-overlapping"), false,
         "overlapping")
    RULE(facts->has_indirect_call && !rules->is_coverage &&
             flag_is_on(rules->flags, "--dynamic-callsites"),
         true, "dynamic-callsite")
    RULE(rules->module_only.count, names_module(&rules->module_only, module, facts),
         "module-restrict-regex")
    RULE(rules->only.count, names_function(&rules->only, facts), "function-restrict-regex")
    RULE(names_module(&rules->module_include, module, facts), true, "module-include-regex")
    RULE(names_function(&rules->include, facts), true, "function-include-regex")
    RULE(!module->module->is_main && rules->most_library_functions &&
             module->scan->map->ranges.count > rules->most_library_functions,
         false, "max-library-functions")
    RULE(selection_calls_any(module->scan, module->module, &rules->callers, function), true,
         "caller-include-regex")
    RULE(!rules->is_coverage && !is_enabled(rules->flags, "--linkage", facts->linkage), false,
         "linkage")
    RULE(!rules->is_coverage && !is_enabled(rules->flags, "--visibility", facts->visibility), false,
         "visibility")
    RULE(facts->instructions < rules->least_instructions[has_loop], false, "min-instructions")
    RULE(facts->bytes < rules->least_bytes[has_loop], false, "min-address-range")
    RULE(facts->has_excluded_instruction, false, "instruction-exclude-regex")
    facts->is_chosen = true;
    facts->rule = "no-constraint";
}

static void choose(const struct selector *selector, const struct target_module *candidate,
                   const struct code_scan *scan, struct source_map *sources, const char **reasons)
{
    struct module_facts module = {.rules = (const struct rules *)selector,
                                  .module = candidate,
                                  .scan = scan,
                                  .sources = sources};
    module_facts_read(&module);
    for (uint32_t i = 0; i < scan->map->ranges.count; i++) {
        if (scan->info[i].is_part)
            continue;
        struct function_facts facts = function_facts_of(&module, i);
        decide(&module, i, &facts);
        reasons[i] = facts.is_chosen ? NULL : facts.rule;
        if (module.rules->listed && !scan->map->ranges.items[i].in_plt)
            VEC_PUSH(*module.rules->listed, facts);
        else
            function_facts_free(&facts);
    }
    map_free(&module.symbols);
}

static struct error *compile(patterns *compiled, const struct omni_invocation *invocation,
                             const struct flags *flags, const char *flag, enum omni_key key)
{
    text_vec sources = {0};
    for (size_t i = 0; flag_value(flags, flag, i); i++)
        VEC_PUSH(sources, (char *)flag_value(flags, flag, i));
    if (key != NO_SETTING && *omni_text(&invocation->settings, key))
        VEC_PUSH(sources, invocation->settings.values[key]);
    struct error *error = error_wrap(patterns_compile(compiled, &sources), "%s", flag);
    VEC_FREE(sources);
    return error;
}

// Reads a pair of flags for instructions and bytes. As in Omnitrace, giving only one of them sets
// the other threshold to 0.
static struct error *read_thresholds(const struct flags *flags, const char *const names[2],
                                     uint64_t *const values[2])
{
    for (size_t i = 0; (flag_values(flags, names[0]) || flag_values(flags, names[1])) && i < 2;
         i++) {
        const char *text = flag_value(flags, names[i], 0);
        char *end = "";
        *values[i] = text ? strtoull(text, &end, 10) : 0;
        if (*end || (text && *text == '-'))
            return error_usage("%s: '%s' is not a whole number", names[i], text);
    }
    return NULL;
}

struct error *rules_make(struct rules *rules, const struct omni_invocation *invocation,
                         const struct flags *flags)
{
    uint64_t least =
        (uint64_t)MAX(omni_number(&invocation->settings, OMNI_DEFAULT_MIN_INSTRUCTIONS), 0);
    *rules =
        (struct rules){.selector = {.takes_module = takes_module, .choose = choose},
                       .flags = flags,
                       .labels = omni_text(&invocation->settings, OMNI_REGION_LABELS),
                       .main_name = flag_values(flags, "-m") ? flag_value(flags, "-m", 0) : "main",
                       .least_instructions = {least},
                       .least_bytes = {least * BYTES_PER_INSTRUCTION},
                       .is_coverage = omni_on(&invocation->settings, OMNI_USE_CODE_COVERAGE),
                       .takes_none = omni_is(&invocation->settings, OMNI_MODE, "sampling")};
#define RULE_COMPILE(field, flag, setting) \
    TRY(compile(&rules->field, invocation, flags, flag, setting));
    RULE_PATTERNS(RULE_COMPILE)
    TRY(patterns_compile(
        &rules->internal_libraries,
        &(text_vec){.items = internal_libraries, .count = COUNT_OF(internal_libraries)}));
    TRY(patterns_compile(
        &rules->internal_modules,
        &(text_vec){.items = internal_modules, .count = COUNT_OF(internal_modules)}));
    TRY(patterns_compile(&rules->internal_names,
                         &(text_vec){.items = internal_names, .count = COUNT_OF(internal_names)}));
    TRY(read_thresholds(flags, (const char *[]){"--min-instructions", "--min-address-range"},
                        (uint64_t *[]){rules->least_instructions, rules->least_bytes}));
    rules->most_library_functions =
        (uint64_t)MAX(omni_number(&invocation->settings, OMNI_DEFAULT_MAX_LIBRARY_FUNCTIONS), 0);
    rules->least_instructions[1] = rules->least_instructions[0];
    rules->least_bytes[1] = rules->least_bytes[0];
    return read_thresholds(flags,
                           (const char *[]){"--min-instructions-loop", "--min-address-range-loop"},
                           (uint64_t *[]){rules->least_instructions + 1, rules->least_bytes + 1});
}

void rules_free(struct rules *rules)
{
#define RULE_FREE(field, flag, setting) patterns_free(&rules->field);
    RULE_PATTERNS(RULE_FREE)
    patterns_free(&rules->internal_libraries);
    patterns_free(&rules->internal_modules);
    patterns_free(&rules->internal_names);
}

// Omnitrace's rules for which functions get probes.
#pragma once
#include "binary/planner/planner.h"
#include "omnitrace/cli/flags.h"

// X(field, flag, the setting that adds one more pattern)
#define RULE_PATTERNS(X)                                                                        \
    X(include, "--function-include", OMNI_REGEX_INCLUDE)                                        \
    X(exclude, "--function-exclude", OMNI_REGEX_EXCLUDE)                                        \
    X(only, "--function-restrict", OMNI_REGEX_RESTRICT)                                         \
    X(module_include, "--module-include", OMNI_REGEX_MODULE_INCLUDE)                            \
    X(module_exclude, "--module-exclude", OMNI_REGEX_MODULE_EXCLUDE)                            \
    X(module_only, "--module-restrict", OMNI_REGEX_MODULE_RESTRICT)                             \
    X(callers, "--caller-include", OMNI_REGEX_CALLER_INCLUDE)                                   \
    X(instructions, "--instruction-exclude", OMNI_REGEX_INSTRUCTION_EXCLUDE)                    \
    X(internal_include, "--internal-function-include", OMNI_REGEX_INTERNAL_INCLUDE)             \
    X(internal_module_include, "--internal-module-include", OMNI_REGEX_MODULE_INTERNAL_INCLUDE) \
    X(more_internal, "--internal-library-append", NO_SETTING)                                   \
    X(less_internal, "--internal-library-remove", NO_SETTING)

struct function_facts {
    char *name, *label, *module, *file;
    uint64_t address, bytes, instructions, line, blocks, loops;
    const char *linkage, *visibility;
    bool has_indirect_call, has_other_entries, has_excluded_instruction;
    char *listing;    // its instructions, if they were asked for
    const char *rule; // the one that decided
    bool is_forced, is_chosen;
};
typedef VEC(struct function_facts) function_facts_vec;

struct rules {
    struct selector selector;
    const struct flags *flags;
    const char *labels, *main_name;
#define RULE_FIELD(field, flag, setting) patterns field;
    RULE_PATTERNS(RULE_FIELD)
    patterns internal_libraries, internal_modules, internal_names;
    uint64_t least_instructions[2], least_bytes[2]; // without and with a loop
    uint64_t most_library_functions;                // 0 is no limit
    bool is_coverage, takes_none;
    function_facts_vec *listed; // if it is set, all functions are added to it
};

// Free the rules even on failure.
MUST_USE struct error *rules_make(struct rules *rules, const struct omni_invocation *invocation,
                                  const struct flags *flags);
void rules_free(struct rules *rules);

// What the rules ask about one function.
struct module_facts {
    const struct rules *rules;
    const struct target_module *module;
    const struct code_scan *scan;
    struct source_map *sources;
    struct map symbols; // by address: 1 + key_pair(binding, visibility)
};
void module_facts_read(struct module_facts *module);
struct function_facts function_facts_of(const struct module_facts *module, uint32_t function);
void function_facts_free(struct function_facts *facts);

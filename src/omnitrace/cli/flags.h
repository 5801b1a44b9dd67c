// Omnitrace's grammar of command lines.
#pragma once
#include "omnitrace/cli/flag_table.h"
#include "omnitrace/cli/invocation.h"

struct given_flag {
    const struct flag *flag;
    text_vec values;
};

struct flags {
    struct flag_tables known;
    VEC(struct given_flag) given;
    text_vec operands;
    bool is_done; // it has printed the help or the version
};

// Puts the words after "--" in the invocation's command, and what flags set in its settings.
MUST_USE struct error *flags_parse(struct flags *flags, struct omni_invocation *invocation);
void flags_free(struct flags *flags);

// The values of a flag, found by any of its names. NULL if it was not given.
const text_vec *flag_values(const struct flags *flags, const char *name);
// One of those values, or NULL.
const char *flag_value(const struct flags *flags, const char *name, size_t index);
bool flag_is_on(const struct flags *flags, const char *name);
bool flag_lists(const struct flags *flags, const char *name, const char *word);
// Each of its values must be one of the words in `choices`.
MUST_USE struct error *flag_check(const struct flags *flags, const char *name, const char *choices);

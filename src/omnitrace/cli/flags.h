// Omnitrace's grammar of command lines.
#pragma once
#include "omnitrace/cli/invocation.h"

enum { MANY = 1000, TRUTH = -1 }; // for `most`: any number of values; an optional true or false
#define NO_SETTING OMNI_KEYS

// An entry without names is the heading of those that follow. A table ends with an empty entry.
struct flag {
    const char *names, *help;
    unsigned least; // values
    int most;
    enum omni_key setting; // that the flag sets, or NO_SETTING
};

// Shorthands for the entries of a table.
#define HEADING(title) \
    {                  \
        NULL, title    \
    }
#define SETS(names, least, most, setting)        \
    {                                            \
        names, NULL, least, most, OMNI_##setting \
    }
#define FLAG(names, least, most, help)       \
    {                                        \
        names, help, least, most, NO_SETTING \
    }

struct given_flag {
    const struct flag *flag;
    text_vec values;
};

struct flags {
    const struct flag *tables[3];
    bool takes_settings; // --foo-bar for any FOO_BAR
    bool takes_command;  // without a "--", and without a flag first, all words are the command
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

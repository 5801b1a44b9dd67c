// The flags that a command knows.
#pragma once
#include "omnitrace/settings/settings.h"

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

struct flag_tables {
    const struct flag *tables[4]; // any may be NULL
    bool takes_settings;          // --foo-bar for any FOO_BAR
    bool takes_command; // without a "--", and without a flag first, all words are the command
    bool has_topics;    // for --help=TOPIC
};

#define EACH_FLAG(entry, known)                                                                  \
    for (const struct flag *const *table_ = (known)->tables;                                     \
         table_ < (known)->tables + COUNT_OF((known)->tables); table_++)                         \
        for (const struct flag *(entry) = *table_; (entry) && ((entry)->names || (entry)->help); \
             (entry)++)

static inline bool flag_has_name(const struct flag *flag, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = flag->names; at && (at = strstr(at, name)); at++)
        if ((at == flag->names || at[-1] == ' ') && (!at[size] || at[size] == ' '))
            return true;
    return false;
}

static inline const char *flag_long_name(const struct flag *flag)
{
    const char *space = strrchr(flag->names, ' ');
    return space ? space + 1 : flag->names;
}

static inline const struct flag *flag_find(const struct flag_tables *known, const char *name)
{
    EACH_FLAG(entry, known)
    if (flag_has_name(entry, name))
        return entry;
    return NULL;
}

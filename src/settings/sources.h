// Reads settings from flags, variables and config files.
#pragma once
#include "settings/settings.h"

struct command_line {
    unsigned scope;
    bool runs_operands; // the first operand and all behind it are a command
    char **arguments;   // ended by NULL
    // Results. The operands point into `arguments`, and a NULL follows them.
    text_vec operands;
    bool wants_help, wants_full_help;
};

MUST_USE struct error *settings_load_flags(struct settings *settings, struct command_line *line);

// A KYMO_ variable that resembles no setting may be another tool's: it is only put on `strangers`.
MUST_USE struct error *settings_load_variables(struct settings *settings, char *const *env,
                                               text_vec *strangers);

// Lines of `name = value`; the name may also be written as its variable.
MUST_USE struct error *settings_load_text(struct settings *settings, const char *text,
                                          const char *origin);
MUST_USE struct error *settings_load_file(struct settings *settings, const char *path);

// What settings_load_text reads. With `commented`, it also describes those left at their default.
void settings_write(const struct settings *settings, bool commented, struct buffer *out);

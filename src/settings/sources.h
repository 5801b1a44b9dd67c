// Reads settings from flags, variables and config files.
#pragma once
#include "settings/settings.h"

struct command_line {
    unsigned scope;
    bool runs_operands; // the first operand and all after it are a command
    char **arguments;   // ended by NULL
    // Results. The operands point into `arguments`, and a NULL follows them.
    text_vec operands;
    bool wants_help, wants_full_help;
};

MUST_USE struct error *settings_load_flags(struct settings *settings, struct command_line *line);

// A KYMO_ variable that resembles no setting may be another tool's: it is only added to `unknown`.
MUST_USE struct error *settings_load_variables(struct settings *settings, char *const *env,
                                               text_vec *unknown);

// Loads lines of `name = value`; the name may also be written as its variable.
MUST_USE struct error *settings_load_text(struct settings *settings, const char *text,
                                          const char *origin);
MUST_USE struct error *settings_load_file(struct settings *settings, const char *path);

// Like settings_load_text, but below all earlier sources: what they have set stays.
MUST_USE struct error *settings_load_defaults(struct settings *settings, const char *text,
                                              const char *origin);
// Loads `built_in`, which is the text in a rewritten binary, then a config file, then the
// variables. An empty `config_file` stands for KYMO_CONFIG_FILE. What is set afterwards is a new
// source.
MUST_USE struct error *settings_load_environment(struct settings *settings, const char *built_in,
                                                 const char *config_file, text_vec *unknown);

#define BUILT_IN_ORIGIN "the settings built into the program"

// Writes the settings that were set, as settings_load_text reads them. With `commented`, it adds
// descriptions, and the other settings as comments.
void settings_write(const struct settings *settings, bool commented, struct buffer *out);

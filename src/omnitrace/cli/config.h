// Reads Omnitrace's settings from binaries, config files and the environment.
#pragma once
#include "omnitrace/cli/invocation.h"

// Finds a setting by its name, with or without a prefix, in any case, and with dashes or
// underscores. OMNI_KEYS if there is none.
enum omni_key config_key(const char *name);
// Whether the name has the form of ROCM_DOMAIN_OPERATIONS and its kin. Only some are settings here.
bool config_filters_operations(const char *name);
MUST_USE struct error *config_assign(struct omni_settings *settings, enum omni_key key,
                                     const char *value);

// Where values come from, and the settings that they go into.
struct config_reader {
    struct omni_invocation *invocation;
    struct omni_settings *settings;
    bool is_strict;
    text_vec files;     // that have been read
    text_vec variables; // name and value in turn
    unsigned set_in_file[OMNI_KEYS];
};

// One assignment, by any name that Omnitrace knows or knew. `origin` says where it stands.
MUST_USE struct error *config_take(struct config_reader *reader, const char *origin,
                                   const char *name, const char *value);
// A list of files, in the form of CONFIG_FILE.
MUST_USE struct error *config_read_files(struct config_reader *reader, const char *list);
// Reads one file's text. The extension in `path` gives the format.
MUST_USE struct error *config_read_text(struct config_reader *reader, const char *path,
                                        const char *text);
void config_reader_free(struct config_reader *reader);

// Fills in what the flags have left unset: from the environment, then from `built_in`, the text in
// the target's binaries, then from config files. Checks the result.
MUST_USE struct error *config_load(struct omni_invocation *invocation, const char *built_in);
// Only adds what the environment and config files say.
MUST_USE struct error *config_gather(struct omni_invocation *invocation);

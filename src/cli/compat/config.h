// Reads Omnitrace's settings from binaries, config files and the environment.
#pragma once
#include "cli/compat/job.h"

// With or without a prefix, in any case, and with dashes or underscores. OMNI_KEYS if there is
// none.
enum omni_key config_key(const char *name);
MUST_USE struct error *config_assign(struct omni_settings *settings, enum omni_key key,
                                     const char *value);

// Where values come from, and the settings that they go into.
struct config_reader {
    struct job *job;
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
// The name tells the format.
MUST_USE struct error *config_read_text(struct config_reader *reader, const char *path,
                                        const char *text);
void config_reader_free(struct config_reader *reader);

// Puts the other sources below what the job's settings hold, and checks the result. `built_in` is
// the text in the target's binaries.
MUST_USE struct error *config_load(struct job *job, const char *built_in);
// Fills in the defaults that depend on other settings.
void config_resolve(struct omni_settings *settings);

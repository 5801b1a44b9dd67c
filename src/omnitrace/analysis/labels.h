// The names and categories that Omnitrace gives to what kymo records.
#pragma once
#include "capture/catalog.h"
#include "omnitrace/settings/settings.h"

struct omni_label {
    char *text; // NULL if Omnitrace would not show it
    const char *category;
};

struct omni_label omni_label_of(const struct omni_settings *settings, const struct catalog *catalog,
                                uint64_t function);
// The parts of `wanted` are those of --label. The file may be "".
char *omni_label_function(const char *name, const char *file, uint64_t line, const char *wanted);
// The successor's name for a category, and for a region in it.
const char *omni_newer_category(const char *category);
const char *omni_newer_label(const char *category, const char *label);
// Whether a device's work, which has a label, is of a kind that is asked for.
bool omni_operation_is_on(const struct omni_settings *settings, uint64_t kind, const char *name);
// Settings may name it by either product's name.
bool omni_category_is_on(const struct omni_settings *settings, const char *category);

// The settings that a capture was recorded with.
#pragma once
#include "capture/catalog.h"
#include "settings/settings.h"

// Initializes `settings`, which the caller frees. What this version cannot read keeps its default.
void recorded_settings_load(const struct catalog *catalog, struct settings *settings);

// Pauses and resumes recording, as --delay, --duration and --repeat say.
#pragma once
#include "settings/settings.h"

struct recorder;

// Gives the time of the next change, or UINT64_MAX.
uint64_t windows_update(struct recorder *recorder);
// When the last window closes, counted from the start; UINT64_MAX if it never does.
uint64_t windows_end_ns(const struct settings *settings);

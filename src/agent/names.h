// Gives each distinct name one place in the arena. Safe in any thread and in signal handlers.
#pragma once
#include "agent/session.h"

// 0 if there is no room. Longer names are cut at WIRE_NAME_MAX_BYTES.
arena_ref name_intern(enum name_category category, const char *text);

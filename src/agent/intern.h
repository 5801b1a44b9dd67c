// Gives each distinct thing one place in the arena. Safe in any thread and in signal handlers.
#pragma once
#include "agent/session.h"

struct interning {
    uint64_t hash;
    bool (*matches)(const struct interning *wanted, arena_ref ref);
    arena_ref (*store)(const struct interning *wanted);
};

// 0 if there is no room.
arena_ref intern(const struct interning *wanted);

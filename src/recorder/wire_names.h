// Turns the names in a process's arena into items of the catalog.
#pragma once
#include "recorder/state.h"

enum name_use { USE_STRING, USE_REGION, USE_INSTANT, USE_COUNTER };

uint32_t name_define(struct recorder *recorder, struct process *process, arena_ref ref,
                     enum name_use use);

static inline uint32_t name_known(const struct process *process, arena_ref ref, enum name_use use)
{
    return (uint32_t)map_get(&process->space.names, key_pair(use, ref));
}

// A string, a function or a counter; 0 if the reference is bad.
static inline uint32_t name_id(struct recorder *recorder, struct process *process, arena_ref ref,
                               enum name_use use)
{
    uint32_t id = name_known(process, ref, use);
    return id || !ref ? id : name_define(recorder, process, ref, use);
}

// The replay of a capture of which only stretches are read. It jumps over the epochs between them.
#pragma once
#include "capture/replay.h"

// The detail of an EVENT_CLOSE that only says that the track's open calls are lost from sight. The
// next stretch begins them again if they still last.
#define CLOSE_FOR_JUMP 1

struct stretch_replay;

// These are what replay.h does with a capture that has `read_stretches`.
struct stretch_replay *stretch_replay_open(const struct capture *capture, const uint32_t *groups,
                                           struct event_sink sink);
uint64_t stretch_replay_until(struct stretch_replay *replay, uint64_t until_ns);
void stretch_replay_close(struct stretch_replay *replay);

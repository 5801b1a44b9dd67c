// Keeps each frame in the catalog once, whoever has named it.
#pragma once
#include "recorder/core/sink.h"

struct frames *frames_new(struct sink *out);
void frames_free(struct frames *frames);

uint32_t frame_intern(struct frames *frames, struct frame_item frame);

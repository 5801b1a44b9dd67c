// Adds arrows to a lane of a tile, until it has too many to show.
#pragma once
#include "export/timeline/tile.h"

void tile_add_arrow(const struct tile *tile, struct lane_tile *lane, struct arrow arrow);
// The ends of arrows that a slice's arguments name. Gives whether it waited for a device.
bool tile_add_links(const struct tile *tile, struct lane_tile *lane, uint32_t depth, uint64_t ns,
                    struct bytes arguments);
// Where a device's work ended, which may have ended a wait.
void tile_add_work_end(const struct tile *tile, struct lane_tile *lane, uint32_t depth, uint64_t ns,
                       uint64_t id);

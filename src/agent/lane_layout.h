// Offsets that the probes' assembly needs. lane.c checks them against the structure.
#pragma once

#define LANE_OWNER_OFFSET 0
#define LANE_LEFT_OFFSET 8
#define LANE_TAIL_OFFSET 16

// The offsets in struct lane and struct record that the probes' assembly uses. The agent checks
// them against the structures.
#pragma once

#define LANE_OWNER_OFFSET 0
#define LANE_LEFT_OFFSET 8
#define LANE_TAIL_OFFSET 16

#define PROBE_RECORD_SP_OFFSET 4     // 48 bits, after the tag
#define PROBE_RECORD_TICKS_OFFSET 10 // 48 bits
#define PROBE_RECORD_BYTES 16

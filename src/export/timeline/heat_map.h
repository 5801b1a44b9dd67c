// For each rank and column, the share of the time that its main thread computed.
#pragma once
#include "export/timeline/parts.h"

// Does one answer's work. True if all ranks are done.
bool heat_map_fill(struct timeline *timeline, struct window window);
// The ranks that differ most from the others, the oddest first, as indexes into the timeline's.
void heat_map_odd_ranks(const struct timeline *timeline, id_vec *odd);
// Writes the members of an answer. Neighbouring ranks share a row if there are more than `rows`.
void heat_map_write(const struct timeline *timeline, uint32_t rows, struct json_writer *json);
void heat_map_free(struct heat_map *map);

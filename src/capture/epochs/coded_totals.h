// Totals as the bytes of a chunk, without their pauses.
#pragma once
#include "capture/sums/totals.h"

void totals_encode(const struct totals *totals, struct buffer *out);
// Initializes `totals`, which get no index, so they can only be added to others. References that
// lead nowhere make `in` fail.
void totals_decode(struct totals *totals, const struct catalog *catalog, struct cursor *in);

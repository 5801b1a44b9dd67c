// Gives addresses their functions, inlined frames and lines, on a thread of its own.
#pragma once
#include "recorder/state.h"

// Hands over the addresses that have come up since the last call.
void symbolizer_submit(struct recorder *recorder, bool in_a_hurry);
void symbol_source_free(struct symbol_source *source);

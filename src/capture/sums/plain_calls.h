// The accumulator's inner loop, which the recorder runs for every traced call.
#pragma once
#include "capture/sums/accumulator.h"

// Takes the calls and regions before `before_ns` that nest plainly along known paths, exactly as
// the general way would. False if the track's state is not plain enough to try.
bool plain_calls_take(struct accumulator *sums, struct event_decoder *decoder, uint64_t before_ns);

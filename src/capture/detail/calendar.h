// Chooses stretches by the calendar, so that nodes keep the same ones without a message.
//
// Time is cut into cycles whose length is a power of two, and each keeps one stretch, at a place
// that looks random and so cannot fall in step with the program. The stretches of a plan with
// longer cycles or shorter stretches lie inside those of the other: nodes that thin differently
// still share all that the thinnest keeps.
#pragma once
#include "base/vec.h"

struct stretch {
    uint64_t start_ns, end_ns;
};

typedef VEC(struct stretch) stretch_vec;

// The lengths, as powers of two. They are equal if all is kept.
struct calendar_plan {
    unsigned cycle_bits, stretch_bits;
};

// Keeps at most that share of the time, in cycles of about that length.
struct calendar_plan calendar_plan_for(double share, uint64_t cycle_ns);
// The first stretch that ends after `ns`, which is `offset_ns` behind the calendar, as is the
// result.
struct stretch calendar_next_stretch(struct calendar_plan plan, uint64_t offset_ns, uint64_t ns);

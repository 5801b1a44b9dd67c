// Finds the other ends of a slice's arrows, in the events of other tracks.
#pragma once
#include "export/timeline/parts.h"

// A moment of a track, by its capture's clock.
struct partner {
    const char *role; // such as "sent by"
    const struct timeline_part *part;
    uint32_t track;
    uint64_t ns;
    bool is_cause; // the arrow leads from it to the slice
};

typedef VEC(struct partner) partner_vec;

// For the call of that thread with those arguments. False if the answer's work ran out first.
bool partners_find(partner_vec *partners, struct timeline_part *part, uint32_t thread,
                   uint64_t start_ns, uint64_t end_ns, struct bytes arguments);

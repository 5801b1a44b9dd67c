// Where the run is written, for a program that wants to report on itself, as a notebook does. It
// lies in the control page's first 4 KiB, behind that structure.
#pragma once
#include "wire/causal.h"
#include "wire/session.h"

#define CAPTURE_PLACE_OFFSET KIB

struct capture_place {
    uint64_t start_ns; // of the run, by CLOCK_MONOTONIC
    char path[3000];
};

_Static_assert(sizeof(struct control_page) <= CAPTURE_PLACE_OFFSET &&
                   CAPTURE_PLACE_OFFSET + sizeof(struct capture_place) <= CAUSAL_PAGE_OFFSET,
               "it lies between the two");

static inline struct capture_place *capture_place_of(const struct control_page *control)
{
    return (struct capture_place *)((char *)control + CAPTURE_PLACE_OFFSET);
}

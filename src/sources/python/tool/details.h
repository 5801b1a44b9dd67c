// The annotations that a Python call's slice may carry.
#pragma once
#include "kymo/user.h"
#include "sources/python/tool/callees.h"

#define MAX_DETAILS 16

struct details {
    struct kymo_annotation items[MAX_DETAILS];
    size_t count;
    object *kept[MAX_DETAILS + 1]; // what their texts point into
    size_t kept_count;
};

// For the running frame. Values of other than the plainest types are shown by their type, since a
// repr could run the program's code.
void details_gather(struct details *details, const struct callee *callee, object *code);
void details_from_dictionary(struct details *details, object *dictionary);
void details_release(struct details *details);

// Conveniences for jansson's trees. Omnitrace's files are read back, merged and converted to XML,
// which a streaming writer cannot do.
#pragma once
#include <jansson.h>
#include <stdio.h>

#include "base/alloc.h"

#define SCOPED_JSON SCOPED(json_release_at) json_t
static inline void json_release_at(json_t **variable)
{
    json_decref(*variable);
}

// A new JSON string. Bytes that are not UTF-8 are replaced.
json_t *json_text(const char *text);
void json_print(FILE *out, const json_t *json);
// The member at a path of keys, which a NULL ends; or NULL. It gives no new reference.
json_t *json_at(const json_t *json, ...);

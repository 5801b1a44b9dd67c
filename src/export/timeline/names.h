// The names and stacks that the boxes of an answer refer to.
#pragma once
#include "base/json_writer.h"
#include "capture/catalog.h"

// A box's name is an id of one of these kinds.
enum name_kind { NAME_OF_FUNCTION, NAME_OF_CALLBACK, NAME_OF_WAIT, NAME_OF_OTHER, NAME_KINDS };
enum { OTHER_COLLECTION, OTHER_LOSS };

static inline uint32_t box_name(enum name_kind kind, uint64_t id)
{
    return (uint32_t)(id * NAME_KINDS + kind);
}

// In the row of samples it is a stack instead.
static inline uint32_t box_stack(uint32_t stack, bool is_blocked)
{
    return 2 * stack + is_blocked;
}

// The keys are those of box_name and box_stack.
struct name_table {
    struct map names, stacks;
};

// Writes the members "stacks" and "names".
void name_table_write(struct name_table *table, const struct catalog *catalog,
                      struct json_writer *json);
void name_table_free(struct name_table *table);

// Cuts what is too long for a box or a label.
void json_put_name(struct json_writer *json, const char *key, const char *text);
// The page colours a state's calls like the state, greys "library", and tints "own" by name.
const char *function_style(const struct catalog *catalog, uint64_t id);

// Everything in a capture that is not an event: names, places, tracks and totals.
//
// Each kind is a table of items, numbered from 1; item 0 is all zeros and stands for "none". An
// item is a row of numbers, so one codec serves all kinds; items.h lists them.
#pragma once
#include "base/buffer.h"
#include "base/string_table.h"
#include "capture/items.h"

struct item_table {
    number_vec fields;
    uint32_t count; // item 0 included
    uint32_t saved; // items from here on have never been encoded
    struct map changed;
};

struct catalog {
    struct strings strings;
    uint32_t saved_strings;
    struct item_table tables[ITEM_KIND_COUNT];
    struct map functions_by_identity, facts_by_name, notes_by_text;
};

void catalog_init(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

uint32_t catalog_add(struct catalog *catalog, enum item_kind kind, const void *item);
void catalog_touch(struct catalog *catalog, enum item_kind kind, uint64_t id);

// For each type: type_at() to read, type_edit() to change, type_add() and type_count().
// The pointers hold until the next item of that kind is added.
#define ITEM_ACCESSORS(kind, type)                                                                \
    static inline const struct type##_item *type##_at(const struct catalog *catalog, uint64_t id) \
    {                                                                                             \
        return (const struct type##_item *)catalog->tables[ITEM_##kind].fields.items + id;        \
    }                                                                                             \
    static inline struct type##_item *type##_edit(struct catalog *catalog, uint64_t id)           \
    {                                                                                             \
        if (id < catalog->tables[ITEM_##kind].saved)                                              \
            catalog_touch(catalog, ITEM_##kind, id);                                              \
        return (struct type##_item *)catalog->tables[ITEM_##kind].fields.items + id;              \
    }                                                                                             \
    static inline uint32_t type##_add(struct catalog *catalog, struct type##_item item)           \
    {                                                                                             \
        return catalog_add(catalog, ITEM_##kind, &item);                                          \
    }                                                                                             \
    static inline uint32_t type##_count(const struct catalog *catalog)                            \
    {                                                                                             \
        return catalog->tables[ITEM_##kind].count;                                                \
    }
ITEM_KINDS(ITEM_ACCESSORS)

static inline const char *catalog_text(const struct catalog *catalog, uint64_t id)
{
    return strings_text(&catalog->strings, id);
}

// A function of a library that a hook reports.
static inline bool function_is_hooked(const struct function_item *function)
{
    return function->source && function->kind == FUNCTION_CODE;
}

static inline uint64_t function_bare_name(const struct function_item *function)
{
    return function->bare_name ? function->bare_name : function->name;
}

static inline uint32_t catalog_string(struct catalog *catalog, const char *text)
{
    return strings_add(&catalog->strings, text);
}

// Finds or adds it.
uint32_t catalog_function(struct catalog *catalog, const char *name, uint64_t module,
                          enum function_kind kind);
// The same, with an item for each `place`: an address, or a hash of where it is defined.
uint32_t catalog_function_at(struct catalog *catalog, const char *name, uint64_t module,
                             enum function_kind kind, uint64_t place);

uint64_t fact_value(const struct catalog *catalog, const char *name);
const char *fact_text(const struct catalog *catalog, const char *name);
void fact_set(struct catalog *catalog, const char *name, uint64_t value);
void fact_increase(struct catalog *catalog, const char *name, uint64_t amount);
void fact_set_text(struct catalog *catalog, const char *name, const char *text);

// The same sentence again only raises its count.
PRINTF_LIKE(2) void catalog_note(struct catalog *catalog, const char *format, ...);

// Encodes what is new or changed, stopping soon after `limit_bytes`. False if there was nothing.
bool catalog_encode(struct catalog *catalog, struct buffer *out, size_t limit_bytes);
// The same for new strings and items only.
bool catalog_encode_new(struct catalog *catalog, struct buffer *out, size_t limit_bytes);
// Appends the changed items, which go on counting as changed.
void catalog_encode_changed(const struct catalog *catalog, struct buffer *out);
// Makes everything count as new.
void catalog_forget_saved(struct catalog *catalog);

MUST_USE bool catalog_decode(struct catalog *catalog, struct bytes encoded);
// After the last decoding: clears references that lead nowhere, so that all others can be trusted.
void catalog_settle(struct catalog *catalog);

// Reads CPython's strings, bytes and dictionaries, which may turn out to be none.
#pragma once
#include "unwind/python/layout.h"

// The word of an object at that position after its head.
static inline uint64_t python_field(const struct python_layout *layout,
                                    struct python_memory *memory, uint64_t object, size_t position)
{
    return python_read_word(memory, object + layout->object_bytes + position * sizeof(uint64_t));
}

// 3.14 keeps flags in the low bits of the references in its frames.
static inline uint64_t python_untagged(uint64_t reference)
{
    return reference & ~UINT64_C(3);
}

// The bytes of an object, one after another.
struct python_bytes {
    struct python_memory *memory;
    uint64_t address, left; // of those that have not been viewed yet
    const uint8_t *at, *end;
};

struct python_bytes python_bytes_of(const struct python_layout *layout,
                                    struct python_memory *memory, uint64_t object);
// -1 at the end. Nothing else may be read from the memory between two calls.
int python_bytes_next(struct python_bytes *bytes);

#define LONGEST_UTF8_BYTES 4

// Likewise, the characters of a string.
struct python_string {
    struct python_bytes bytes;
    unsigned width;
};

struct python_string python_string_of(const struct python_layout *layout,
                                      struct python_memory *memory, uint64_t string);
// Writes the next one in UTF-8, and gives its size; 0 at the end.
size_t python_string_next(struct python_string *string, char to[LONGEST_UTF8_BYTES]);

// Appends as much of a string as fits before `limit`, in UTF-8, and a zero, whose place it gives.
char *python_string_append(const struct python_layout *layout, struct python_memory *memory,
                           uint64_t string, char *to, const char *limit);

// Those of a dictionary, oldest first. Each value follows its key.
struct python_entries {
    uint64_t first_key, count, bytes_each;
};

struct python_entries python_entries_of(const struct python_layout *layout,
                                        struct python_memory *memory, uint64_t dictionary);

// The value of one of a dictionary's first `most_entries` keys, or 0.
uint64_t python_dictionary_find(const struct python_layout *layout, struct python_memory *memory,
                                uint64_t dictionary, const char *key, size_t most_entries);

bool python_type_has_name(const struct python_layout *layout, struct python_memory *memory,
                          uint64_t type, const char *name);

#include "unwind/python/notebook.h"

#include "bare/text.h"
#include "unwind/python/objects.h"

// The newest are searched first. Each takes a system call or two, once for each function of a cell.
#define MOST_GLOBALS_SEARCHED 2048
// The hash is of the whole cell, but the global lacks the line breaks at its end.
#define MOST_FINAL_BREAKS 2

// ipykernel's murmur2_x86, with its seed.
#define MURMUR_SEED UINT32_C(0xc70f6907)
#define MURMUR_FACTOR UINT32_C(0x5bd1e995)

struct murmur {
    uint32_t hash, pending;
    unsigned pending_bytes;
};

static void murmur_add(struct murmur *murmur, uint8_t byte)
{
    murmur->pending |= (uint32_t)byte << 8 * murmur->pending_bytes;
    if (++murmur->pending_bytes < sizeof murmur->pending)
        return;
    uint32_t word = murmur->pending * MURMUR_FACTOR;
    *murmur =
        (struct murmur){.hash = murmur->hash * MURMUR_FACTOR ^ (word ^ word >> 24) * MURMUR_FACTOR};
}

static uint32_t murmur_end(const struct murmur *murmur)
{
    uint32_t hash =
        murmur->pending_bytes ? (murmur->hash ^ murmur->pending) * MURMUR_FACTOR : murmur->hash;
    hash = (hash ^ hash >> 13) * MURMUR_FACTOR;
    return hash ^ hash >> 15;
}

static bool has_hash(const struct python_layout *layout, struct python_memory *memory,
                     uint64_t string, uint64_t hash)
{
    char bytes[LONGEST_UTF8_BYTES];
    uint32_t size = 0;
    struct python_string text = python_string_of(layout, memory, string);
    for (size_t count; (count = python_string_next(&text, bytes));)
        size += (uint32_t)count;

    struct murmur tries[MOST_FINAL_BREAKS + 1];
    for (uint32_t breaks = 0; breaks < COUNT_OF(tries); breaks++)
        tries[breaks] = (struct murmur){.hash = MURMUR_SEED ^ (size + breaks)};
    text = python_string_of(layout, memory, string);
    for (size_t count; (count = python_string_next(&text, bytes));)
        for (size_t i = 0; i < count * COUNT_OF(tries); i++)
            murmur_add(&tries[i / count], (uint8_t)bytes[i % count]);

    bool matches = false;
    for (size_t breaks = 0; breaks < COUNT_OF(tries); breaks++) {
        for (size_t i = 0; i < breaks; i++)
            murmur_add(&tries[breaks], '\n');
        matches |= murmur_end(&tries[breaks]) == hash;
    }
    return matches;
}

// Such a file is FOLDER/ipykernel_PID/HASH.py.
static uint64_t hash_in_path(const char *file)
{
    for (; *file; file++) {
        const char *at = text_after(file, "/ipykernel_");
        if (!at || *at < '0' || *at > '9')
            continue;
        text_take_number(&at);
        return text_take_number(&at);
    }
    return 0;
}

uint32_t python_cell_number(const struct python_layout *layout, struct python_memory *memory,
                            uint64_t globals, const char *file)
{
    uint64_t hash = hash_in_path(file);
    if (!hash)
        return 0;
    struct python_entries entries = python_entries_of(layout, memory, globals);
    for (uint64_t i = entries.count; i-- > excess(entries.count, MOST_GLOBALS_SEARCHED);) {
        char key[16];
        uint64_t place = entries.first_key + i * entries.bytes_each;
        python_string_append(layout, memory, python_read_word(memory, place), key,
                             key + sizeof key);
        const char *number = text_after(key, "_i");
        if (number && *number >= '1' && *number <= '9' &&
            has_hash(layout, memory, python_read_word(memory, place + sizeof(uint64_t)), hash))
            return (uint32_t)text_take_number(&number);
    }
    return 0;
}

// A frame that has been seen before is named without reading its code object, which a frame that is
// being freed may no longer have. That takes hearing of each code object's end, so the type's
// tp_dealloc is replaced.
#include "sources/python/code_names.h"

#include "agent/events/intern.h"
#include "agent/events/names.h"
#include "agent/notifiers.h"
#include "agent/patching/modules.h"
#include "agent/state.h"
#include "bare/bounds.h"

#define READ_WINDOW_BYTES UINT64_C(1024)

// Threads and signal handlers share these without a lock: a torn entry fails its check.
struct cache_entry {
    uint64_t key_xor_word, word;
};

struct code_names {
    // A sample finds the processor's caches cold, and most of its frames in this one page. Any code
    // object's end outdates them.
    struct cache_entry recent[256];
    struct cache_entry all[16384]; // 256 KiB
};

PROCESS_STATE(struct code_names, code_names);

// By a hash of their address. Another object's end only makes a living one be read again.
static uint32_t code_objects_freed[4096];
static uint64_t all_freed;
static uint64_t claimed_type, watched_type; // before and after its tp_dealloc is replaced
static void (*original_dealloc)(void *code);

static uint32_t *freed_count_of(uint64_t code)
{
    return &code_objects_freed[hash_word(code) % COUNT_OF(code_objects_freed)];
}

static void dealloc_code(void *code)
{
    FETCH_ADD(*freed_count_of((uintptr_t)code), 1);
    FETCH_ADD(all_freed, 1);
    original_dealloc(code);
}

// The type is taken from an object, since a program that embeds Python may have its own copy of it.
static bool watch_type(const struct python_layout *layout, uint64_t type)
{
    enum { DEALLOC = 4 };
    uint64_t none = 0;
    if (!LOAD(claimed_type) && COMPARE_SWAP(claimed_type, none, type)) {
        void (**dealloc)(void *) = (void (**)(void *))(type + layout->object_bytes) + DEALLOC;
        STORE(original_dealloc, *dealloc);
        STORE(*dealloc, dealloc_code);
        STORE(watched_type, type);
    }
    return LOAD(watched_type) == type;
}

static uint64_t key_of(uint64_t code, uint64_t freed)
{
    return hash_word(code ^ hash_word(freed));
}

static uint64_t code_key(uint64_t code)
{
    return key_of(code, LOAD(*freed_count_of(code)));
}

static uint64_t instruction_key(const struct python_frame *frame)
{
    return hash_word(code_key(frame->code) + frame->instruction);
}

#define ENTRY_FOR(table, key) (&(table)[(key) % COUNT_OF(table)])

static uint64_t cache_get(const struct cache_entry *entry, uint64_t key)
{
    uint64_t word = LOAD(entry->word);
    return (LOAD(entry->key_xor_word) ^ word) == key ? word : 0;
}

static void cache_put(struct cache_entry *entry, uint64_t key, uint64_t word)
{
    STORE(entry->word, word);
    STORE(entry->key_xor_word, key ^ word);
}

// Reads only by a call that cannot fault.
struct copied_memory {
    struct python_memory base;
    uint64_t address, size;
    char window[READ_WINDOW_BYTES];
};

static const void *view_copy(struct python_memory *base, uint64_t address, size_t size)
{
    struct copied_memory *memory = (struct copied_memory *)base;
    if (address < CPU_MIN_PAGE_BYTES || address >= CPU_ADDRESS_END)
        return NULL;
    if (address < memory->address || address + size > memory->address + memory->size) {
        // Strings are read from their heads on, and the next page need not be mapped.
        memory->address = ALIGN_DOWN(address, CPU_CACHE_LINE_BYTES);
        memory->size = MIN(ALIGN_UP(address + size, CPU_MIN_PAGE_BYTES) - memory->address,
                           sizeof memory->window);
        if (!memory_read_safely(memory->window, memory->address, memory->size)) {
            memory->size = 0;
            return NULL;
        }
    }
    return memory->window + (address - memory->address);
}

static NOINLINE uint64_t read_name(const struct python_layout *layout, struct python_memory *memory,
                                   const struct python_frame *frame, const struct python_code *code)
{
    char text[WIRE_NAME_MAX_BYTES];
    const char *file = python_code_name(layout, memory, frame, code, text);
    if (!file)
        return PYTHON_NO_FRAME;
    // A program may compile a string for each request. Those leave room for its other functions.
    enum arena_table table = python_file_is_generated(file) ? TABLE_GENERATED_CODE : TABLE_NAMES;
    return named_frame(name_intern_in(table, 1, NAME_PYTHON, text), 0);
}

static NOINLINE uint64_t read_word_of(struct code_names *names, const struct python_layout *layout,
                                      const struct python_frame *frame)
{
    struct copied_memory memory;
    memory.base.view = view_copy;
    memory.address = memory.size = 0;
    struct python_code code;
    uint64_t key = code_key(frame->code), frame_key = instruction_key(frame);
    if (!python_code_read(layout, &memory.base, frame, watched_type, &code))
        return PYTHON_NO_FRAME;
    bool can_remember = watch_type(layout, code.type);
    uint64_t word = python_code_is_shim(layout, &code) ? PYTHON_HIDDEN_FRAME
                                                       : cache_get(ENTRY_FOR(names->all, key), key);
    if (!word) {
        word = read_name(layout, &memory.base, frame, &code);
        // This is not remembered, since the function gets its name if it is met often enough.
        if (word == named_frame(0, 0)) {
            intern_note_fold(TABLE_NAMES);
            return named_frame(CONSTANT_NAME(NAME_LABEL, OTHER_PYTHON_CODE), 0);
        }
        if (word && can_remember)
            cache_put(ENTRY_FOR(names->all, key), key, word);
    }
    if (frame_is_named(word))
        word |= python_code_line(layout, &memory.base, frame, &code);
    if (word && can_remember)
        cache_put(ENTRY_FOR(names->all, frame_key), frame_key, word);
    return word;
}

uint64_t python_frame_word(struct python_walk *walk, const struct python_frame *frame)
{
    struct code_names *names = code_names();
    if (!names)
        return PYTHON_NO_FRAME;
    uint64_t recent_key = hash_word(key_of(frame->code, LOAD(all_freed)) + frame->instruction),
             word = cache_get(ENTRY_FOR(names->recent, recent_key), recent_key);
    if (LIKELY(word))
        return word;
    uint64_t key = instruction_key(frame);
    if (!(word = cache_get(ENTRY_FOR(names->all, key), key)))
        return read_word_of(names, walk->layout, frame);
    cache_put(ENTRY_FOR(names->recent, recent_key), recent_key, word);
    return word;
}

uint64_t python_frame_identity(UNUSED struct python_walk *walk, const struct python_frame *frame)
{
    return instruction_key(frame) | FRAME_IS_NAMED;
}

static void forget_unloaded_type(void)
{
    bool is_loaded = module_table_find(modules_acquire(), watched_type);
    modules_release();
    if (!watched_type || is_loaded)
        return;
    for (size_t i = 0; i < COUNT_OF(code_objects_freed); i++)
        FETCH_ADD(code_objects_freed[i], 1);
    FETCH_ADD(all_freed, 1);
    STORE(watched_type, 0);
    STORE(claimed_type, 0);
}
ON(modules_unloaded, forget_unloaded_type, &agent.options.python_frames);

// Where a build of CPython keeps what its stacks are made of, in bytes from each structure's start.
#pragma once
#include "bare/compiler.h"

#define PYTHON_OLDEST_MINOR 8
#define PYTHON_NEWEST_MINOR 14
#define PYTHON_VIEW_BYTES 256 // more than a frame's or a code object's fixed part

// The memory of the process that runs Python: the agent's own, or another's.
struct python_memory {
    // At most PYTHON_VIEW_BYTES, valid until the next call. NULL if they cannot be read. Must not
    // fault, whatever the address.
    const void *(*view)(struct python_memory *memory, uint64_t address, size_t size);
};

static inline uint64_t python_word_at(const void *bytes, size_t offset)
{
    uint64_t word;
    __builtin_memcpy(&word, (const char *)bytes + offset, sizeof word);
    return word;
}

// 0 if it cannot be read.
static inline uint64_t python_read_word(struct python_memory *memory, uint64_t address)
{
    const void *bytes = memory->view(memory, address, sizeof(uint64_t));
    return bytes ? python_word_at(bytes, 0) : 0;
}

// The exports that a build is known by. Before Py_Version, each release added one of the last
// three.
#define PYTHON_SYMBOLS(X) \
    X(_PyRuntime)         \
    X(PyCode_Type)        \
    X(_PyEval_EvalFrameDefault) X(Py_Version) X(Py_BytesMain) X(PyFrame_GetCode) X(Py_NewRef)

#define PYTHON_SYMBOL_INDEX(name) SYMBOL_##name,
enum python_symbol { PYTHON_SYMBOLS(PYTHON_SYMBOL_INDEX) PYTHON_SYMBOL_COUNT };

// An offset of 0 stands for a field that the version lacks, where the comment says so.
struct python_layout {
    unsigned minor;
    bool is_free_threaded;
    uint64_t runtime;       // the address of _PyRuntime
    uint64_t debug_offsets; // the address of _Py_DebugOffsets; 0 before 3.13
    uint64_t evaluator;     // the address of _PyEval_EvalFrameDefault

    uint16_t first_interpreter, finalizing_thread; // in the runtime
    struct {
        uint16_t next, first_thread;
    } interpreter;
    struct {
        uint16_t next, pthread;
        uint16_t frame;  // 0 in 3.11 and 3.12
        uint16_t cframe; // only from 3.10 to 3.12
    } thread;
    struct {
        uint16_t frame, previous;
    } cframe;
    struct {
        uint16_t previous, code, instruction, globals;
        uint16_t function; // from 3.11
        uint16_t boundary; // from 3.11: is_entry, and then owner
        uint16_t copy;     // tlbc_index, or 0
        uint16_t size;     // as far as these reach
    } frame;
    struct {
        uint16_t file, name, first_line, line_table;
        uint16_t qualified_name, bytecode; // from 3.11
        uint16_t copies;                   // co_tlbc, or 0
    } code;
    uint16_t object_bytes;               // of the head of every object, which ends with its type
    uint16_t ascii_bytes, compact_bytes; // of the heads of strings
};

// `layout` must be zeroed. `symbols` are addresses, and 0 for what is not exported. This reads only
// what needs no relocation, so the memory may be the file's. On false, only `minor` holds; 0 if
// unknown.
bool python_layout_read(struct python_layout *layout, struct python_memory *memory,
                        const uint64_t symbols[PYTHON_SYMBOL_COUNT]);

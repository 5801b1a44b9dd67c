// Reads a frame's function and line from CPython's objects. None of them is trusted to be one.
#pragma once
#include "unwind/python/layout.h"
#include "wire/record.h"

// What a frame holds. It may be half built, or be no frame at all.
struct python_frame {
    uint64_t address, code, instruction, globals, function;
    uint32_t copy; // which thread's copy of the bytecode it runs
};

struct python_code {
    uint64_t type, file, name, line_table;
    uint64_t qualified_name, bytecode, bytecode_bytes; // 0 before 3.11
    uint32_t first_line;
};

// False unless the frame is at an instruction of a living code object. `known_type` is the type of
// an earlier one, or 0.
bool python_code_read(const struct python_layout *layout, struct python_memory *memory,
                      const struct python_frame *frame, uint64_t known_type,
                      struct python_code *code);

// The interpreter keeps a frame of this code below each __init__ that it has specialized.
static inline bool python_code_is_shim(const struct python_layout *layout,
                                       const struct python_code *code)
{
    return layout->minor >= 13 && code->file == code->name;
}

uint32_t python_code_line(const struct python_layout *layout, struct python_memory *memory,
                          const struct python_frame *frame, const struct python_code *code);

// Writes the function's name in the form of NAME_PYTHON. Gives the place of its file in that text,
// or NULL if it has no name.
const char *python_code_name(const struct python_layout *layout, struct python_memory *memory,
                             const struct python_frame *frame, const struct python_code *code,
                             char text[WIRE_NAME_MAX_BYTES]);

// Whether code with this file was compiled from a string.
static inline bool python_file_is_generated(const char *file)
{
    return *file == '<' && !text_after(file, "<frozen ");
}

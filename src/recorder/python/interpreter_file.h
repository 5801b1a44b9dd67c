// Tells whether a binary holds CPython, and which of its code is the interpreter's.
#pragma once
#include "binary/elf/elf_image.h"
#include "unwind/python/layout.h"

struct interpreter_file {
    bool has_interpreter, is_known;
    struct python_layout layout; // with the file's own addresses
    // Of a program that has the interpreter linked in beside code of its own. Sorted.
    VEC(struct export_start {
        uint64_t address;
        bool is_python;
    })
    exports;
};

// Whether a module may hold the interpreter, or be the program that only starts it.
bool interpreter_file_has_name(const char *name);

struct interpreter_file *interpreter_file_read(const struct elf_image *image, const char *name);
void interpreter_file_free(struct interpreter_file *file);

bool interpreter_file_holds(const struct interpreter_file *file, uint64_t address);
// The layout for a process that has loaded the file at `bias`.
struct python_layout interpreter_file_layout(const struct interpreter_file *file, uint64_t bias);

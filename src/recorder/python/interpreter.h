// The CPython of a recorded process: which it is, and which native frames only serve it.
#pragma once
#include "recorder/process/process.h"
#include "unwind/python/layout.h"

struct image_python {
    struct python_layout layout;
    const struct module_file *file; // NULL unless its frames are being recorded
    uint64_t start, end;            // of its mapping
    size_t mappings_seen, unloads;  // when it was looked for
    struct map thread_states;       // by tid, as last found
};

// NULL unless the process has an interpreter whose frames are being recorded.
struct image_python *python_of(struct sink *out, struct process *process);
void python_end_image(struct process *process);

enum python_role {
    ROLE_NONE,
    ROLE_INTERPRETER, // its frames are left out
    ROLE_ALLOCATOR,   // a function of libc that the interpreter gets memory from, or returns it to
};

// `address` is in the process, and lies in `mapping`.
enum python_role python_role_of(struct sink *out, struct process *process,
                                const struct mapping *mapping, uint64_t address);

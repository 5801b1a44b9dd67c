#include "recorder/python/interpreter.h"

#include "bare/text.h"
#include "binary/elf/elf_dynamic.h"
#include "recorder/python/interpreter_file.h"
#include "recorder/symbols/module_files.h"

// The agent looks in the same modules. It cannot find symbols in one that was rewritten.
static const struct interpreter_file *interpreter_in(struct sink *out, struct module_file *file)
{
    if (file->flags & MODULE_REWRITTEN ||
        !(file->flags & MODULE_MAIN || text_after(file->name, "libpython")))
        return NULL;
    if (!file->interpreter) {
        file->interpreter = interpreter_file_read(&file->image, file->name);
        if (file->interpreter->has_interpreter && !file->interpreter->is_known)
            catalog_note(out->catalog,
                         "stacks have the native frames of %s, and none of Python: kymo knows the "
                         "usual builds of CPython 3.%d to 3.%d",
                         file->name, PYTHON_OLDEST_MINOR, PYTHON_NEWEST_MINOR);
    }
    return file->interpreter->is_known ? file->interpreter : NULL;
}

// An interpreter whose own functions have probes keeps its frames.
static struct image_python *if_recorded(struct image_python *python)
{
    return python->file && !python->file->first_probe ? python : NULL;
}

struct image_python *python_of(struct sink *out, struct process *process)
{
    struct address_space *space = &process->space;
    if (!out->options.python_frames)
        return NULL;
    struct image_python *python = STATE_OF(space->python);
    if (python->unloads != space->unloads) {
        const struct mapping *mapping = mapping_around(process, python->start);
        python->file = mapping && mapping->file == python->file ? python->file : NULL;
    } else if (python->mappings_seen == space->mappings.count) {
        return if_recorded(python);
    }
    python->unloads = space->unloads;
    python->mappings_seen = space->mappings.count;
    VEC_EACH (mapping, space->mappings) {
        const struct interpreter_file *file =
            python->file ? NULL : interpreter_in(out, mapping->file);
        uint64_t evaluator = file ? mapping->unwind.bias + file->layout.evaluator : 0;
        if (evaluator < mapping->start || evaluator >= mapping->end)
            continue;
        python->layout = interpreter_file_layout(file, mapping->unwind.bias);
        python->file = mapping->file;
        python->start = mapping->start;
        python->end = mapping->end;
    }
    return if_recorded(python);
}

static bool is_allocator(const struct mapping *mapping, uint64_t address)
{
    static const char *const names[ALLOCATOR_FUNCTIONS] = {"malloc", "calloc", "realloc", "free",
                                                           "mmap",   "munmap", "madvise"};
    struct module_file *file = mapping->file;
    struct fde fde;
    if (!(text_after(file->name, "libc.so") || text_after(file->name, "libc-2.")) ||
        !unwind_module_fde(&mapping->unwind, address, &fde))
        return false;
    if (!file->allocators[0])
        elf_find_exports(&file->image, names, COUNT_OF(names), file->allocators);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (file->allocators[i] == fde.start - mapping->unwind.bias)
            return true;
    return false;
}

enum python_role python_role_of(struct sink *out, struct process *process,
                                const struct mapping *mapping, uint64_t address)
{
    const struct image_python *python = python_of(out, process);
    const struct module_file *file = mapping->file;
    if (!python)
        return ROLE_NONE;
    if (file == python->file
            ? interpreter_file_holds(file->interpreter, address - mapping->unwind.bias)
            : file->flags & MODULE_MAIN && interpreter_file_has_name(file->name))
        return ROLE_INTERPRETER;
    return is_allocator(mapping, address) ? ROLE_ALLOCATOR : ROLE_NONE;
}

void python_end_image(struct process *process)
{
    if (process->space.python)
        map_free(&process->space.python->thread_states);
    free(process->space.python);
}

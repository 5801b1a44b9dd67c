#include "recorder/wire_names.h"

#include <inttypes.h>

#include "binary/names.h"
#include "recorder/module_files.h"
#include "recorder/processes.h"
#include "recorder/requests.h"

// The functions of a library are the same rows as those that samples and probes find there.
static const struct {
    enum function_kind kind;
    const char *source;
} categories[NAME_CATEGORIES] = {
    [NAME_PLAIN] = {FUNCTION_REGION},
    [NAME_USER] = {FUNCTION_REGION},
    [NAME_PROGRESS] = {FUNCTION_PROGRESS},
    [NAME_WAIT] = {FUNCTION_WAIT, "pthread"},
    [NAME_PTHREAD] = {FUNCTION_CODE, "pthread"},
    [NAME_NUMA] = {FUNCTION_CODE, "numa"},
    [NAME_MPI] = {FUNCTION_CODE, SOURCE_MPI},
    [NAME_OPENMP] = {FUNCTION_REGION, SOURCE_OPENMP},
    [NAME_KOKKOS] = {FUNCTION_REGION, "kokkos"},
    [NAME_IO] = {FUNCTION_CODE, SOURCE_IO},
    [NAME_PYTHON] = {FUNCTION_PYTHON, "python"},
    [NAME_OPENCL] = {FUNCTION_CODE, "opencl"},
    [NAME_CUDA] = {FUNCTION_CODE, "cuda"},
    [NAME_HIP] = {FUNCTION_CODE, "hip"},
    [NAME_HSA] = {FUNCTION_CODE, "hsa"},
    [NAME_COLLECTIVE] = {FUNCTION_CODE, "nccl"},
    [NAME_MARKER] = {FUNCTION_REGION, SOURCE_MARKER},
    [NAME_OPERATION] = {FUNCTION_OPERATION, "gpu"},
};

static uint32_t counter_named(struct recorder *recorder, struct process *process, const char *text)
{
    uint32_t name = catalog_string(recorder->catalog, text),
             counter = (uint32_t)map_get(&process->user_counters, name);
    if (!counter) {
        counter = counter_add(
            recorder->catalog,
            (struct counter_item){.track = process_track(recorder, process), .name = name});
        map_put(&process->user_counters, name, counter);
    }
    return counter;
}

// It is known by its address until the symbolizer has found its source line.
static uint32_t region_at(struct recorder *recorder, const struct mapping *mapping,
                          const char *text, uint64_t address)
{
    struct module_file *file = mapping->file;
    SCOPED_MEMORY char *name = text_format("%s at %s+0x%" PRIx64, text, file->name, address);
    uint32_t known = function_count(recorder->catalog),
             function = catalog_function(recorder->catalog, name, module_file_item(recorder, file),
                                         FUNCTION_REGION);
    if (function >= known)
        VEC_PUSH(file->lookups, {address, 0, function, catalog_string(recorder->catalog, text)});
    return function;
}

static uint32_t python_function(struct recorder *recorder, char *text)
{
    struct catalog *catalog = recorder->catalog;
    const char *name = strsep(&text, NAME_SEPARATOR);
    uint32_t module_name = catalog_string(catalog, strsep(&text, NAME_SEPARATOR)),
             file = catalog_string(catalog, strsep(&text, NAME_SEPARATOR));
    uint64_t key = key_pair(UINT32_MAX, module_name),
             module = map_get(&recorder->modules_by_identity, key);
    if (!module)
        map_put(&recorder->modules_by_identity, key,
                module = module_add(catalog, (struct module_item){file, module_name}));
    uint32_t function = catalog_function(catalog, name, module, FUNCTION_PYTHON);
    if (file && text && !function_at(catalog, function)->file) {
        function_edit(catalog, function)->file = file;
        function_edit(catalog, function)->line = strtoull(text, NULL, 10);
    }
    return function;
}

static uint32_t function_named(struct recorder *recorder, struct process *process,
                               const struct wire_name *name, char *text, enum name_use use)
{
    struct catalog *catalog = recorder->catalog;
    enum function_kind kind = categories[name->category].kind;
    const struct mapping *mapping = name->address ? mapping_around(process, name->address) : NULL;
    SCOPED_MEMORY char *demangled =
        kind == FUNCTION_OPERATION && text_after(text, "_Z") ? name_readable(text) : NULL;
    text = demangled ? demangled : text;
    if (use == USE_INSTANT && kind != FUNCTION_PROGRESS)
        kind = FUNCTION_INSTANT;
    uint32_t function =
        kind == FUNCTION_PYTHON ? python_function(recorder, text)
        : mapping && kind == FUNCTION_REGION
            ? region_at(recorder, mapping, text, name->address - mapping->unwind.bias)
            : catalog_function(catalog, text,
                               mapping ? module_file_item(recorder, mapping->file) : 0, kind);
    uint32_t source = catalog_string(catalog, categories[name->category].source);
    if (source && !function_at(catalog, function)->source)
        function_edit(catalog, function)->source = source;
    return function;
}

uint32_t name_define(struct recorder *recorder, struct process *process, arena_ref ref,
                     enum name_use use)
{
    struct arena_view *arena = &process->space.arena;
    const struct wire_name *shared = arena_at(arena, ref, sizeof *shared);
    struct wire_name name = shared ? *shared : (struct wire_name){0};
    if (!shared || name.size > WIRE_NAME_MAX_BYTES || name.category >= NAME_CATEGORIES ||
        !arena_at(arena, ref, sizeof name + name.size))
        return 0;
    SCOPED_MEMORY char *text =
        name.size ? text_copy_part(shared->text, name.size) : text_copy("(empty)");
    uint32_t id = use == USE_STRING    ? catalog_string(recorder->catalog, text)
                  : use == USE_COUNTER ? counter_named(recorder, process, text)
                                       : function_named(recorder, process, &name, text, use);
    if (id)
        map_put(&process->space.names, key_pair(use, ref), id);
    return id;
}

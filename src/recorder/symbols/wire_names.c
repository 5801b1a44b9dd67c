#include "recorder/symbols/wire_names.h"

#include <inttypes.h>

#include "bare/bounds.h"
#include "base/secrets.h"
#include "binary/symbols/names.h"
#include "recorder/python/functions.h"
#include "recorder/symbols/symbolizer.h"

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
    [NAME_SHMEM] = {FUNCTION_CODE, SOURCE_SHMEM},
    [NAME_UCX] = {FUNCTION_CODE, SOURCE_UCX},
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
    [NAME_TORCH] = {FUNCTION_REGION, SOURCE_TORCH},
    [NAME_DATA_LOADER] = {FUNCTION_REGION, SOURCE_DATA_LOADER},
    [NAME_LAYER] = {FUNCTION_CODE, SOURCE_LAYER},
    [NAME_LABEL] = {FUNCTION_CODE},
};

// The agents have filled the table up to its bound. Weights are the regions' times.
static const struct bound late_regions_bound = {.step = 1024, .first_price = NS_PER_MS};

// They outlast an exec, unlike the names in the arena.
struct user_counters {
    struct map by_name;
};

struct wire_names {
    struct sink *out;
    struct module_table *modules;
    struct python_functions python;
    struct map layer_classes; // modules, by name
    uint64_t rows, late_rows;
    uint32_t other_regions; // 0 until an agent has used it
    struct candidates *candidates;
};

struct wire_names *wire_names_new(struct sink *out, struct module_table *modules)
{
    struct wire_names *names = NEW(struct wire_names);
    *names = (struct wire_names){.out = out, .modules = modules};
    return names;
}

static uint32_t counter_named(struct sink *out, struct process *process, const char *text)
{
    struct map *counters = &STATE_OF(process->counters)->by_name;
    uint32_t name = catalog_string(out->catalog, text), counter = (uint32_t)map_get(counters, name);
    if (!counter) {
        counter =
            counter_add(out->catalog,
                        (struct counter_item){.track = process_track(out, process), .name = name});
        map_put(counters, name, counter);
    }
    return counter;
}

// The region is known by its address until the symbolizer has found its source line.
static uint32_t region_at(struct wire_names *names, const struct mapping *mapping, const char *text,
                          uint64_t address)
{
    struct module_file *file = mapping->file;
    SCOPED_MEMORY char *name = text_format("%s at %s+0x%" PRIx64, text, file->name, address);
    uint32_t known = function_count(names->out->catalog),
             function = catalog_function(names->out->catalog, name,
                                         module_file_item(names->modules, file), FUNCTION_REGION);
    if (function >= known)
        symbolizer_request(file,
                           (struct lookup){.address = address,
                                           .function = function,
                                           .prefix = catalog_string(names->out->catalog, text)});
    return function;
}

uint32_t name_python_function(struct wire_names *names, const struct process *process, char *text)
{
    // Code may have the address that it was fetched from as its file.
    SCOPED_MEMORY char *hidden = strstr(text, ":/") ? secrets_hide_text(text) : NULL;
    return python_function_named(&names->python, names->out->catalog, process->pid,
                                 hidden ? hidden : text);
}

static uint32_t layer_named(struct wire_names *names, char *text)
{
    struct catalog *catalog = names->out->catalog;
    const char *name = strsep(&text, NAME_SEPARATOR);
    uint32_t class_name = catalog_string(catalog, text);
    uint64_t module = map_get(&names->layer_classes, class_name);
    if (!module)
        map_put(&names->layer_classes, class_name,
                module = module_add(catalog, (struct module_item){.name = class_name}));
    return catalog_function(catalog, name, module, FUNCTION_CODE);
}

static uint32_t function_named(struct wire_names *names, struct process *process,
                               const struct wire_name *name, char *text, enum name_use use)
{
    struct catalog *catalog = names->out->catalog;
    enum function_kind kind = categories[name->category].kind;
    const struct mapping *mapping = name->address ? mapping_around(process, name->address) : NULL;
    SCOPED_MEMORY char *demangled =
        kind == FUNCTION_OPERATION && text_after(text, "_Z") ? name_readable(text) : NULL;
    text = demangled ? demangled : text;
    if (use == USE_INSTANT && kind != FUNCTION_PROGRESS)
        kind = FUNCTION_INSTANT;
    uint32_t function =
        kind == FUNCTION_PYTHON        ? name_python_function(names, process, text)
        : name->category == NAME_LAYER ? layer_named(names, text)
        : mapping && kind == FUNCTION_REGION
            ? region_at(names, mapping, text, name->address - mapping->unwind.bias)
            : catalog_function(catalog, text,
                               mapping ? module_file_item(names->modules, mapping->file) : 0, kind);
    uint32_t source = catalog_string(catalog, categories[name->category].source);
    if (source && !function_at(catalog, function)->source)
        function_edit(catalog, function)->source = source;
    return function;
}

// Programs try addresses as paths, and Omnitrace's labels for Python have arguments in them.
static char *copy_without_secrets(enum name_category category, const char *start, size_t size)
{
    char *text = size ? text_copy_part(start, size) : text_copy("(empty)");
    if (strstr(text, ":/") || (category == NAME_USER && strchr(text, '(') && strchr(text, '=')))
        free(EXCHANGE(text, secrets_hide_text(text)));
    return text;
}

uint32_t name_late_region(struct wire_names *names, const char *text, uint64_t ns)
{
    struct catalog *catalog = names->out->catalog;
    SCOPED_MEMORY char *name = copy_without_secrets(NAME_USER, text, strlen(text));
    if (!strings_find(&catalog->strings, name)) {
        if (!ns)
            return 0;
        if (!names->candidates)
            catalog_note(catalog, "there are too many different regions, so brief ones are summed "
                                  "as " OTHER_REGIONS);
        if (candidates_credit(STATE_OF(names->candidates), hash_bytes(name, strlen(name)), ns)
                ->weight < bound_price(late_regions_bound, names->late_rows))
            return 0;
        names->late_rows++;
    }
    return catalog_function(catalog, name, 0, FUNCTION_REGION);
}

bool names_have_late_regions(const struct wire_names *names)
{
    return names->other_regions;
}

bool name_is_other_regions(const struct wire_names *names, uint32_t function)
{
    return function && function == names->other_regions;
}

uint64_t names_row_count(const struct wire_names *names)
{
    return names->rows;
}

uint32_t name_define(struct wire_names *names, struct process *process, arena_ref ref,
                     enum name_use use)
{
    struct arena_view *arena = &process->space.arena;
    const struct wire_name *shared = arena_at(arena, ref, sizeof *shared);
    struct wire_name name = shared ? *shared : (struct wire_name){0};
    if (!shared || name.size > WIRE_NAME_MAX_BYTES || name.category >= NAME_CATEGORIES ||
        !arena_at(arena, ref, sizeof name + name.size))
        return 0;
    SCOPED_MEMORY char *text = copy_without_secrets(name.category, shared->text, name.size);
    const struct catalog *catalog = names->out->catalog;
    uint64_t rows_before = function_count(catalog) + counter_count(catalog);
    uint32_t id = use == USE_STRING    ? catalog_string(names->out->catalog, text)
                  : use == USE_COUNTER ? counter_named(names->out, process, text)
                                       : function_named(names, process, &name, text, use);
    names->rows += function_count(catalog) + counter_count(catalog) - rows_before;
    if (use == USE_REGION && name.category == NAME_USER && text_equal(text, OTHER_REGIONS))
        names->other_regions = id;
    if (id)
        map_put(&STATE_OF(process->space.names)->ids, key_pair(use, ref), id);
    return id;
}

void wire_names_end_image(struct process *process)
{
    if (process->space.names)
        map_free(&process->space.names->ids);
    free(process->space.names);
}

void wire_names_end_process(struct process *process)
{
    if (process->counters)
        map_free(&process->counters->by_name);
    free(process->counters);
}

void wire_names_free(struct wire_names *names)
{
    python_functions_free(&names->python);
    map_free(&names->layer_classes);
    free(names->candidates);
    free(names);
}

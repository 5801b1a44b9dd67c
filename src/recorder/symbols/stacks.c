#include "recorder/symbols/stacks.h"
#include "recorder/governor/governor.h"

#include "bare/bounds.h"
#include "bare/text.h"
#include "recorder/python/interpreter.h"
#include "recorder/symbols/frames.h"
#include "recorder/symbols/jit.h"
#include "recorder/symbols/module_files.h"
#include "recorder/symbols/operators.h"
#include "recorder/symbols/stack_tree.h"
#include "recorder/symbols/symbolizer.h"
#include "recorder/symbols/wire_names.h"
#include "wire/named_frame.h"

#define IN_AGENT UINT32_MAX
#define IN_INTERPRETER (UINT32_MAX - 1)
// A named frame of the recorder's own has this bit, and a location in the place of its line.
#define FRAME_IS_LOCATION (FRAME_IS_NAMED >> 1)
#define TOOL_MODULE_PREFIX "libkymo-"

// An entry for an address has its location, an enum python_role above that, and these flags.
#define ENTRY_OWNS_TORCH (UINT64_C(1) << 48) // an operator, or a named frame
#define ENTRY_IN_TORCH (UINT64_C(1) << 49)   // any other of PyTorch's; it may lack its location
#define ENTRY_IN_OPENMP (UINT64_C(1) << 50)
#define ENTRY_IS_GENERATED (UINT64_C(1) << 51) // under an operator, one of oneDNN's kernels

struct image_locations {
    struct map by_address;
    uint64_t unloads; // the image's, when the map was last valid
};

struct stacks {
    struct sink *out;
    struct module_table *modules;
    struct frames *frames;
    struct jit *jit;
    struct wire_names *names;
    struct stack_tree *tree;
    id_vec walked;              // the locations of the stack at hand, outermost first
    struct map locations;       // by module and offset
    struct map named_locations; // by function and line
    uint32_t kernel_location, own_location, interpreter_location, allocation_location,
        other_generated_location;
};

struct stacks *stacks_new(struct sink *out, struct module_table *modules, struct frames *frames,
                          struct jit *jit, struct wire_names *names)
{
    struct stacks *stacks = NEW(struct stacks);
    *stacks = (struct stacks){.out = out,
                              .modules = modules,
                              .frames = frames,
                              .jit = jit,
                              .names = names,
                              .tree = stack_tree_new(out, frames)};
    return stacks;
}

static struct map *locations_of(struct address_space *space)
{
    struct image_locations *locations = STATE_OF(space->locations);
    if (locations->unloads != space->unloads)
        map_free(&locations->by_address);
    locations->unloads = space->unloads;
    return &locations->by_address;
}

// A location for time that belongs to no code of the program.
static uint32_t pseudo_location(struct stacks *stacks, uint32_t *location, const char *name)
{
    if (!*location) {
        uint32_t frame = frame_intern(
            stacks->frames, (struct frame_item){.function = catalog_function(
                                                    stacks->out->catalog, name, 0, FUNCTION_CODE)});
        *location = location_add(stacks->out->catalog, (struct location_item){.frame = frame});
    }
    return *location;
}

static uint32_t named_location(struct stacks *stacks, uint32_t function, uint32_t line)
{
    uint32_t location = (uint32_t)map_get(&stacks->named_locations, key_pair(function, line));
    if (location)
        return location;
    struct catalog *catalog = stacks->out->catalog;
    uint32_t frame = frame_intern(
        stacks->frames, (struct frame_item){.function = function,
                                            .file = line ? function_at(catalog, function)->file : 0,
                                            .line = line});
    map_put(&stacks->named_locations, key_pair(function, line),
            location = location_add(catalog, (struct location_item){.frame = frame}));
    return location;
}

uint64_t stack_word_of_python(struct stacks *stacks, const struct process *process, char *name,
                              uint32_t line)
{
    return FRAME_IS_NAMED | FRAME_IS_LOCATION |
           named_location(stacks, name_python_function(stacks->names, process, name), line);
}

// The program may have overwritten the word. One that names nothing is left out.
static uint32_t location_of_named(struct stacks *stacks, struct process *process, uint64_t word)
{
    uint32_t number = named_frame_line(word);
    if (word & FRAME_IS_LOCATION)
        return number && number < location_count(stacks->out->catalog) ? number : IN_INTERPRETER;
    uint32_t function = name_id(stacks->names, process, named_frame_name(word), USE_REGION);
    return function ? named_location(stacks, function, number) : IN_INTERPRETER;
}

static uint32_t location_in_module(struct stacks *stacks, const struct mapping *mapping,
                                   uint64_t address)
{
    struct location_item item = {.module = module_file_item(stacks->modules, mapping->file),
                                 .address = address - mapping->unwind.bias};
    uint64_t key = item.module << 40 ^ item.address;
    uint32_t location = (uint32_t)map_get(&stacks->locations, key);
    if (!location) {
        map_put(&stacks->locations, key, location = location_add(stacks->out->catalog, item));
        symbolizer_request(mapping->file,
                           (struct lookup){.address = item.address, .location = location});
    }
    return location;
}

static uint64_t torch_entry(struct stacks *stacks, const struct mapping *mapping, uint64_t address)
{
    struct module_file *file = mapping->file;
    if (!file->operators)
        file->operators = operators_read(&file->image);
    SCOPED_MEMORY char *name = operator_name_at(file->operators, address - mapping->unwind.bias);
    if (!name)
        return ENTRY_IN_TORCH;
    uint32_t function = catalog_function(stacks->out->catalog, name,
                                         module_file_item(stacks->modules, file), FUNCTION_CODE);
    return ENTRY_OWNS_TORCH | named_location(stacks, function, 0);
}

// Gives an entry of `by_address`.
static uint64_t find_location(struct stacks *stacks, struct process *process, uint64_t word)
{
    if (frame_is_named(word))
        return ENTRY_OWNS_TORCH | location_of_named(stacks, process, word);
    const struct mapping *mapping = mapping_around(process, word);
    if (!mapping)
        return ENTRY_IS_GENERATED | jit_location(stacks->jit, process, word);
    if (mapping->file->flags & MODULE_AGENT || text_after(mapping->file->name, TOOL_MODULE_PREFIX))
        return IN_AGENT;
    if (stacks->out->settings->torch && module_is_of_torch(mapping->file->name))
        return torch_entry(stacks, mapping, word);
    if (module_is_openmp(mapping->file->name))
        return ENTRY_IN_OPENMP | location_in_module(stacks, mapping, word);
    enum python_role role = python_role_of(stacks->out, process, mapping, word);
    return role == ROLE_INTERPRETER
               ? IN_INTERPRETER
               : (uint64_t)role << 32 | location_in_module(stacks, mapping, word);
}

static uint64_t entry_of(struct stacks *stacks, struct process *process, struct map *known,
                         uint64_t word)
{
    uint64_t entry = map_get(known, word);
    if (entry)
        return entry;
    entry = find_location(stacks, process, word);
    // This is not remembered, since the address gets a location if it is met often enough.
    if (entry == ENTRY_IS_GENERATED)
        return entry |
               pseudo_location(stacks, &stacks->other_generated_location, OTHER_GENERATED_CODE);
    map_put(known, word, entry);
    return entry;
}

static void push_pseudo(struct stacks *stacks, uint32_t *location, const char *name)
{
    VEC_PUSH(stacks->walked, pseudo_location(stacks, location, name));
}

static void push_own_code(struct stacks *stacks, struct process *process, uint32_t flags,
                          uint64_t weight_ns)
{
    push_pseudo(stacks, &stacks->own_location, OWN_FRAME_NAME);
    fact_increase(stacks->out->catalog, FACT_OWN_CODE_NS, weight_ns);
    if (!(flags & STACK_IN_PROBE))
        governor_charge(process, weight_ns, 0);
}

uint32_t stack_intern_timed(struct stacks *stacks, struct process *process,
                            const uint64_t *addresses, size_t count, uint32_t flags,
                            uint64_t weight_ns)
{
    struct map *known = locations_of(&process->space);
    id_vec *walked = &stacks->walked;
    walked->count = 0;
    uint32_t location = 0;
    size_t outside_openmp = 0;
    bool folds_torch = false, is_in_operator = false, needs_python_frame = true,
         called_by_interpreter = false;
    for (size_t i = 0; i < count && needs_python_frame; i++)
        needs_python_frame = !frame_is_named(addresses[i]);
    while (count--) {
        uint64_t word = addresses[count], entry = entry_of(stacks, process, known, word);
        const struct mapping *mapping =
            entry == ENTRY_IN_TORCH && !folds_torch ? mapping_around(process, word) : NULL;
        if (mapping)
            map_put(known, word, entry |= location_in_module(stacks, mapping, word));
        location = (uint32_t)entry;
        if (entry & ENTRY_OWNS_TORCH) {
            folds_torch = true;
            is_in_operator = !frame_is_named(word);
        }
        // A kernel's time is its operator's, and not that of the runtime that has called it.
        if ((entry & ENTRY_IN_TORCH && (folds_torch || !location)) ||
            (entry & ENTRY_IS_GENERATED && is_in_operator)) {
            walked->count = outside_openmp;
            called_by_interpreter = false;
            continue;
        }
        if (location == IN_AGENT)
            continue;
        if (called_by_interpreter && entry >> 32 == ROLE_ALLOCATOR)
            push_pseudo(stacks, &stacks->allocation_location, ALLOCATION_FRAME_NAME);
        called_by_interpreter = location == IN_INTERPRETER;
        if (!called_by_interpreter)
            VEC_PUSH(*walked, location);
        // Start-up and finalization run outside any Python function. The outermost of several
        // frames is only the program's entry.
        else if ((walked->count || !count) && EXCHANGE(needs_python_frame, false))
            push_pseudo(stacks, &stacks->interpreter_location, INTERPRETER_FRAME_NAME);
        outside_openmp = entry & ENTRY_IN_OPENMP ? outside_openmp : walked->count;
    }
    if (flags & STACK_KERNEL)
        push_pseudo(stacks, &stacks->kernel_location, "[kernel]");
    else if ((location == IN_AGENT && !(flags & STACK_OF_CALL)) || flags & STACK_IN_PROBE)
        push_own_code(stacks, process, flags, weight_ns);
    return stack_tree_add(stacks->tree, walked, weight_ns);
}

uint32_t stack_intern(struct stacks *stacks, struct process *process, const uint64_t *addresses,
                      size_t count, uint32_t flags)
{
    return stack_intern_timed(stacks, process, addresses, count, flags, STACK_WHOLE);
}

void stacks_end_image(struct process *process)
{
    if (process->space.locations)
        map_free(&process->space.locations->by_address);
    free(process->space.locations);
    python_end_image(process);
}

void stacks_free(struct stacks *stacks)
{
    stack_tree_free(stacks->tree);
    VEC_FREE(stacks->walked);
    map_free(&stacks->locations);
    map_free(&stacks->named_locations);
    free(stacks);
}

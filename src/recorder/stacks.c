#include "recorder/stacks.h"

#include "bare/text.h"
#include "recorder/module_files.h"
#include "recorder/requests.h"

#define IN_AGENT UINT32_MAX
#define TOOL_MODULE_PREFIX "libkymo-"

uint32_t frame_intern(struct recorder *recorder, struct frame_item frame)
{
    uint64_t key = hash_bytes(&frame, sizeof frame);
    uint32_t id = (uint32_t)map_get(&recorder->frames, key);
    if (!id)
        map_put(&recorder->frames, key, id = frame_add(recorder->catalog, frame));
    return id;
}

// For time that belongs to no code of the program.
static uint32_t pseudo_location(struct recorder *recorder, uint32_t *location, const char *name)
{
    if (!*location) {
        uint32_t frame = frame_intern(
            recorder, (struct frame_item){
                          .function = catalog_function(recorder->catalog, name, 0, FUNCTION_CODE)});
        *location = location_add(recorder->catalog, (struct location_item){.frame = frame});
    }
    return *location;
}

static uint32_t find_location(struct recorder *recorder, struct process *process, uint64_t address)
{
    const struct mapping *mapping = mapping_around(process, address);
    if (!mapping) {
        VEC_PUSH(process->jit_locations,
                 location_add(recorder->catalog, (struct location_item){.address = address}));
        return VEC_LAST(process->jit_locations);
    }
    if (mapping->file->flags & MODULE_AGENT || text_after(mapping->file->name, TOOL_MODULE_PREFIX))
        return IN_AGENT;
    struct location_item item = {module_file_item(recorder, mapping->file),
                                 address - mapping->unwind.bias};
    uint64_t key = item.module << 40 ^ item.address;
    uint32_t location = (uint32_t)map_get(&recorder->locations, key);
    if (!location) {
        map_put(&recorder->locations, key, location = location_add(recorder->catalog, item));
        VEC_PUSH(mapping->file->lookups, {item.address, location});
    }
    return location;
}

static uint32_t stack_extend(struct recorder *recorder, uint32_t caller, uint32_t location)
{
    uint32_t stack = (uint32_t)map_get(&recorder->stacks, key_pair(caller, location));
    if (!stack)
        map_put(&recorder->stacks, key_pair(caller, location),
                stack = stack_add(recorder->catalog, (struct stack_item){caller, location}));
    return stack;
}

uint32_t stack_intern(struct recorder *recorder, struct process *process, const uint64_t *addresses,
                      size_t count, uint32_t flags)
{
    uint32_t stack = 0, location = 0;
    while (count--) {
        uint64_t address = addresses[count];
        location = (uint32_t)map_get(&process->space.locations, address);
        if (!location)
            map_put(&process->space.locations, address,
                    location = find_location(recorder, process, address));
        if (location != IN_AGENT)
            stack = stack_extend(recorder, stack, location);
    }
    if (flags & STACK_KERNEL)
        return stack_extend(recorder, stack,
                            pseudo_location(recorder, &recorder->kernel_location, "[kernel]"));
    if ((location == IN_AGENT && !(flags & STACK_OF_CALL)) || flags & STACK_IN_PROBE)
        return stack_extend(recorder, stack,
                            pseudo_location(recorder, &recorder->own_location, OWN_FRAME_NAME));
    return stack;
}

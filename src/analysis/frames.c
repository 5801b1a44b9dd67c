#include "analysis/frames.h"

#include <inttypes.h>

void frames_complete(struct catalog *catalog)
{
    for (uint32_t id = 1; id < location_count(catalog); id++) {
        struct location_item location = *location_at(catalog, id);
        if (location.frame)
            continue;
        SCOPED_MEMORY char *name =
            location.module
                ? text_format("%s+0x%" PRIx64,
                              catalog_text(catalog, module_at(catalog, location.module)->name),
                              location.address)
                : text_copy("[unknown]");
        uint32_t frame = frame_add(
            catalog, (struct frame_item){.function = catalog_function(
                                             catalog, name, location.module, FUNCTION_CODE)});
        location_edit(catalog, id)->frame = frame;
    }
}

void frames_of_stack(const struct catalog *catalog, uint64_t stack, id_vec *frames)
{
    frames->count = 0;
    for (; stack; stack = stack_at(catalog, stack)->caller)
        for (uint64_t frame = location_at(catalog, stack_at(catalog, stack)->location)->frame;
             frame; frame = frame_at(catalog, frame)->inlined_into)
            VEC_PUSH(*frames, (uint32_t)frame);
    id_vec_reverse(frames);
}

const char *function_module_name(const struct catalog *catalog, uint64_t function)
{
    return catalog_text(catalog, module_at(catalog, function_at(catalog, function)->module)->name);
}

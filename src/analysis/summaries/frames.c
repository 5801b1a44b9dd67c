#include "analysis/summaries/frames.h"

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

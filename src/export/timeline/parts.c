#include "export/timeline/parts.h"

struct part_clock part_clock_near(const struct timeline_part *part, uint64_t timeline_ns)
{
    uint64_t origin_ns = part->timeline->origin_ns;
    struct part_clock rough = {.offset_ns = part->capture->shift_ns - origin_ns};
    uint64_t ns = to_capture(rough, timeline_ns);
    return (struct part_clock){.offset_ns = capture_run_ns(part->capture, ns) - ns - origin_ns};
}

enum lane_state part_function_state(struct timeline_part *part, uint32_t function)
{
    uint8_t *known = VEC_REACH(part->function_states, function);
    if (!*known)
        *known = (uint8_t)(lane_state_of_function(part->catalog, function) + 1);
    return *known - 1;
}

bool part_stack_is_in_mpi(struct timeline_part *part, uint32_t stack)
{
    const struct catalog *catalog = part->catalog;
    uint8_t *known = VEC_REACH(part->stack_states, stack);
    for (uint64_t id = stack; id && !*known; id = stack_at(catalog, id)->caller) {
        uint64_t frame = location_at(catalog, stack_at(catalog, id)->location)->frame;
        if (part_function_state(part, (uint32_t)frame_at(catalog, frame)->function) == LANE_MPI)
            *known = LANE_MPI + 1;
    }
    if (!*known)
        *known = LANE_RUNNING + 1;
    return *known == LANE_MPI + 1;
}

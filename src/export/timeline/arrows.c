#include "export/timeline/arrows.h"

// More than this from one lane hide what they point at.
#define MOST_ARROWS 150

static bool has_room(const struct tile *tile, struct lane_tile *lane, uint64_t from_ns,
                     uint64_t to_ns)
{
    if (!tile->has_boxes || to_ns < tile->from_ns || from_ns >= tile->to_ns)
        return false;
    lane->has_more_arrows |= lane->arrows.count + lane->arrow_ends.count >= MOST_ARROWS;
    return !lane->has_more_arrows;
}

void tile_add_arrow(const struct tile *tile, struct lane_tile *lane, struct arrow arrow)
{
    if (arrow.from_track && arrow.from_track < track_count(tile->part->catalog) &&
        has_room(tile, lane, arrow.from_ns, arrow.to_ns))
        VEC_PUSH(lane->arrows, arrow);
}

// The ids of a device's work hold only inside their process.
static uint64_t work_id(const struct tile *tile, const struct lane_tile *lane, uint64_t id)
{
    const struct timeline_part *part = tile->part;
    return hash_word(key_pair(part->index, track_at(part->catalog, lane->track)->parent)) + id;
}

bool tile_add_links(const struct tile *tile, struct lane_tile *lane, uint32_t depth, uint64_t ns,
                    struct bytes arguments)
{
    bool awaits = false;
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);) {
        bool is_work = argument.type == ARGUMENT_AWAITS;
        awaits |= is_work;
        if ((is_work || argument.type == ARGUMENT_LINK_FROM || argument.type == ARGUMENT_LINK_TO) &&
            has_room(tile, lane, ns, ns))
            VEC_PUSH(lane->arrow_ends,
                     {.ns = ns,
                      .id = is_work ? work_id(tile, lane, argument.value) : argument.value,
                      .depth = depth,
                      .is_head = argument.type != ARGUMENT_LINK_FROM});
    }
    return awaits;
}

void tile_add_work_end(const struct tile *tile, struct lane_tile *lane, uint32_t depth, uint64_t ns,
                       uint64_t id)
{
    if (has_room(tile, lane, ns, ns))
        VEC_PUSH(lane->arrow_ends, {.ns = ns, .id = work_id(tile, lane, id), .depth = depth});
}

#include "recorder/symbols/frames.h"

struct frames {
    struct sink *out;
    struct map ids; // by the hash of the item
};

struct frames *frames_new(struct sink *out)
{
    struct frames *frames = NEW(struct frames);
    *frames = (struct frames){.out = out};
    return frames;
}

uint32_t frame_intern(struct frames *frames, struct frame_item frame)
{
    uint64_t key = hash_bytes(&frame, sizeof frame);
    uint32_t id = (uint32_t)map_get(&frames->ids, key);
    if (!id)
        map_put(&frames->ids, key, id = frame_add(frames->out->catalog, frame));
    return id;
}

void frames_free(struct frames *frames)
{
    map_free(&frames->ids);
    free(frames);
}

#include "recorder/transport/blocks.h"

#include "bare/sys.h"
#include "base/units.h"
#include "recorder/events/batches.h"
#include "recorder/events/thread_end.h"
#include "recorder/governor/governor.h"
#include "recorder/probes/probes.h"
#include "recorder/process/shared_lists.h"

struct open_block {
    arena_ref ref;
    unsigned size_class, lane;
    struct traced_thread *thread;
    uint64_t read_bytes;
};

struct image_blocks {
    VEC(struct open_block) open; // oldest first
};

struct blocks {
    struct sink *out;
    struct probes *probes;
    struct governor *governor;
    struct batches *batches;
};

struct blocks *blocks_new(struct sink *out, struct probes *probes, struct governor *governor,
                          struct batches *batches)
{
    struct blocks *blocks = NEW(struct blocks);
    *blocks =
        (struct blocks){.out = out, .probes = probes, .governor = governor, .batches = batches};
    return blocks;
}

void blocks_adopt(struct sink *out, struct process *process)
{
    struct address_space *space = &process->space;
    struct image_blocks *adopted = STATE_OF(space->blocks);
    id_vec refs = {0};
    uint64_t ns = sink_now_ns(out);
    shared_list_take(&space->arena, &arena_header(&space->arena)->opened, &refs);
    VEC_EACH (ref, refs) {
        const struct block *shared = arena_at(&space->arena, *ref, sizeof *shared);
        struct block block = shared ? *shared : (struct block){.lane = LANES};
        unsigned size_class = block.node.size_class;
        if (size_class > BLOCK_LARGEST_CLASS || block.lane >= LANES ||
            !arena_at(&space->arena, *ref, arena_class_bytes(size_class))) {
            arena_count_damage(out, process);
            continue;
        }
        struct traced_thread *thread = thread_for_block(out, process, &block);
        thread->open_blocks++;
        VEC_PUSH(adopted->open,
                 {.ref = *ref, .size_class = size_class, .lane = block.lane, .thread = thread});
    }
    space->adopted_ns = ns;
    VEC_FREE(refs);
}

// True if its thread has closed the block, which can then be recycled.
static bool read_block(struct blocks *blocks, struct process *process, struct open_block *block,
                       uint64_t recent_ticks)
{
    uint64_t size = arena_class_bytes(block->size_class),
             capacity = size - sizeof(struct block) - sizeof(struct block_tail);
    const char *memory = arena_at(&process->space.arena, block->ref, size);
    const struct block_tail *tail = (const struct block_tail *)(memory + size) - 1;
    bool closed = LOAD(tail->closed);
    uint64_t written = capacity + (uint64_t)LOAD(tail->left);
    if (written == block->read_bytes)
        return closed;
    const struct record *records = (const struct record *)(memory + sizeof(struct block));
    struct record_origin origin = {
        .thread = block->thread, .lane = block->lane, .recent_ticks = recent_ticks};
    if (written > capacity || written < block->read_bytes || written % RECORD_BYTES ||
        !batches_take(blocks->batches, process, &origin, records + block->read_bytes / RECORD_BYTES,
                      records + written / RECORD_BYTES))
        arena_count_damage(blocks->out, process);
    if (written <= capacity && written % RECORD_BYTES == 0)
        block->read_bytes = written;
    return closed;
}

static void recycle(struct arena_view *arena, const struct open_block *block)
{
    struct arena_header *header = arena_header(arena);
    block->thread->open_blocks--;
    arena_give(arena, block->ref, block->size_class);
    FETCH_ADD(header->recycled, 1);
    if (EXCHANGE(header->starved, 0))
        sys_futex_wake(&header->recycled);
}

void blocks_read(struct blocks *blocks, struct process *process)
{
    struct address_space *space = &process->space;
    uint64_t recent_ticks = timebase_ticks_now(&blocks->out->time),
             events_before = blocks->governor->probe_events;
    uint64_t start_ns = blocks->probes->entries.count ? thread_cpu_ns() : 0;
    size_t kept = 0;
    VEC_EACH (block, space->blocks->open) {
        if (read_block(blocks, process, block, recent_ticks))
            recycle(&space->arena, block);
        else
            space->blocks->open.items[kept++] = *block;
    }
    bool any_closed = kept < space->blocks->open.count;
    space->blocks->open.count = kept;
    if (blocks->governor->probe_events > events_before)
        blocks->governor->probe_drain_ns += thread_cpu_ns() - start_ns;
    if (any_closed)
        threads_reap(blocks->out, process);
}

void blocks_catch_up(struct blocks *blocks, struct process *process)
{
    blocks_adopt(blocks->out, process);
    blocks_read(blocks, process);
}

void blocks_end_image(struct process *process)
{
    if (process->space.blocks)
        VEC_FREE(process->space.blocks->open);
    free(process->space.blocks);
}

void blocks_free(struct blocks *blocks)
{
    free(blocks);
}

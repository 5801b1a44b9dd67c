// Has the recorder read an arena. The input lies in it twice: near its start, where small
// references lead, and as the records of a block. Its first bytes say where the stacks of the
// header begin.
#include <fcntl.h>

#include "fuzz.h"
#include "recorder/components.h"
#include "recorder/transport/lifecycle.h"

#define LOOSE_REF 64
#define BLOCK_REF 4096
#define BLOCK_CLASS 1

static void fill(struct arena_view *arena, struct cursor in)
{
    struct arena_header *header = arena_header(arena);
    uint8_t tallies = cursor_u8(&in), requests = cursor_u8(&in);
    uint64_t block_bytes = arena_class_bytes(BLOCK_CLASS),
             capacity = block_bytes - sizeof(struct block) - sizeof(struct block_tail),
             size = ALIGN_DOWN(MIN(cursor_left(&in), capacity), RECORD_BYTES);
    struct block *block = arena_at(arena, BLOCK_REF, block_bytes);
    *block = (struct block){.node = {.next = 0, .size_class = BLOCK_CLASS},
                            .thread_serial = 1,
                            .tid = getpid(),
                            .lane = cursor_left(&in) % LANES};
    ((struct block_tail *)((char *)block + block_bytes))[-1].left = (int64_t)(size - capacity);
    if (size) {
        memcpy(block + 1, in.at, size);
        memcpy(arena_at(arena, LOOSE_REF, size), in.at, size);
    }
    header->opened = BLOCK_REF;
    header->tallies = tallies < LOOSE_REF ? 0 : tallies;
    header->requests = requests < LOOSE_REF ? 0 : requests;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    settings.gpu = settings.process_sampling_freq = 0;
    struct recording recording = {.mode = RECORD_LAUNCHED,
                                  .settings = &settings,
                                  .command = "fuzz",
                                  .capture_path = (char *)file_of((struct bytes){data, 0}),
                                  .listener = -1,
                                  .root_pid = getpid()};
    recording.capture_fd = open(recording.capture_path, O_RDWR);
    timebase_begin(&recording.time, false);
    SCOPED_MEMORY struct components *parts = NEW(struct components);
    uint64_t arena_bytes = ARENA_FIRST_SEGMENT_BYTES;
    SCOPED_FD int arena_fd = shared_memory_create("arena", &arena_bytes);
    if (components_open(parts, &recording) ||
        !process_begin_image(parts->lifecycle, parts->processes.list.items[0],
                             &(struct handshake){.pid = getpid()}, arena_fd, arena_bytes))
        abort();
    fill(&parts->processes.list.items[0]->space.arena, cursor_over((struct bytes){data, size}));
    error_free(components_close(parts));
    components_free(parts);
    return 0;
}

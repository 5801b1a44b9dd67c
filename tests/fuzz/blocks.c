// Has the recorder read an arena. The input lies in it twice: near its start, where small
// references lead, and as the records of a block. Its first bytes say where the stacks of the
// header begin.
#include <fcntl.h>

#include "fuzz.h"
#include "recorder/processes.h"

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
    *block = (struct block){{0, BLOCK_CLASS}, 1, getpid(), cursor_left(&in) % LANES};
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
    struct recording recording = {RECORD_LAUNCHED, &settings,
                                  "fuzz",          (char *)file_of((struct bytes){data, 0}),
                                  .listener = -1,  .root_pid = getpid()};
    recording.capture_fd = open(recording.capture_path, O_RDWR);
    timebase_begin(&recording.time, false);
    SCOPED_MEMORY struct recorder *recorder = NEW(struct recorder);
    uint64_t arena_bytes = ARENA_FIRST_SEGMENT_BYTES;
    SCOPED_FD int arena_fd = job_shared_memory("arena", &arena_bytes);
    if (recorder_open(recorder, &recording) ||
        !process_begin_image(recorder, recorder->processes.items[0],
                             &(struct hello){.pid = getpid()}, arena_fd, arena_bytes))
        abort();
    fill(&recorder->processes.items[0]->space.arena, cursor_over((struct bytes){data, size}));
    error_free(recorder_close(recorder));
    job_close(&recorder->job);
    recorder_free(recorder);
    return 0;
}

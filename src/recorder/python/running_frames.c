#include "recorder/python/running_frames.h"

#include <limits.h>

#include "unwind/python/frames.h"
#include "unwind/python/objects.h"

// As deep as Python recurses by default.
#define MOST_FRAMES 1000
// Only generated code has more variables, or a deeper stack.
#define MOST_SLOTS 1024
#define SLOT_BYTES UINT64_C(8)
#define CODE_UNIT_BYTES 2

// Until 3.10: f_valuestack, and from f_lasti on f_iblock, f_blockstack and f_localsplus.
enum { OLD_STACK = 64, OLD_BLOCK_COUNT = 8, OLD_BLOCKS = 16, OLD_VARIABLES = 256 };
enum { OLD_MOST_BLOCKS = 20, OLD_BLOCK_BYTES = 12, OLD_BLOCK_LEVEL = 8 };
// In a code object, co_stacksize lies before co_firstlineno, and co_nlocalsplus after it.
enum { OLD_STACK_SIZE = 8, STACK_SIZE = 4, VARIABLE_COUNT = 4 };
// The position of co_exceptiontable after the object's head.
enum { EXCEPTION_TABLE = 3 };

struct frame_reading {
    struct python_walk walk;
    running_frame_vec frames;
};

static uint64_t slot_bytes_at(struct python_memory *memory, uint64_t address)
{
    return MIN((uint32_t)python_read_word(memory, address), MOST_SLOTS) * SLOT_BYTES;
}

// See CPython's InternalDocs/exception_handling.md. Gives -1 at the table's end.
static int64_t table_number(struct python_bytes *table)
{
    enum { CONTINUES = 64, MOST_BYTES = 5 };
    int64_t number = 0;
    for (int i = 0, byte; i < MOST_BYTES && (byte = python_bytes_next(table)) >= 0; i++) {
        number = number * CONTINUES + byte % CONTINUES;
        if (!(byte & CONTINUES))
            return number;
    }
    return -1;
}

// The depth of the stack that the innermost handler of exceptions would unwind to.
static uint64_t handler_depth(const struct python_walk *walk, const struct python_frame *frame,
                              const struct python_code *code)
{
    struct python_bytes table =
        python_bytes_of(walk->layout, walk->memory,
                        python_field(walk->layout, walk->memory, frame->code, EXCEPTION_TABLE));
    int64_t unit = (int64_t)(frame->instruction - code->bytecode) / CODE_UNIT_BYTES;
    for (int64_t start; (start = table_number(&table)) >= 0 && start <= unit;) {
        int64_t size = table_number(&table);
        table_number(&table); // where the handler lies
        int64_t depth_and_flag = table_number(&table);
        if (unit < start + size && depth_and_flag >= 0)
            return MIN((uint64_t)depth_and_flag >> 1, MOST_SLOTS);
    }
    return 0;
}

static void find_slots(const struct python_walk *walk, const struct python_frame *frame,
                       const struct python_code *code, struct running_frame *running)
{
    const struct python_layout *layout = walk->layout;
    struct python_memory *memory = walk->memory;
    uint64_t first_line = frame->code + layout->code.first_line;
    if (layout->minor >= 11) {
        running->variables = frame->address + layout->frame.size;
        running->stack = running->variables + slot_bytes_at(memory, first_line + VARIABLE_COUNT);
        running->held_end = running->stack + handler_depth(walk, frame, code) * SLOT_BYTES;
        running->stack_end = running->stack + slot_bytes_at(memory, first_line - STACK_SIZE);
        return;
    }
    uint64_t instruction = frame->address + layout->frame.instruction,
             blocks = MIN((uint32_t)python_read_word(memory, instruction + OLD_BLOCK_COUNT),
                          OLD_MOST_BLOCKS);
    running->variables = instruction + OLD_VARIABLES;
    running->stack = running->variables +
                     MIN(python_read_word(memory, frame->address + OLD_STACK) - running->variables,
                         MOST_SLOTS * SLOT_BYTES);
    running->held_end =
        running->stack +
        (blocks ? slot_bytes_at(memory, instruction + OLD_BLOCKS + (blocks - 1) * OLD_BLOCK_BYTES +
                                            OLD_BLOCK_LEVEL)
                : 0);
    running->stack_end = running->stack + slot_bytes_at(memory, first_line - OLD_STACK_SIZE);
}

static char *text_of(const struct python_walk *walk, uint64_t string)
{
    char text[PATH_MAX];
    python_string_append(walk->layout, walk->memory, string, text, text + sizeof text);
    return text_copy(text);
}

static uint64_t take_frame(struct python_walk *walk, const struct python_frame *frame)
{
    struct frame_reading *reading = (struct frame_reading *)walk;
    struct python_code code;
    if (!python_code_read(walk->layout, walk->memory, frame, 0, &code))
        return PYTHON_NO_FRAME;
    if (python_code_is_shim(walk->layout, &code))
        return PYTHON_HIDDEN_FRAME;
    struct running_frame running = {.name = text_of(walk, code.name),
                                    .file = text_of(walk, code.file),
                                    .first_line = code.first_line,
                                    .line =
                                        python_code_line(walk->layout, walk->memory, frame, &code),
                                    .globals = frame->globals};
    find_slots(walk, frame, &code, &running);
    VEC_PUSH(reading->frames, running);
    return frame->address;
}

running_frame_vec running_frames_read(const struct python_layout *layout,
                                      struct python_memory *memory, uint64_t thread_state)
{
    struct frame_reading reading = {
        .walk = {.layout = layout, .memory = memory, .name = take_frame}};
    SCOPED_MEMORY struct inserted_frame *inserted =
        alloc_resize(NULL, MOST_FRAMES, sizeof *inserted);
    if (thread_state)
        python_insert_frames(&reading.walk, thread_state, NULL,
                             &(struct mixed_stack){.inserted = inserted, .capacity = MOST_FRAMES});
    return reading.frames;
}

void running_frames_free(running_frame_vec *frames)
{
    VEC_EACH (frame, *frames) {
        free(frame->name);
        free(frame->file);
    }
    VEC_FREE(*frames);
}

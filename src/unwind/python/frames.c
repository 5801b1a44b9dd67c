#include "unwind/python/frames.h"

#include "unwind/python/objects.h"

// Owners from this one on mark a frame that stands for a call from C, and lies on the C stack.
#define FIRST_SHIM_OWNER 3
// The innermost frame may be half built or half freed. After more than that, its run is junk.
#define MOST_BAD_FRAMES 2
// Each step through junk costs system calls, and it may lead in a circle. A sound chain has such
// steps only at its two ends, and where the thread has changed stacks.
#define MOST_ODD_STEPS 16

// A run is the frames that one call of the evaluator runs. Until 3.10 that is a single one.
struct reading {
    struct python_walk *walk;
    struct mixed_stack *stack;
    size_t run_start, place; // of the inserted frames that have no place yet; of the last that has
    size_t steps_left, odd_steps;
    uint64_t milestone; // a frame that was passed, and that a circle comes back to
    size_t frames_passed;
    bool is_whole;
};

static void end_run(struct reading *reading, uint64_t stack_address)
{
    struct mixed_stack *stack = reading->stack;
    if (stack_address && reading->run_start < stack->inserted_count)
        reading->place = mixed_stack_place(stack, reading->place, stack_address);
    while (reading->run_start < stack->inserted_count)
        stack->inserted[reading->run_start++].place = reading->place;
}

static bool may_step(const struct reading *reading)
{
    return reading->steps_left && reading->odd_steps < MOST_ODD_STEPS &&
           reading->stack->inserted_count < reading->stack->capacity;
}

// Brent's method.
static bool closes_circle(struct reading *reading, uint64_t frame)
{
    bool closes = frame == reading->milestone;
    reading->frames_passed++;
    if (!(reading->frames_passed & (reading->frames_passed - 1)))
        reading->milestone = frame;
    return closes;
}

static struct python_frame frame_from(const struct python_layout *layout, uint64_t address,
                                      const void *bytes)
{
    uint64_t instruction = python_word_at(bytes, layout->frame.instruction);
    return (struct python_frame){
        .address = address,
        .code = python_untagged(python_word_at(bytes, layout->frame.code)),
        .instruction = layout->minor <= 10 ? (uint32_t)instruction : instruction,
        .globals = python_word_at(bytes, layout->frame.globals),
        .function = python_untagged(python_word_at(bytes, layout->frame.function)),
        .copy = layout->frame.copy ? (uint32_t)python_word_at(bytes, layout->frame.copy) : 0};
}

// Reads the run that begins at `*address`, and moves that on to the next one. Gives the address of
// the shim that ends it, or 0.
static uint64_t read_run(struct reading *reading, uint64_t *address)
{
    struct python_walk *walk = reading->walk;
    const struct python_layout *layout = walk->layout;
    struct mixed_stack *stack = reading->stack;
    for (unsigned bad_frames = 0; *address;) {
        uint64_t here = *address;
        const uint8_t *bytes =
            here % sizeof(uint64_t) || !may_step(reading) || closes_circle(reading, here)
                ? NULL
                : walk->memory->view(walk->memory, here, layout->frame.size);
        if (!bytes || bad_frames == MOST_BAD_FRAMES) {
            reading->is_whole = false;
            *address = 0;
            break;
        }
        reading->steps_left--;
        *address = python_word_at(bytes, layout->frame.previous);
        uint8_t boundary = layout->frame.boundary ? bytes[layout->frame.boundary] : 1;
        if (layout->minor >= 12 && boundary >= FIRST_SHIM_OWNER)
            return here;
        struct python_frame frame = frame_from(layout, here, bytes);
        uint64_t word = walk->name(walk, &frame);
        bad_frames += word == PYTHON_NO_FRAME;
        reading->odd_steps += word == PYTHON_NO_FRAME;
        if (word > PYTHON_HIDDEN_FRAME)
            stack->inserted[stack->inserted_count++].word = word;
        if (layout->minor <= 11 && boundary && word != PYTHON_NO_FRAME)
            break;
    }
    return 0;
}

// 3.11 and 3.12 publish a call's cframe before they fill it. So each run is read from its own one,
// and junk in the innermost costs only that run.
static void read_by_cframes(struct reading *reading, uint64_t thread_state)
{
    const struct python_layout *layout = reading->walk->layout;
    struct python_memory *memory = reading->walk->memory;
    uint64_t cframe = python_read_word(memory, thread_state + layout->thread.cframe), next = 0;
    while (cframe && may_step(reading)) {
        reading->steps_left--;
        uint64_t frame = python_read_word(memory, cframe + layout->cframe.frame),
                 outer = python_read_word(memory, cframe + layout->cframe.previous);
        if (frame && frame != python_read_word(memory, outer + layout->cframe.frame)) {
            next = frame;
            read_run(reading, &next);
            end_run(reading, cframe);
        }
        reading->odd_steps += outer <= cframe;
        cframe = outer;
    }
    reading->is_whole &= !next && !cframe;
}

static void read_by_chain(struct reading *reading, uint64_t thread_state)
{
    const struct python_layout *layout = reading->walk->layout;
    struct python_memory *memory = reading->walk->memory;
    uint64_t frame = python_read_word(memory, thread_state + layout->thread.frame),
             cframe = layout->thread.cframe
                          ? python_read_word(memory, thread_state + layout->thread.cframe)
                          : 0;
    while (frame) {
        size_t known = reading->stack->inserted_count;
        uint64_t shim = read_run(reading, &frame);
        // Each shim has a frame of its own, unless that is just being linked.
        reading->odd_steps += reading->stack->inserted_count == known;
        end_run(reading, shim ? shim : cframe);
        cframe = cframe ? python_read_word(memory, cframe + layout->cframe.previous) : 0;
    }
}

// What tells the evaluator's native frames. The part of it that a compiler has moved away as cold
// is known by the size of its frame.
struct evaluator {
    struct unwind_target *target;
    const struct unwind_module *module;
    struct fde fde;
    uint64_t cold_frame_bytes; // 0 if that part need not be looked for
};

static uint64_t frame_bytes(const struct mixed_stack *stack, size_t i)
{
    return i + 1 < stack->count ? stack->stack_pointers[i + 1] - stack->stack_pointers[i] : 0;
}

static bool is_evaluator(const struct evaluator *evaluator, const struct mixed_stack *stack,
                         size_t i)
{
    uint64_t pc = stack->words[i];
    return (pc >= evaluator->fde.start && pc < evaluator->fde.end) ||
           (evaluator->cold_frame_bytes && frame_bytes(stack, i) == evaluator->cold_frame_bytes &&
            evaluator->target->module_at(evaluator->target, pc) == evaluator->module);
}

// 3.8 and 3.9 keep nothing on the C stack, but each frame has one call of the evaluator. The
// innermost call may have no frame yet, so a whole stack is counted from its outer end.
static void place_by_counting(const struct python_layout *layout, struct unwind_target *target,
                              struct mixed_stack *stack)
{
    struct evaluator evaluator;
    evaluator.target = target;
    evaluator.module = target->module_at(target, layout->evaluator);
    evaluator.cold_frame_bytes = 0;
    if (!unwind_module_fde(evaluator.module, layout->evaluator, &evaluator.fde))
        return;
    size_t calls = 0, outermost = 0, frames = stack->inserted_count;
    for (size_t i = 0; i < stack->count; i++)
        if (is_evaluator(&evaluator, stack, i))
            calls++, outermost = i;
    if (calls && calls < frames)
        evaluator.cold_frame_bytes = frame_bytes(stack, outermost);
    if (stack->is_complete) {
        size_t place = stack->count;
        for (size_t i = stack->count; i-- && frames;)
            if (is_evaluator(&evaluator, stack, i))
                stack->inserted[--frames].place = place = i;
        while (frames)
            stack->inserted[--frames].place = place;
        return;
    }
    for (size_t i = 0, next = 0; next < frames; i++) {
        while (i < stack->count && !is_evaluator(&evaluator, stack, i))
            i++;
        stack->inserted[next++].place = MIN(i, stack->count);
    }
}

uint64_t python_top_frame(const struct python_layout *layout, struct python_memory *memory,
                          uint64_t thread_state)
{
    return python_read_word(memory,
                            layout->thread.frame
                                ? thread_state + layout->thread.frame
                                : python_read_word(memory, thread_state + layout->thread.cframe) +
                                      layout->cframe.frame);
}

bool python_insert_frames(struct python_walk *walk, uint64_t thread_state,
                          struct unwind_target *target, struct mixed_stack *stack)
{
    // A run of one frame takes three steps: its cframe, its shim and itself.
    struct reading reading = {
        .walk = walk, .stack = stack, .steps_left = 3 * stack->capacity + 1, .is_whole = true};
    (walk->layout->thread.frame ? read_by_chain : read_by_cframes)(&reading, thread_state);
    if (target && walk->layout->minor <= 9)
        place_by_counting(walk->layout, target, stack);
    return reading.is_whole;
}

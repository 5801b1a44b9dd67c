#include "unwind/python/layout.h"

#define WORD_BYTES 8

// The positions of words in _Py_DebugOffsets, whose own layout changes with each version.
enum {
    DEBUG_VERSION = 1,
    DEBUG_FREE_THREADED = 2,
    DEBUG_FINALIZING = 4,
    DEBUG_FIRST_INTERPRETER = 5
};

struct debug_sections {
    uint8_t interpreter, thread, frame, code, object, string;
};

static const struct debug_sections debug_sections[] = {
    [13 -
     13] = {.interpreter = 6, .thread = 19, .frame = 28, .code = 34, .object = 44, .string = 67},
    [14 -
        13] = {.interpreter = 6, .thread = 22, .frame = 31, .code = 39, .object = 50, .string = 77},
};

// These are the same in all releases of a minor version.
static void set_until_3_10(struct python_layout *layout)
{
    layout->first_interpreter = 32;
    layout->finalizing_thread = 16;
    layout->interpreter.first_thread = 8;
    layout->thread.pthread = 176;
    layout->thread.frame = 24;
    layout->thread.cframe = layout->minor == 10 ? 48 : 0;
    layout->cframe.previous = 8;
    layout->frame.previous = 24;
    layout->frame.code = 32;
    layout->frame.globals = 48;
    layout->frame.instruction = layout->minor == 10 ? 96 : 104;
    layout->frame.size = 112;
    layout->code.first_line = 40;
    layout->code.file = 104;
    layout->code.name = 112;
    layout->code.line_table = 120;
}

static void set_3_11_and_3_12(struct python_layout *layout)
{
    bool is_3_11 = layout->minor == 11;
    layout->first_interpreter = 40;
    layout->finalizing_thread = 24;
    layout->interpreter.first_thread = is_3_11 ? 16 : 72;
    layout->thread.pthread = is_3_11 ? 152 : 136;
    layout->thread.cframe = 56;
    layout->cframe.frame = is_3_11 ? 8 : 0;
    layout->cframe.previous = is_3_11 ? 16 : 8;
    layout->frame.previous = is_3_11 ? 48 : 8;
    layout->frame.code = is_3_11 ? 32 : 0;
    layout->frame.function = is_3_11 ? 0 : 16;
    layout->frame.globals = is_3_11 ? 8 : 24;
    layout->frame.instruction = 56;
    layout->frame.boundary = is_3_11 ? 68 : 70;
    layout->frame.size = 72;
    layout->code.first_line = is_3_11 ? 72 : 68;
    layout->code.file = 112;
    layout->code.name = 120;
    layout->code.qualified_name = 128;
    layout->code.line_table = 136;
    layout->code.bytecode = is_3_11 ? 184 : 192;
}

static uint16_t debug_offset(const struct python_layout *layout, struct python_memory *memory,
                             unsigned position)
{
    return (uint16_t)python_read_word(memory,
                                      layout->debug_offsets + (size_t)position * WORD_BYTES);
}

static void read_debug_offsets(struct python_layout *layout, struct python_memory *memory)
{
#define OFFSET(position) debug_offset(layout, memory, position)
    const struct debug_sections *at = &debug_sections[layout->minor - 13];
    layout->debug_offsets = layout->runtime;
    layout->is_free_threaded = OFFSET(DEBUG_FREE_THREADED);
    layout->finalizing_thread = OFFSET(DEBUG_FINALIZING);
    layout->first_interpreter = OFFSET(DEBUG_FIRST_INTERPRETER);
    layout->interpreter.next = OFFSET(at->interpreter + 2u);
    layout->interpreter.first_thread = OFFSET(at->interpreter + 3u);
    layout->thread.next = OFFSET(at->thread + 2u);
    layout->thread.frame = OFFSET(at->thread + 4u);
    layout->thread.pthread = OFFSET(at->thread + 5u);
    layout->frame.size = OFFSET(at->frame + 4u); // up to its variables
    layout->frame.previous = OFFSET(at->frame + 1u);
    layout->frame.code = OFFSET(at->frame + 2u);
    layout->frame.instruction = OFFSET(at->frame + 3u);
    layout->frame.boundary = OFFSET(at->frame + 5u);
    // The table lacks these two.
    layout->frame.function = layout->frame.previous + WORD_BYTES;
    layout->frame.globals = layout->frame.previous + 2 * WORD_BYTES;
    layout->code.file = OFFSET(at->code + 1u);
    layout->code.name = OFFSET(at->code + 2u);
    layout->code.qualified_name = OFFSET(at->code + 3u);
    layout->code.line_table = OFFSET(at->code + 4u);
    layout->code.first_line = OFFSET(at->code + 5u);
    layout->code.bytecode = OFFSET(at->code + 9u);
    if (layout->minor >= 14) {
        layout->frame.copy = OFFSET(at->frame + 7u);
        layout->code.copies = OFFSET(at->code + 10u);
    }
    layout->object_bytes = OFFSET(at->object);
    layout->ascii_bytes = OFFSET(at->string + 3u);
#undef OFFSET
}

static unsigned minor_version(struct python_memory *memory, const uint64_t *symbols)
{
    uint64_t version =
        symbols[SYMBOL_Py_Version] ? python_read_word(memory, symbols[SYMBOL_Py_Version]) : 0;
    return version                           ? (version >> 24 == 3 ? version >> 16 & 0xff : 0)
           : symbols[SYMBOL_Py_NewRef]       ? 10
           : symbols[SYMBOL_PyFrame_GetCode] ? 9
           : symbols[SYMBOL_Py_BytesMain]    ? 8
                                             : 0;
}

// The code type states the size of its objects, which tells a build that is laid out otherwise,
// such as one with --with-trace-refs. Only the size of 3.11 and later is known exactly.
static bool fits_code_type(const struct python_layout *layout, struct python_memory *memory,
                           uint64_t code_type)
{
    uint64_t size = python_read_word(memory, code_type + layout->object_bytes + 2 * WORD_BYTES);
    return size > layout->code.line_table && size <= PYTHON_VIEW_BYTES &&
           (!layout->code.bytecode || size == layout->code.bytecode);
}

bool python_layout_read(struct python_layout *layout, struct python_memory *memory,
                        const uint64_t symbols[PYTHON_SYMBOL_COUNT])
{
    layout->minor = minor_version(memory, symbols);
    if (layout->minor < PYTHON_OLDEST_MINOR || layout->minor > PYTHON_NEWEST_MINOR ||
        !symbols[SYMBOL__PyRuntime] || !symbols[SYMBOL_PyCode_Type])
        return false;
    layout->runtime = symbols[SYMBOL__PyRuntime];
    layout->evaluator = symbols[SYMBOL__PyEval_EvalFrameDefault];
    if (layout->minor >= 13) {
        uint64_t version = python_read_word(memory, layout->runtime + DEBUG_VERSION * WORD_BYTES);
        if (version >> 16 != (3 << 8 | layout->minor))
            return false;
        read_debug_offsets(layout, memory);
    } else {
        layout->thread.next = 8;
        layout->object_bytes = 16;
        layout->ascii_bytes = layout->minor >= 12 ? 40 : 48;
        (layout->minor >= 11 ? set_3_11_and_3_12 : set_until_3_10)(layout);
    }
    layout->compact_bytes = (uint16_t)(layout->ascii_bytes + (layout->minor >= 12 ? 16 : 24));
    return layout->frame.size <= PYTHON_VIEW_BYTES && layout->frame.boundary < layout->frame.size &&
           fits_code_type(layout, memory, symbols[SYMBOL_PyCode_Type]);
}

#include "unwind/python/code.h"

#include "unwind/python/notebook.h"
#include "unwind/python/objects.h"

#define CODE_UNIT_BYTES 2
// The same cuts as the tracer's, so that both name a function alike.
#define MOST_NAME_BYTES 900
#define MOST_FILE_BYTES 2000
// A module's __name__ is its first global. A namespace for exec may have it later, or not at all.
#define MOST_GLOBALS_SEARCHED 16

// A freed object keeps its type, but its count is 0, or has been replaced by a pointer.
static bool is_alive(const struct python_layout *layout, const void *head)
{
    if (layout->is_free_threaded)
        return python_word_at(head, 8) >> 32 || python_word_at(head, 16) >> 2;
    uint64_t count = python_word_at(head, 0);
    return (uint32_t)count && !(count >> 40 & 0xff);
}

bool python_code_read(const struct python_layout *layout, struct python_memory *memory,
                      const struct python_frame *frame, uint64_t known_type,
                      struct python_code *code)
{
    const void *head =
        memory->view(memory, frame->code,
                     MAX(layout->code.bytecode, layout->code.line_table + sizeof(uint64_t)));
    if (!head || !is_alive(layout, head))
        return false;
    code->type = python_word_at(head, layout->object_bytes - sizeof(uint64_t));
    code->file = python_word_at(head, layout->code.file);
    code->name = python_word_at(head, layout->code.name);
    code->line_table = python_word_at(head, layout->code.line_table);
    code->first_line = (uint32_t)python_word_at(head, layout->code.first_line);
    code->qualified_name = code->bytecode = code->bytecode_bytes = 0;
    if (layout->code.bytecode) {
        code->qualified_name = python_word_at(head, layout->code.qualified_name);
        code->bytecode_bytes = CODE_UNIT_BYTES * python_word_at(head, layout->object_bytes);
        code->bytecode =
            frame->copy ? python_read_word(memory, python_word_at(head, layout->code.copies) +
                                                       (1 + (size_t)frame->copy) * sizeof(uint64_t))
                        : frame->code + layout->code.bytecode;
        // Until 3.12, a frame that has not started is one unit before its first instruction.
        if (frame->instruction + CODE_UNIT_BYTES - code->bytecode >
            code->bytecode_bytes + CODE_UNIT_BYTES)
            return false;
    }
    return (known_type && code->type == known_type) ||
           python_type_has_name(layout, memory, code->type, "code");
}

// Until 3.10, the table is pairs of steps: in bytes of code, and in lines.
static int64_t line_by_pairs(struct python_bytes *table, int64_t offset, bool steps_line_first)
{
    enum { NO_LINE = -128 };
    int64_t line = 0;
    for (int step; offset >= 0 && (step = python_bytes_next(table)) >= 0;) {
        int8_t lines = (int8_t)python_bytes_next(table);
        offset -= step;
        if (steps_line_first ? lines != NO_LINE : offset >= 0)
            line += lines;
    }
    return line;
}

// An entry of the table from 3.11 on; see CPython's InternalDocs/code_objects.md.
struct location {
    int64_t units, line_step;
    uint64_t column, end_column;
};

static uint64_t read_varint(struct python_bytes *table)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 36; shift += 6) {
        int byte = python_bytes_next(table);
        value |= (uint64_t)(byte & 0x3f) << shift;
        if (byte < 0x40)
            break;
    }
    return value;
}

static bool location_next(struct python_bytes *table, struct location *location)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14, NONE = 15 };
    int first = python_bytes_next(table), form = first >> 3 & 15;
    *location = (struct location){.units = (first & 7) + 1};
    if (first < 0 || form == NONE)
        return first >= 0;
    if (form < ONE_LINE) {
        int columns = python_bytes_next(table);
        location->column = (uint64_t)form * 8 + (columns >> 4 & 7);
        location->end_column = location->column + (columns & 15);
    } else if (form < NO_COLUMNS) {
        location->line_step = form - ONE_LINE;
        location->column = (uint64_t)python_bytes_next(table);
        location->end_column = (uint64_t)python_bytes_next(table);
    } else {
        uint64_t step = read_varint(table);
        location->line_step = (step & 1 ? -1 : 1) * (int64_t)(step >> 1);
    }
    if (form == LONG) {
        read_varint(table); // its last line
        location->column = excess(read_varint(table), 1);
        location->end_column = excess(read_varint(table), 1);
    }
    return true;
}

// An instruction that has no line, such as some jumps of loops, gets that of the one before.
uint32_t python_code_line(const struct python_layout *layout, struct python_memory *memory,
                          const struct python_frame *frame, const struct python_code *code)
{
    struct python_bytes table = python_bytes_of(layout, memory, code->line_table);
    int64_t line = code->first_line;
    if (layout->minor <= 9) {
        line += line_by_pairs(&table, (int32_t)frame->instruction, false);
    } else if (layout->minor == 10) {
        line += line_by_pairs(&table, CODE_UNIT_BYTES * (int64_t)(int32_t)frame->instruction, true);
    } else {
        struct location location;
        for (int64_t left = (int64_t)(frame->instruction - code->bytecode) / CODE_UNIT_BYTES;
             left >= 0 && location_next(&table, &location); left -= location.units)
            line += location.line_step;
    }
    return line > 0 ? (uint32_t)line : code->first_line;
}

// One line can define several lambdas. Their first instructions have no place, or an empty one.
static uint32_t first_column(const struct python_layout *layout, struct python_memory *memory,
                             const struct python_code *code)
{
    enum { MOST_UNITS_TRIED = 16 };
    struct python_bytes table = python_bytes_of(layout, memory, code->line_table);
    struct location location;
    for (int64_t tried = 0; tried < MOST_UNITS_TRIED && location_next(&table, &location);
         tried += location.units)
        if (location.end_column)
            return (uint32_t)location.column + 1;
    return 0;
}

static char *append_module(const struct python_layout *layout, struct python_memory *memory,
                           const struct python_frame *frame, char *to)
{
    uint64_t name =
        python_dictionary_find(layout, memory, frame->globals, "__name__", MOST_GLOBALS_SEARCHED);
    uint64_t type = python_read_word(memory, name + layout->object_bytes - sizeof(uint64_t));
    if (!name || !python_type_has_name(layout, memory, type, "str"))
        return to;
    char *limit = to + MOST_NAME_BYTES,
         *end = python_string_append(layout, memory, name, to, limit);
    // multiprocessing runs the main module again under this name.
    return text_equal(to, "__mp_main__") ? text_append(to, limit, "__main__") : end;
}

// A generator of code, such as dataclasses, renames the functions that it has made.
static uint64_t best_name(const struct python_layout *layout, struct python_memory *memory,
                          const struct python_frame *frame, const struct python_code *code)
{
    enum { NAME = 2, QUALIFIED_NAME = 3, CODE = 4 };
    char start[16];
    if (!code->qualified_name)
        return code->name;
    python_string_append(layout, memory, code->file, start, start + sizeof start);
    return python_file_is_generated(start) &&
                   python_field(layout, memory, frame->function, CODE) == frame->code &&
                   python_field(layout, memory, frame->function, NAME) == code->name
               ? python_field(layout, memory, frame->function, QUALIFIED_NAME)
               : code->qualified_name;
}

static char *append_number(char *to, char separator, uint32_t number)
{
    *to++ = separator;
    text_append_number(to, number);
    return to + text_length(to);
}

const char *python_code_name(const struct python_layout *layout, struct python_memory *memory,
                             const struct python_frame *frame, const struct python_code *code,
                             char text[WIRE_NAME_MAX_BYTES])
{
    char *at = python_string_append(layout, memory, best_name(layout, memory, frame, code), text,
                                    text + MOST_NAME_BYTES);
    if (at == text)
        return NULL;
    bool is_unnamed = at[-1] == '>' && !text_equal(text, "<module>");
    *at++ = *NAME_SEPARATOR;
    at = append_module(layout, memory, frame, at);
    *at++ = *NAME_SEPARATOR;
    const char *file = at;
    at = python_string_append(layout, memory, code->file, at, at + MOST_FILE_BYTES);
    uint32_t cell = python_cell_number(layout, memory, frame->globals, file);
    at = append_number(at, *NAME_SEPARATOR, code->first_line);
    if (code->qualified_name)
        at = append_number(at, ':', is_unnamed ? first_column(layout, memory, code) : 0);
    if (cell)
        append_number(at, *NAME_SEPARATOR, cell);
    return file;
}

#include "recorder/symbolizer.h"

#include "binary/debug_file.h"
#include "binary/names.h"
#include "recorder/module_files.h"
#include "recorder/stacks.h"

// Unpacking this much DWARF takes longer than a program that has only just started has run.
#define SLOW_DWARF_BYTES (256 * KIB)

struct symbol_source {
    struct elf_image debug;
    struct code_map map;
    struct source_map *lines;
};

struct answer {
    size_t lookup;
    char *name;
    struct source_frame frame; // its texts last as long as the source
};

struct lookup_task {
    struct task task;
    struct recorder *recorder;
    struct module_file *file;
    bool in_a_hurry;
    VEC(struct lookup) lookups;
    VEC(struct answer) answers; // for each lookup its frames, outermost first
};

static struct symbol_source *source_open(const struct lookup_task *task)
{
    struct symbol_source *source = NEW(struct symbol_source);
    const struct elf_image *image = &task->file->image;
    if (!image->file.size)
        return source;
    const struct elf_image *dwarf =
        debug_file_open(&source->debug, image, task->recorder->settings) ? &source->debug : image;
    const Elf64_Shdr *info = elf_section(dwarf, ".debug_info");
    code_map_read(&source->map, image, &source->debug);
    if (!(task->in_a_hurry && info && info->sh_flags & SHF_COMPRESSED &&
          info->sh_size > SLOW_DWARF_BYTES))
        source->lines = source_map_open(dwarf);
    return source;
}

void symbol_source_free(struct symbol_source *source)
{
    if (!source)
        return;
    source_map_close(source->lines);
    code_map_free(&source->map);
    elf_image_close(&source->debug);
    free(source);
}

static char *plt_name(struct code_map *map, uint64_t address)
{
    code_map_read_imports(map);
    // A stub takes 16 bytes, or 8 in .plt.got.
    const char *symbol = code_map_plt_symbol(map, ALIGN_DOWN(address, 8));
    if (!symbol)
        symbol = code_map_plt_symbol(map, ALIGN_DOWN(address, 16));
    SCOPED_MEMORY char *name = name_readable(symbol ? symbol : "");
    return text_format("%s@plt", name);
}

static char *function_name(const struct module_file *file, uint64_t address)
{
    struct code_map *map = &file->symbols->map;
    const struct code_range *range = code_map_find(map, address);
    if (!range) {
        // All between two known ranges is one row.
        size_t rank = VEC_RANK(map->ranges, start, address);
        return name_by_address(file->name, rank ? map->ranges.items[rank - 1].end : 0);
    }
    if (range->in_plt)
        return plt_name(map, address);
    // The planner knows best which function a cold part belongs to.
    uint64_t subject = map_get(&file->subjects_by_span, range->start);
    const struct catalogue *catalogue = &file->plan.catalogue;
    const char *symbol =
        subject ? catalogue_text(catalogue, catalogue->subjects.items[subject - 1].name)
                : range->symbol;
    return *symbol ? name_readable(symbol) : name_by_address(file->name, range->start);
}

// The compiler's own names for the bodies of OpenMP constructs say nothing.
static struct answer place_answer(const struct module_file *file, uint64_t address,
                                  const source_frame_vec *frames)
{
    SCOPED_MEMORY char *outer = function_name(file, address);
    char *body_mark = strstr(outer, " [clone ._omp_fn");
    body_mark = body_mark ? body_mark : strstr(outer, "._omp_fn");
    struct source_frame chosen = body_mark ? frames->items[0] : VEC_LAST(*frames), *frame = &chosen;
    // Of the lines that begin at a body's entry, the first is the directive's.
    source_row_vec rows = {0};
    if (body_mark && frame->file)
        source_rows_between(file->symbols->lines, address, address + 1, &rows);
    if (rows.count) {
        frame->file = rows.items[0].file;
        frame->line = rows.items[0].line;
    }
    VEC_FREE(rows);
    if (body_mark)
        *body_mark = '\0';
    SCOPED_MEMORY char *name =
        frame->symbol ? name_without_parameters(frame->symbol) : text_copy(outer);
    SCOPED_MEMORY char *place = frame->file
                                    ? text_format("%s:%u", text_base_name(frame->file), frame->line)
                                    : name_by_address(file->name, address);
    bool is_named = *name != '.' && !strstr(name, "omp_outlined") && !strstr(name, "+0x");
    return (struct answer){0,
                           is_named ? text_format("in %s (%s)", name, place)
                                    : text_format("at %s", place),
                           {.function_file = frame->file, .function_line = frame->line}};
}

static void look_up(struct task *base)
{
    struct lookup_task *task = (struct lookup_task *)base;
    struct module_file *file = task->file;
    if (!file->symbols)
        file->symbols = source_open(task);
    source_frame_vec frames = {0};
    for (size_t i = 0; i < task->lookups.count; i++) {
        const struct lookup *lookup = &task->lookups.items[i];
        source_frames_at(file->symbols->lines, lookup->address, &frames);
        if (lookup->function) {
            VEC_PUSH(task->answers, lookup->prefix ? place_answer(file, lookup->address, &frames)
                                                   : (struct answer){.frame = frames.items[0]});
            VEC_LAST(task->answers).lookup = i;
            continue;
        }
        // glibc inlines some functions into themselves, under their inner name.
        VEC_EACH (frame, frames)
            if (!frame->symbol || !text_after(frame->symbol, "__GI_"))
                VEC_PUSH(task->answers, {i,
                                         frame->symbol ? name_readable(frame->symbol)
                                                       : function_name(file, lookup->address),
                                         *frame});
    }
    VEC_FREE(frames);
}

static void store_answers(struct task *base)
{
    struct lookup_task *task = (struct lookup_task *)base;
    struct catalog *catalog = task->recorder->catalog;
    uint32_t module = module_file_item(task->recorder, task->file), frame = 0;
    VEC_EACH (answer, task->answers) {
        const struct lookup *lookup = &task->lookups.items[answer->lookup];
        uint32_t function = lookup->function
                                ? lookup->function
                                : catalog_function(catalog, answer->name, module, FUNCTION_CODE);
        if (answer->frame.function_file && !function_at(catalog, function)->file) {
            function_edit(catalog, function)->file =
                catalog_string(catalog, answer->frame.function_file);
            function_edit(catalog, function)->line = answer->frame.function_line;
        }
        if (lookup->prefix) {
            SCOPED_MEMORY char *name =
                text_format("%s %s", catalog_text(catalog, lookup->prefix), answer->name);
            function_edit(catalog, function)->name = catalog_string(catalog, name);
        }
        if (lookup->location) {
            frame = frame_intern(task->recorder,
                                 (struct frame_item){answer->frame.symbol ? frame : 0, function,
                                                     catalog_string(catalog, answer->frame.file),
                                                     answer->frame.line});
            location_edit(catalog, lookup->location)->frame = frame;
        }
        free(answer->name);
    }
    VEC_FREE(task->lookups);
    VEC_FREE(task->answers);
    free(task);
}

void symbolizer_submit(struct recorder *recorder, bool in_a_hurry)
{
    VEC_EACH (place, recorder->files) {
        struct module_file *file = *place;
        if (!file->lookups.count || !file->planned)
            continue;
        struct lookup_task *task = NEW(struct lookup_task);
        *task = (struct lookup_task){
            {.run = look_up, .finish = store_answers},
            recorder,
            file,
            in_a_hurry,
            {file->lookups.items, file->lookups.count, file->lookups.capacity}};
        memset(&file->lookups, 0, sizeof file->lookups);
        worker_add(&recorder->symbolizer, &task->task);
    }
}

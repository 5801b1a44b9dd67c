#include "recorder/symbols/symbolizer.h"

#include "recorder/core/worker.h"
#include "recorder/symbols/frames.h"

struct lookup_task {
    struct task task;
    struct symbolizer *symbolizer;
    struct module_file *file;
    lookup_vec lookups;
    answer_vec answers;
    bool dwarf_is_damaged;
};

struct symbolizer {
    struct sink *out;
    struct module_table *modules;
    struct frames *frames;
    struct worker worker;
};

struct symbolizer *symbolizer_new(struct sink *out, struct module_table *modules,
                                  struct frames *frames, int wake_fd)
{
    struct symbolizer *symbolizer = NEW(struct symbolizer);
    *symbolizer = (struct symbolizer){.out = out, .modules = modules, .frames = frames};
    worker_init(&symbolizer->worker, wake_fd);
    return symbolizer;
}

static void look_up(struct task *base)
{
    struct lookup_task *task = (struct lookup_task *)base;
    task->dwarf_is_damaged = !symbol_source_look_up(task->file, task->symbolizer->out->settings,
                                                    &task->lookups, &task->answers);
}

static void store_answers(struct task *base)
{
    struct lookup_task *task = (struct lookup_task *)base;
    struct catalog *catalog = task->symbolizer->out->catalog;
    uint32_t module = module_file_item(task->symbolizer->modules, task->file), frame = 0;
    if (task->dwarf_is_damaged)
        catalog_note(catalog, "the DWARF of %s cannot be read, so it has no lines",
                     task->file->name);
    VEC_EACH (answer, task->answers) {
        const struct lookup *lookup = &task->lookups.items[answer->lookup];
        uint32_t function = lookup->function ? lookup->function
                                             : catalog_function_at(catalog, answer->name, module,
                                                                   FUNCTION_CODE, answer->place);
        if (answer->frame.function_file && !function_at(catalog, function)->file) {
            function_edit(catalog, function)->file =
                catalog_string(catalog, answer->frame.function_file);
            function_edit(catalog, function)->line = answer->frame.function_line;
            function_edit(catalog, function)->column = answer->frame.function_column;
        }
        if (answer->unit && !function_at(catalog, function)->unit)
            function_edit(catalog, function)->unit = catalog_string(catalog, answer->unit);
        if (lookup->prefix) {
            SCOPED_MEMORY char *name =
                text_format("%s %s", catalog_text(catalog, lookup->prefix), answer->name);
            function_edit(catalog, function)->name = catalog_string(catalog, name);
        }
        if (lookup->location) {
            frame = frame_intern(
                task->symbolizer->frames,
                (struct frame_item){.inlined_into = answer->frame.symbol ? frame : 0,
                                    .function = function,
                                    .file = catalog_string(catalog, answer->frame.file),
                                    .line = answer->frame.line});
            location_edit(catalog, lookup->location)->frame = frame;
        }
        free(answer->name);
    }
    task->file->running_lookups--;
    VEC_FREE(task->lookups);
    VEC_FREE(task->answers);
    free(task);
}

void symbolizer_submit(struct symbolizer *symbolizer)
{
    VEC_EACH (file, symbolizer->modules->files) {
        if ((*file)->is_closed)
            continue;
        lookup_vec *pending = symbol_source_pending((*file)->symbols);
        if (!pending->count || !(*file)->planned)
            continue;
        struct lookup_task *task = NEW(struct lookup_task);
        *task = (struct lookup_task){.task = {.run = look_up, .finish = store_answers},
                                     .symbolizer = symbolizer,
                                     .file = *file,
                                     .lookups = *pending};
        *pending = (lookup_vec){0};
        (*file)->running_lookups++;
        worker_add(&symbolizer->worker, &task->task);
    }
}

bool symbolizer_is_busy(const struct symbolizer *symbolizer)
{
    return symbolizer->worker.first;
}

void symbolizer_collect(struct symbolizer *symbolizer, bool all)
{
    worker_collect(&symbolizer->worker, all);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    worker_stop(&symbolizer->worker);
    VEC_EACH (file, symbolizer->modules->files)
        symbol_source_free((*file)->symbols);
    free(symbolizer);
}

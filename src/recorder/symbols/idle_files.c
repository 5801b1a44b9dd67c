#include "recorder/symbols/idle_files.h"

// More than a large program and all its tools load.
#define FEW_FILES 1024
// A file is closed if it was idle at two looks in a row, by when its last samples have been read.
#define FILES_BETWEEN_LOOKS 256

// Probes and interpreters keep pointers into their files.
static bool can_close(const struct module_file *file)
{
    return file->symbols && file->planned && !file->first_probe && !file->interpreter &&
           !file->running_lookups && !symbol_source_pending(file->symbols)->count;
}

void idle_files_close(struct module_table *modules, const struct processes *processes)
{
    size_t count = modules->files.count;
    if (count < FEW_FILES || count % FILES_BETWEEN_LOOKS || modules->out->settings->causal)
        return;
    SCOPED_MEMORY bool *is_mapped = NEW_ARRAY(bool, count + 1);
    VEC_EACH (process, processes->list)
        VEC_EACH (mapping, (*process)->space.mappings)
            is_mapped[mapping->file->number] = true;
    VEC_EACH (place, modules->files) {
        struct module_file *file = *place;
        bool is_idle = !is_mapped[file->number] && can_close(file);
        if (EXCHANGE(file->was_idle, is_idle) && is_idle) {
            symbol_source_free(EXCHANGE(file->symbols, NULL));
            module_file_close(modules, file);
        }
    }
}

#include "recorder/symbols/runtime_frames.h"

#include "bare/text.h"
#include "recorder/symbols/operators.h"

bool module_is_libc(const char *file_name)
{
    return text_after(file_name, "libc.so") || text_after(file_name, "libc-2.") ||
           text_after(file_name, "libpthread");
}

static const char *module_of_frame(const struct catalog *catalog, uint64_t stack)
{
    uint64_t module = location_at(catalog, stack_at(catalog, stack)->location)->module;
    return catalog_text(catalog, module_at(catalog, module)->name);
}

bool stack_is_in_openmp(const struct catalog *catalog, uint64_t stack)
{
    while (stack &&
           (!*module_of_frame(catalog, stack) || module_is_libc(module_of_frame(catalog, stack))))
        stack = stack_at(catalog, stack)->caller;
    return module_is_openmp(module_of_frame(catalog, stack));
}

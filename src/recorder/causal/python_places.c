#include "recorder/causal/python_places.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "bare/text.h"
#include "base/files.h"

char *python_source_id(const char *path)
{
    SCOPED_BUFFER(scratch);
    struct stat status;
    const char *source = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                             ? file_text(&scratch, "%s", path)
                             : NULL;
    return source ? text_format("%016" PRIx64, hash_bytes(source, strlen(source))) : text_copy("");
}

bool python_has_installed(const char *path)
{
    return text_after(path, "<frozen") || strstr(path, "-packages/") ||
           strstr(path, "/lib/python3");
}

struct place_item python_place(struct catalog *catalog, struct map *modules,
                               const struct frame_item *frame, bool by_line)
{
    struct function_item function = *function_at(catalog, frame->function);
    SCOPED_MEMORY char *file = text_copy(catalog_text(catalog, function.file));
    uint64_t module = map_get(modules, function.file);
    if (!module) {
        SCOPED_MEMORY char *id = python_source_id(file);
        module = module_add(
            catalog, (struct module_item){.path = function.file,
                                          .name = catalog_string(catalog, text_base_name(file)),
                                          .build_id = catalog_string(catalog, id)});
        map_put(modules, function.file, module);
    }
    const char *name = catalog_text(catalog, function.name);
    return (struct place_item){
        .location = function.name,
        .module = module,
        .address =
            python_key(file, strlen(file), by_line ? frame->line : hash_bytes(name, strlen(name)))};
}

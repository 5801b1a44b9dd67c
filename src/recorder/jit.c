#include "recorder/jit.h"

#include "base/files.h"
#include "recorder/stacks.h"

struct jit_address {
    uint64_t address;
    uint32_t location;
    const char *name;
};
typedef VEC(struct jit_address) jit_address_vec;

// Later lines win, since code is replaced.
static void apply_map(char *text, const jit_address_vec *addresses)
{
    while (text) {
        char *at = strsep(&text, "\n");
        uint64_t start = strtoull(at, &at, 16), size = strtoull(at, &at, 16);
        at += strspn(at, " \t");
        for (size_t i = VEC_RANK(*addresses, address, start - 1);
             *at && i < addresses->count && addresses->items[i].address - start < size; i++)
            addresses->items[i].name = at;
    }
}

void jit_resolve(struct recorder *recorder, struct process *process)
{
    struct catalog *catalog = recorder->catalog;
    if (!process->jit_locations.count)
        return;
    jit_address_vec addresses = {0};
    VEC_EACH (location, process->jit_locations)
        VEC_PUSH(addresses, {location_at(catalog, *location)->address, *location});
    VEC_SORT(addresses, number_order);

    // Anyone can put a pipe or a link there.
    SCOPED_MEMORY char *path = text_format("/tmp/perf-%d.map", process->pid);
    SCOPED_BUFFER(content);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
        apply_map(file_text(&content, "%s", path), &addresses);

    if (!recorder->jit_module)
        recorder->jit_module =
            module_add(catalog, (struct module_item){.name = catalog_string(catalog, "[jit]")});
    VEC_EACH (entry, addresses) {
        uint32_t function = catalog_function(catalog, entry->name ? entry->name : "[unknown]",
                                             entry->name ? recorder->jit_module : 0, FUNCTION_CODE);
        uint32_t frame = frame_intern(recorder, (struct frame_item){.function = function});
        location_edit(catalog, entry->location)->frame = frame;
    }
    VEC_FREE(addresses);
    VEC_FREE(process->jit_locations);
}

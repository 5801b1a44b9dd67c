#include "recorder/symbols/module_files.h"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/elf/debug_file.h"
#include "recorder/python/interpreter_file.h"
#include "recorder/symbols/loaded_file.h"
#include "recorder/symbols/operators.h"

struct module_table *module_table_new(struct sink *out)
{
    struct module_table *modules = NEW(struct module_table);
    *modules = (struct module_table){.out = out};
    return modules;
}

struct module_file *module_file_numbered(const struct module_table *modules, uint32_t number)
{
    struct module_file *file =
        number && number <= modules->files.count ? modules->files.items[number - 1] : NULL;
    return file && !file->is_closed ? file : NULL;
}

uint32_t module_file_item(struct module_table *modules, struct module_file *file)
{
    if (file->module)
        return file->module;
    struct catalog *catalog = modules->out->catalog;
    SCOPED_MEMORY char *id = build_id_text(file->image.build_id);
    struct module_item item = {.path = catalog_string(catalog, file->path),
                               .name = catalog_string(catalog, file->name),
                               .build_id = catalog_string(catalog, id)};
    // Without a build id, a file that was replaced cannot be told from the one before.
    uint64_t key = key_pair(item.path, item.build_id);
    file->module = item.build_id ? (uint32_t)map_get(&modules->items_by_identity, key) : 0;
    if (!file->module)
        map_put(&modules->items_by_identity, key, file->module = module_add(catalog, item));
    return file->module;
}

// The vDSO is the same in every process.
static struct error *open_vdso(struct module_file *file)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct bytes memory = {(const uint8_t *)header,
                           header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0};
    return elf_image_over(&file->image, memory, "[vdso]");
}

static bool is_descriptor(const char *path)
{
    return (text_after(path, "/proc/") || text_after(path, "/dev/")) && strstr(path, "/fd/") &&
           !text_base_name(path)[strspn(text_base_name(path), "0123456789")];
}

struct module_file *module_file_for(struct module_table *modules, int pid,
                                    const struct module_identity *identity, const char *name,
                                    struct bytes hooks, bool *is_new)
{
    SCOPED_MEMORY char *path = loaded_file_path(pid, name);
    struct stat status = {0};
    if (!(identity->flags & MODULE_VDSO))
        stat(path, &status);
    const uint64_t traits[] = {status.st_dev,
                               status.st_ino,
                               (uint64_t)status.st_mtim.tv_sec,
                               (uint64_t)status.st_mtim.tv_nsec,
                               identity->flags,
                               identity->end - identity->start,
                               hash_bytes(name, strlen(name)),
                               hash_bytes(hooks.data, hooks.size),
                               hash_bytes(identity->build_id, sizeof identity->build_id)};
    uint64_t key = hash_bytes(traits, sizeof traits);
    struct module_file *file =
        module_file_numbered(modules, (uint32_t)map_get(&modules->files_by_identity, key));
    *is_new = !file;
    if (file) {
        file->was_idle = false;
        return file;
    }

    file = NEW(struct module_file);
    VEC_PUSH(modules->files, file);
    file->number = (uint32_t)modules->files.count;
    file->flags = identity->flags;
    file->identity = key;
    map_put(&modules->files_by_identity, key, file->number);
    bool is_vdso = identity->flags & MODULE_VDSO;
    struct error *error = is_vdso
                              ? open_vdso(file)
                              : loaded_file_open(&file->image, &file->path, pid, path, identity);
    if (is_vdso)
        file->path = text_copy("[vdso]");
    bool is_named = *name && !is_vdso && !is_descriptor(name);
    file->name = text_copy(text_base_name(is_named ? name : file->path));
    if (error) {
        catalog_note(modules->out->catalog, "%s has no names and no probes: %s", file->name,
                     error->message);
        error_free(error);
        elf_image_close(&file->image);
        file->planned = true;
    } else if (file->image.memory) {
        catalog_note(
            modules->out->catalog,
            "%s was read from memory, since its file cannot be reached: "
            "it is not traced, and has only the names that it exports, unless it has a debug file",
            file->name);
    }

    return file;
}

void module_file_close(struct module_table *modules, struct module_file *file)
{
    if (EXCHANGE(file->is_closed, true))
        return;
    map_remove(&modules->files_by_identity, file->identity);
    module_plan_free(&file->plan);
    elf_image_close(&file->image);
    map_free(&file->scopes_by_extent);
    strings_free(&file->mpi_calls);
    interpreter_file_free(file->interpreter);
    operators_free(file->operators);
}

void module_table_free(struct module_table *modules)
{
    VEC_EACH (place, modules->files) {
        struct module_file *file = *place;
        module_file_close(modules, file);
        free(file->name);
        free(file->path);
        free(file);
    }
    VEC_FREE(modules->files);
    map_free(&modules->files_by_identity);
    map_free(&modules->items_by_identity);
    free(modules);
}

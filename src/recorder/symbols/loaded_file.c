#include "recorder/symbols/loaded_file.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "base/files.h"
#include "recorder/process/procfs.h"

#define DELETED_MARK " (deleted)"
// The program says where a module lies, and may have scribbled on that.
#define MAX_COPIED_BYTES (1024 * MIB)

static bool same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_ino == b.st_ino &&
           a.st_dev == b.st_dev;
}

char *loaded_file_path(int pid, const char *name)
{
    static const char *const own_folders[] = {"/proc/self", "/proc/thread-self", "/dev"};
    for (size_t i = 0; i < COUNT_OF(own_folders); i++)
        if (text_after(name, own_folders[i]) && text_after(name + strlen(own_folders[i]), "/fd/"))
            return text_format("/proc/%d%s", pid, name + strlen(own_folders[i]));
    if (*name != '/')
        return text_format(*name ? "/proc/%d/cwd/%s" : "/proc/%d/exe%s", pid, name);
    SCOPED_MEMORY char *inside = text_format("/proc/%d/root%s", pid, name);
    return text_copy(same_file(inside, name) || access(inside, F_OK) != 0 ? name : inside);
}

static bool is_what_was_loaded(const struct elf_image *image,
                               const struct module_identity *identity)
{
    size_t size = MIN(image->build_id.size, sizeof identity->build_id);
    return size == identity->build_id_size &&
           (!size || memcmp(image->build_id.data, identity->build_id, size) == 0) &&
           identity->bias + image->end == identity->end;
}

static struct error *open_matching(struct elf_image *image, const char *path,
                                   const struct module_identity *identity)
{
    elf_image_close(image);
    // Debug files are found beside the real path.
    SCOPED_MEMORY char *real_path = realpath(path, NULL);
    TRY(elf_image_open(image, real_path && same_file(path, real_path) ? real_path : path));
    return is_what_was_loaded(image, identity)
               ? NULL
               : error_new("%s has changed since it was loaded", path);
}

// Ways to a mapping's file: by its path there and here, by the kernel's link, which takes a
// privilege, and by a descriptor that the process still has.
static text_vec paths_to(int pid, const struct proc_mapping *mapping)
{
    text_vec paths = {0};
    VEC_PUSH(paths, text_format("/proc/%d/root%s", pid, mapping->path));
    VEC_PUSH(paths, text_copy(mapping->path));
    VEC_PUSH(paths, text_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                                mapping->end));
    SCOPED_MEMORY char *folder = text_format("/proc/%d/fd", pid);
    SCOPED(text_vec_free) text_vec descriptors = folder_list(folder);
    VEC_EACH (link, descriptors) {
        char target[PATH_MAX] = "";
        if (readlink(*link, target, sizeof target - 1) > 0 && text_equal(target, mapping->path))
            VEC_PUSH(paths, text_copy(*link));
    }
    return paths;
}

// The loaded copy has the unwind rules, the exported names and the build id, which may lead to a
// debug file. The loader has changed only what is writable.
static bool open_from_memory(struct elf_image *image, int pid, const char *name,
                             const proc_mapping_vec *maps, const struct module_identity *identity)
{
    const char *file = proc_mapping_around(maps, identity->start)->path;
    char magic[SELFMAG];
    if (!proc_read_memory(pid, identity->start, magic, sizeof magic) ||
        memcmp(magic, ELFMAG, sizeof magic) != 0)
        return false;
    size_t size = 0;
    VEC_EACH (part, *maps)
        if (part->start >= identity->start && part->start < identity->end &&
            text_equal(part->path, file))
            size = MAX(size, part->offset + part->end - part->start);
    uint8_t *memory = size && size <= MAX_COPIED_BYTES ? calloc(1, size) : NULL;
    if (!memory)
        return false;
    VEC_EACH (part, *maps)
        if (part->start >= identity->start && part->start < identity->end &&
            text_equal(part->path, file))
            proc_read_memory(pid, part->start, memory + part->offset, part->end - part->start);
    elf_image_close(image);
    struct error *error = elf_image_of_loaded(image, memory, size, identity->bias, name);
    error_free(error);
    return !error && is_what_was_loaded(image, identity);
}

static struct error *find(struct elf_image *image, char **shown_path, int pid, const char *path,
                          const struct module_identity *identity)
{
    struct error *error = open_matching(image, path, identity);
    if (!error && !text_after(image->path, "/proc/")) {
        *shown_path = text_copy(image->path);
        return NULL;
    }
    SCOPED(proc_maps_free) proc_mapping_vec maps = proc_read_maps(pid);
    const struct proc_mapping *mapping = proc_mapping_around(&maps, identity->start);
    *shown_path = text_copy(mapping && *mapping->path ? mapping->path : path);
    if (text_ends_with(*shown_path, DELETED_MARK))
        (*shown_path)[strlen(*shown_path) - strlen(DELETED_MARK)] = '\0';
    if (!error || !mapping)
        return error;
    SCOPED(text_vec_free) text_vec others = paths_to(pid, mapping);
    bool found = false;
    for (size_t i = 0; i < others.count && !found; i++) {
        struct error *failure = open_matching(image, others.items[i], identity);
        found = !failure;
        error_free(failure);
    }
    if (!found && !open_from_memory(image, pid, *shown_path, &maps, identity))
        return error;
    error_free(error);
    return NULL;
}

struct error *loaded_file_open(struct elf_image *image, char **shown_path, int pid,
                               const char *path, const struct module_identity *identity)
{
    TRY(find(image, shown_path, pid, path, identity));
    SCOPED_MEMORY char *root = text_format("/proc/%d/root", pid),
                       *mounts = text_format("/proc/%d/ns/mnt", pid);
    if (same_file(root, "/") && same_file(mounts, "/proc/self/ns/mnt"))
        return NULL;
    // The kernel gives paths from our root if the file can be reached from there.
    char outside[PATH_MAX] = "";
    const char *rest =
        readlink(root, outside, sizeof outside - 1) > 1 ? text_after(*shown_path, outside) : NULL;
    image->root = text_copy(root);
    image->path_in_root = text_copy(rest && *rest == '/' ? rest : *shown_path);
    return NULL;
}

#include "binary/debug_file.h"

#include <dlfcn.h>
#include <libdeflate.h>
#include <unistd.h>

#include "base/files.h"

bool elf_has_dwarf(const struct elf_image *image)
{
    return elf_section(image, ".debug_info") || elf_section(image, ".zdebug_info");
}

char *build_id_text(struct bytes build_id)
{
    char *text = NEW_ARRAY(char, 2 * build_id.size + 1);
    for (size_t i = 0; i < build_id.size; i++)
        snprintf(text + 2 * i, 3, "%02x", build_id.data[i]);
    return text;
}

// A debug file of another build would give wrong names, which is worse than none.
static bool belongs_to(const struct elf_image *debug, const struct elf_image *image,
                       uint32_t link_checksum)
{
    if (debug->status.st_ino == image->status.st_ino &&
        debug->status.st_dev == image->status.st_dev)
        return false;
    if (!image->build_id.size)
        return libdeflate_crc32(0, debug->file.data, debug->file.size) == link_checksum;
    return debug->build_id.size == image->build_id.size &&
           memcmp(debug->build_id.data, image->build_id.data, image->build_id.size) == 0;
}

static bool try_path(struct elf_image *debug, const struct elf_image *image, const char *path,
                     uint32_t link_checksum)
{
    struct error *error = elf_image_open(debug, path);
    bool found = !error && belongs_to(debug, image, link_checksum);
    if (!found)
        elf_image_close(debug);
    error_free(error);
    return found;
}

// Loaded only now: with curl behind it, the library would double kymo's start-up time.
static char *fetch(struct bytes build_id)
{
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!library)
        return NULL;
    void *(*begin)(void) = (void *(*)(void))dlsym(library, "debuginfod_begin");
    void (*end)(void *) = (void (*)(void *))dlsym(library, "debuginfod_end");
    int (*find)(void *, const uint8_t *, int, char **) =
        (__typeof__(find))dlsym(library, "debuginfod_find_debuginfo");
    void *client = begin && end && find ? begin() : NULL;
    if (!client)
        return NULL;
    char *path = NULL;
    SCOPED_FD int fd = find(client, build_id.data, (int)build_id.size, &path);
    end(client);
    return fd < 0 ? NULL : path;
}

static text_vec candidates(const struct elf_image *image, const char *link,
                           const char *debug_folders)
{
    text_vec paths = {0};
    SCOPED_MEMORY char *id = build_id_text(image->build_id),
                       *real_path = realpath(image->path, NULL);
    SCOPED_MEMORY char *home = path_folder(real_path ? real_path : image->path);
    SCOPED_MEMORY char *folders = text_copy(debug_folders);
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, ":");
        if (*folder && *id)
            VEC_PUSH(paths, text_format("%s/.build-id/%.2s/%s.debug", folder, id, id + 2));
        if (*folder && *link) {
            VEC_PUSH(paths, text_format("%s%s/%s", folder, home, link));
            VEC_PUSH(paths, text_format("%s/%s", folder, link));
        }
    }
    if (*link) {
        VEC_PUSH(paths, text_format("%s/%s", home, link));
        VEC_PUSH(paths, text_format("%s/.debug/%s", home, link));
    }
    return paths;
}

bool debug_file_open(struct elf_image *debug, const struct elf_image *image,
                     const struct settings *settings)
{
    *debug = (struct elf_image){0};
    if (elf_has_dwarf(image))
        return false;
    struct bytes link = elf_section_bytes(image, elf_section(image, ".gnu_debuglink"));
    uint32_t checksum = 0;
    if (link.size >= sizeof checksum)
        memcpy(&checksum, link.data + link.size - sizeof checksum, sizeof checksum);

    SCOPED(text_vec_free)
    text_vec paths = candidates(image, elf_string(link, 0), settings->debug_folders);
    VEC_EACH (path, paths)
        if (try_path(debug, image, *path, checksum))
            return true;
    SCOPED_MEMORY char *fetched =
        settings->debuginfod && image->build_id.size ? fetch(image->build_id) : NULL;
    return fetched && try_path(debug, image, fetched, 0);
}

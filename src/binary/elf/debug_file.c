#include "binary/elf/debug_file.h"

#include <dlfcn.h>
#include <libdeflate.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "binary/elf/elf_packed.h"

bool elf_has_dwarf(const struct elf_image *image)
{
    return elf_debug_section(image, "info");
}

char *build_id_text(struct bytes build_id)
{
    char *text = NEW_ARRAY(char, 2 * build_id.size + 1);
    for (size_t i = 0; i < build_id.size; i++)
        snprintf(text + 2 * i, 3, "%02x", build_id.data[i]);
    return text;
}

// What a binary says about the file that it wants.
struct link {
    struct bytes build_id;
    const char *name; // "" if none
    uint32_t checksum;
};

// A debug file of another build would give wrong names, which is worse than none.
static bool is_linked(const struct elf_image *debug, const struct link *link)
{
    if (!link->build_id.size || !debug->build_id.size)
        return libdeflate_crc32(0, debug->file.data, debug->file.size) == link->checksum;
    return debug->build_id.size == link->build_id.size &&
           memcmp(debug->build_id.data, link->build_id.data, link->build_id.size) == 0;
}

static bool try_path(struct elf_image *debug, const struct elf_image *image, const char *path,
                     const struct link *link)
{
    struct error *error = elf_debug_open(debug, path);
    bool is_image = debug->status.st_ino == image->status.st_ino &&
                    debug->status.st_dev == image->status.st_dev,
         found = !error && !is_image && is_linked(debug, link);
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

static bool try_server(struct elf_image *debug, const struct elf_image *image,
                       const struct link *link, const struct settings *settings)
{
    SCOPED_MEMORY char *path =
        settings->debuginfod && link->build_id.size ? fetch(link->build_id) : NULL;
    return path && try_path(debug, image, path, link);
}

// Where gdb looks, under one root. `own_folder` is the folder of the file that has the link.
static void add_search_paths(text_vec *paths, const char *root, const char *own_folder,
                             const struct link *link, const char *debug_folders)
{
    const char *name = link->name, *shared = strstr(name, "/.dwz/");
    SCOPED_MEMORY char *id = build_id_text(link->build_id), *folders = text_copy(debug_folders);
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, ":");
        if (*folder && *id)
            VEC_PUSH(*paths, text_format("%s%s/.build-id/%.2s/%s.debug", root, folder, id, id + 2));
        if (*folder && *name) {
            VEC_PUSH(*paths, text_format("%s%s%s/%s", root, folder, own_folder, name));
            VEC_PUSH(*paths, text_format("%s%s/%s", root, folder, shared ? shared + 1 : name));
        }
        // Packages that install into /lib have their debug files there too, though it is a link.
        if (*folder && *name && text_after(own_folder, "/usr/"))
            VEC_PUSH(*paths,
                     text_format("%s%s%s/%s", root, folder, own_folder + strlen("/usr"), name));
    }
    if (*name == '/') {
        VEC_PUSH(*paths, text_format("%s%s", root, name));
    } else if (*name) {
        VEC_PUSH(*paths, text_format("%s%s/%s", root, own_folder, name));
        VEC_PUSH(*paths, text_format("%s%s/.debug/%s", root, own_folder, name));
    }
}

static bool try_search_paths(struct elf_image *debug, const struct elf_image *referrer,
                             const struct elf_image *image, const struct link *link,
                             const struct settings *settings)
{
    SCOPED(text_vec_free) text_vec paths = {0};
    if (image->root) {
        SCOPED_MEMORY char *own_folder = path_folder(image->path_in_root);
        add_search_paths(&paths, image->root, own_folder, link, settings->debug_folders);
    }
    SCOPED_MEMORY char *real_path = *link->name && !text_after(referrer->path, "/proc/")
                                        ? realpath(referrer->path, NULL)
                                        : NULL,
                       *own_folder = path_folder(real_path ? real_path : referrer->path);
    add_search_paths(&paths, "", own_folder, link, settings->debug_folders);
    VEC_EACH (path, paths)
        if (try_path(debug, referrer, *path, link))
            return true;
    return false;
}

bool debug_file_find(struct elf_image *debug, const struct elf_image *image,
                     const struct settings *settings)
{
    *debug = (struct elf_image){0};
    struct bytes section = elf_section_bytes(image, elf_section(image, ".gnu_debuglink"));
    struct link link = {.build_id = image->build_id, .name = elf_string(section, 0)};
    if (section.size >= sizeof link.checksum)
        memcpy(&link.checksum, section.data + section.size - sizeof link.checksum,
               sizeof link.checksum);
    return !elf_has_dwarf(image) && try_search_paths(debug, image, image, &link, settings);
}

bool debug_file_fetch(struct elf_image *debug, const struct elf_image *image,
                      const struct settings *settings)
{
    *debug = (struct elf_image){0};
    return !elf_has_dwarf(image) &&
           (try_server(debug, image, &(struct link){.build_id = image->build_id}, settings) ||
            elf_open_mini_debug(debug, image));
}

bool debug_file_open(struct elf_image *debug, const struct elf_image *image,
                     const struct settings *settings)
{
    return debug_file_find(debug, image, settings) || debug_file_fetch(debug, image, settings);
}

bool debug_file_find_shared(struct elf_image *shared, const struct elf_image *dwarf,
                            const struct elf_image *image, const struct settings *settings)
{
    *shared = (struct elf_image){0};
    struct cursor in =
        cursor_over(elf_section_bytes(dwarf, elf_section(dwarf, ".gnu_debugaltlink")));
    struct link link = {.name = cursor_string(&in)};
    link.build_id = cursor_bytes(&in, cursor_left(&in));
    return link.build_id.size && (try_search_paths(shared, dwarf, image, &link, settings) ||
                                  try_server(shared, dwarf, &link, settings));
}

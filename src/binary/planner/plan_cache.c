#include "binary/planner/plan_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/elf/debug_file.h"

// Smaller modules are planned about as fast as they are read back.
#define WORTH_CACHING_BYTES (256 * KIB)
#define CACHE_BYTES (1024 * MIB) // the plans of a few large applications
#define PLAN_SUFFIX ".plan"

static char *cache_folder(const struct settings *settings)
{
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (*settings->cache_folder)
        return strcmp(settings->cache_folder, "none") == 0 ? NULL
                                                           : text_copy(settings->cache_folder);
    if (base && *base)
        return text_format("%s/kymo", base);
    return home && *home ? text_format("%s/.cache/kymo", home) : NULL;
}

static void describe_file(struct buffer *key, const struct stat *status)
{
    buffer_print(key, "%jd %jd.%ld\n", (intmax_t)status->st_size, (intmax_t)status->st_mtim.tv_sec,
                 status->st_mtim.tv_nsec);
}

// Stripping keeps the build id, so the size and time of each file count too.
static void describe(const struct plan_request *request, struct buffer *key)
{
    const struct settings *settings = request->selection->settings;
    const struct elf_image *image = request->module.image;
    struct stat planner = {0};
    stat("/proc/self/exe", &planner);
    SCOPED(elf_image_close) struct elf_image debug;
    debug_file_open(&debug, image, settings);
    SCOPED_MEMORY char *id = build_id_text(image->build_id);
    buffer_print(key, "%s %s %d\n", *id ? id : image->path, request->module.name,
                 request->module.is_main);
    describe_file(key, &planner);
    describe_file(key, &image->status);
    describe_file(key, &debug.status);
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_TOTAL;
         setting++) {
        if (((setting->scope & FOR_SELECTING) == FOR_SELECTING ||
             setting->scope & FOR_EXPERIMENTING) &&
            !(setting->scope & FOR_EXPORTING) &&
            setting->offset != offsetof(struct settings, quiet)) {
            setting_print(settings, setting, key);
            buffer_fixed(key, 0, 1);
        }
    }
    for (size_t i = 0; i < request->hook_count; i++)
        buffer_print(key, "%s %d %d\n", request->hooks[i].name, request->hooks[i].replace,
                     request->hooks[i].reports);
}

// A plan is code that will run, so only the user's own files are trusted.
static bool load(const char *path, struct bytes key, struct module_plan *result)
{
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH))
        return false;
    struct bytes file = file_map(fd);
    struct cursor in = cursor_over(file);
    uint64_t checksum = cursor_fixed(&in, 4);
    bool sound = !in.failed && checksum == libdeflate_crc32(0, in.at, cursor_left(&in));
    struct bytes stored_key = cursor_sized(&in), plan = cursor_sized(&in);
    sound = sound && stored_key.size == key.size && stored_key.data &&
            memcmp(stored_key.data, key.data, key.size) == 0 &&
            probe_table_decode(&result->probe_table, &in);
    if (sound && plan.size)
        result->plan = memcpy(alloc_resize(NULL, plan.size, 1), plan.data, plan.size);
    file_unmap(file);
    futimens(fd, NULL);
    return sound;
}

static void evict_oldest(const char *folder)
{
    SCOPED(text_vec_free) text_vec paths = folder_list(folder);
    for (size_t attempt = 0; attempt < paths.count; attempt++) {
        uint64_t total_bytes = 0;
        const char *oldest = NULL;
        time_t oldest_time = 0;
        VEC_EACH (path, paths) {
            struct stat status;
            if (!text_ends_with(*path, PLAN_SUFFIX) || stat(*path, &status) < 0)
                continue;
            total_bytes += (uint64_t)status.st_size;
            if (!oldest || status.st_mtime < oldest_time) {
                oldest = *path;
                oldest_time = status.st_mtime;
            }
        }
        if (total_bytes <= CACHE_BYTES || !oldest || unlink(oldest) < 0)
            return;
    }
}

static void store(const char *folder, const char *path, struct bytes key,
                  const struct module_plan *plan)
{
    SCOPED_BUFFER(content);
    buffer_fixed(&content, 0, 4);
    buffer_sized(&content, key.data, key.size);
    buffer_sized(&content, plan->plan, plan->plan ? plan->plan->size : 0);
    probe_table_encode(&plan->probe_table, &content);
    fixed_write(content.items, libdeflate_crc32(0, content.items + 4, content.count - 4), 4);
    if (!folder_create(folder))
        return;
    evict_oldest(folder);
    struct output output;
    struct error *error = output_open(&output, path, 0600);
    if (!error) {
        fwrite(content.items, 1, content.count, output.file);
        error = output_close(&output, NULL);
    }
    error_free(error);
}

void plan_cached(const struct plan_request *request, struct module_plan *result)
{
    bool worth_it =
        planner_probes(request) && request->module.image->file.size >= WORTH_CACHING_BYTES;
    SCOPED_MEMORY char *folder = worth_it ? cache_folder(request->selection->settings) : NULL;
    if (!folder) {
        planner_plan(request, result);
        return;
    }
    SCOPED_BUFFER(key);
    describe(request, &key);
    SCOPED_MEMORY char *path = text_format("%s/%.100s-%016" PRIx64 PLAN_SUFFIX, folder,
                                           request->module.name, hash_bytes(key.items, key.count));
    *result = (struct module_plan){0};
    if (load(path, buffer_bytes(&key), result))
        return;
    planner_plan(request, result);
    store(folder, path, buffer_bytes(&key), result);
}

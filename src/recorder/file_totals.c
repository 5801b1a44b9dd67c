#include "recorder/file_totals.h"

#include <mntent.h>

#include "base/files.h"
#include "recorder/processes.h"

enum { WANTED = 1, UNWANTED };

static bool has_filters(const struct recorder *recorder)
{
    return recorder->settings->path_restrict.count || recorder->settings->path_exclude.count;
}

bool file_is_wanted(struct recorder *recorder, uint64_t path)
{
    struct file_state *files = &recorder->io;
    if (!has_filters(recorder))
        return true;
    if (!files->restricted.count && !files->excluded.count) {
        error_free(patterns_compile(&files->restricted, &recorder->settings->path_restrict));
        error_free(patterns_compile(&files->excluded, &recorder->settings->path_exclude));
    }
    uint8_t *verdict = VEC_REACH(files->verdicts, path);
    const char *text = catalog_text(recorder->catalog, path);
    if (!*verdict)
        *verdict = (!files->restricted.count || patterns_match(&files->restricted, text)) &&
                           !patterns_match(&files->excluded, text)
                       ? WANTED
                       : UNWANTED;
    return *verdict == WANTED;
}

static void read_mounts(struct recorder *recorder)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    VEC_PUSH(recorder->io.mounts, {catalog_string(recorder->catalog, "/")});
    for (const struct mntent *entry; table && (entry = getmntent(table));)
        VEC_PUSH(recorder->io.mounts, {catalog_string(recorder->catalog, entry->mnt_dir),
                                       catalog_string(recorder->catalog, entry->mnt_type)});
    if (table)
        endmntent(table);
}

// Of several at one place, the last hides the others.
static struct mount mount_of(struct recorder *recorder, const char *path)
{
    if (!recorder->io.mounts.count)
        read_mounts(recorder);
    struct mount best = {0};
    size_t best_size = 0;
    VEC_EACH (mount, recorder->io.mounts) {
        const char *place = catalog_text(recorder->catalog, mount->place),
                   *rest = text_after(path, place);
        if (rest && (*rest == '/' || !*rest || !place[1]) && (size_t)(rest - path) >= best_size) {
            best = *mount;
            best_size = (size_t)(rest - path);
        }
    }
    return best;
}

uint32_t file_totals_store(struct recorder *recorder, struct process *process, uint32_t id,
                           uint32_t path, const uint64_t values[FILE_VALUES])
{
    struct catalog *catalog = recorder->catalog;
    if (!id && (!path || !file_is_wanted(recorder, path)))
        return 0;
    if (!id) {
        struct mount mount = mount_of(recorder, catalog_text(catalog, path));
        id = file_add(catalog, (struct file_item){process_track(recorder, process), path,
                                                  mount.place, mount.type});
    }
    struct file_item item = *file_at(catalog, id);
    if (path_is_storage(catalog_text(catalog, item.path))) {
        process->storage_bytes[0] += values[FILE_READ_BYTES] - item.values[FILE_READ_BYTES];
        process->storage_bytes[1] += values[FILE_WRITTEN_BYTES] - item.values[FILE_WRITTEN_BYTES];
    }
    unsigned costlier = values[FILE_SITE_TIMES + 1] > values[FILE_SITE_TIMES];
    item.stack = values[FILE_SITES + costlier];
    memcpy(item.values, values, sizeof item.values);
    if (memcmp(&item, file_at(catalog, id), sizeof item) != 0)
        *file_edit(catalog, id) = item;
    return id;
}

void file_totals_free(struct recorder *recorder)
{
    patterns_free(&recorder->io.restricted);
    patterns_free(&recorder->io.excluded);
    VEC_FREE(recorder->io.verdicts);
    VEC_FREE(recorder->io.mounts);
}

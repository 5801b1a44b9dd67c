#include "recorder/metrics/file_totals.h"

#include <mntent.h>

#include "bare/bounds.h"
#include "base/files.h"
#include "base/patterns.h"

enum { WANTED = 1, UNWANTED };

struct mount {
    uint32_t place, type; // strings
};

struct file_totals {
    struct sink *out;
    patterns restricted, excluded;
    VEC(uint8_t) verdicts; // by path
    VEC(struct mount) mounts;
};

struct file_totals *file_totals_new(struct sink *out)
{
    struct file_totals *files = NEW(struct file_totals);
    *files = (struct file_totals){.out = out};
    return files;
}

static bool has_filters(const struct sink *out)
{
    return out->settings->path_restrict.count || out->settings->path_exclude.count;
}

bool file_is_wanted(struct file_totals *files, uint64_t path)
{

    if (!has_filters(files->out))
        return true;
    if (!files->restricted.count && !files->excluded.count) {
        error_free(patterns_compile(&files->restricted, &files->out->settings->path_restrict));
        error_free(patterns_compile(&files->excluded, &files->out->settings->path_exclude));
    }
    uint8_t *verdict = VEC_REACH(files->verdicts, path);
    const char *text = catalog_text(files->out->catalog, path);
    // Any of a folder's other files may be one that was asked for.
    if (!*verdict)
        *verdict = (!files->restricted.count || path_is_of_others(text) ||
                    patterns_match(&files->restricted, text)) &&
                           !patterns_match(&files->excluded, text)
                       ? WANTED
                       : UNWANTED;
    return *verdict == WANTED;
}

static void read_mounts(struct file_totals *files)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    VEC_PUSH(files->mounts, {.place = catalog_string(files->out->catalog, "/")});
    for (const struct mntent *entry; table && (entry = getmntent(table));)
        VEC_PUSH(files->mounts, {.place = catalog_string(files->out->catalog, entry->mnt_dir),
                                 .type = catalog_string(files->out->catalog, entry->mnt_type)});
    if (table)
        endmntent(table);
}

// Of several mounts at one place, the last hides the others.
static struct mount mount_of(struct file_totals *files, const char *path)
{
    if (!files->mounts.count)
        read_mounts(files);
    struct mount best = {0};
    size_t best_size = 0;
    VEC_EACH (mount, files->mounts) {
        const char *place = catalog_text(files->out->catalog, mount->place),
                   *rest = text_after(path, place);
        if (rest && (*rest == '/' || !*rest || !place[1]) && (size_t)(rest - path) >= best_size) {
            best = *mount;
            best_size = (size_t)(rest - path);
        }
    }
    return best;
}

uint32_t file_totals_store(struct file_totals *files, struct process *process, uint32_t id,
                           uint32_t path, const uint64_t values[FILE_VALUES])
{
    struct catalog *catalog = files->out->catalog;
    if (!id && (!path || !file_is_wanted(files, path)))
        return 0;
    if (!id) {
        struct mount mount = mount_of(files, catalog_text(catalog, path));
        id = file_add(catalog, (struct file_item){.track = process_track(files->out, process),
                                                  .path = path,
                                                  .mount = mount.place,
                                                  .file_system = mount.type});
    }
    struct file_item item = *file_at(catalog, id);
    if (path_is_storage(catalog_text(catalog, item.path))) {
        process->storage_bytes[0] += values[FILE_READ_BYTES] - item.values[FILE_READ_BYTES];
        process->storage_bytes[1] += values[FILE_WRITTEN_BYTES] - item.values[FILE_WRITTEN_BYTES];
    }
    unsigned costlier = values[FILE_SITE_TIMES + 1] > values[FILE_SITE_TIMES];
    item.stack = values[FILE_SITES + costlier];
    memcpy(item.values, values, sizeof item.values);
    // On a shared track, earlier processes have begun these periods.
    for (unsigned i = FILE_TRANSFER_PERIOD; i < FILE_METADATA_PERIOD + 2; i += 2) {
        const uint64_t *before = file_at(catalog, id)->values;
        bool keeps_start = before[i] && track_is_shared(files->out, item.track);
        item.values[i] = keeps_start ? before[i]
                         : values[i] ? timebase_ns(&files->out->time, values[i])
                                     : 0;
        item.values[i + 1] =
            values[i + 1] ? timebase_ns(&files->out->time, values[i + 1]) : before[i + 1];
    }
    // How far the other files were read in all is not known.
    if (path_is_of_others(catalog_text(catalog, item.path)))
        item.values[FILE_READ_EXTENT] = 0;
    if (memcmp(&item, file_at(catalog, id), sizeof item) != 0)
        *file_edit(catalog, id) = item;
    return id;
}

void file_totals_free(struct file_totals *files)
{
    patterns_free(&files->restricted);
    patterns_free(&files->excluded);
    VEC_FREE(files->verdicts);
    VEC_FREE(files->mounts);
    free(files);
}

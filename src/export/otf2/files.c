#include "export/otf2/files.h"

#include <errno.h>
#include <fnmatch.h>
#include <ftw.h>
#include <sys/stat.h>

#include "base/files.h"

#define ANCHOR_ENDING ".otf2"

// In the order in which they are put in place: readers begin at the last.
static const char *const endings[] = {"", ".def", ANCHOR_ENDING};

static char *part_path(const struct otf2_files *files, const char *folder, size_t part)
{
    return text_format("%s/%s%s", folder, files->name, endings[part]);
}

static int stop_at_stranger(const char *path, UNUSED const struct stat *status, int type,
                            struct FTW *place)
{
    const char *name = path + place->base;
    if (!place->level)
        return type != FTW_D;
    return type != FTW_F || (fnmatch("[0-9]*.evt", name, 0) && fnmatch("[0-9]*.def", name, 0));
}

// The user has named only the anchor, so its neighbours may be something else.
static struct error *check_replaceable(const struct otf2_files *files)
{
    SCOPED_MEMORY char *events = part_path(files, files->folder, 0);
    SCOPED_MEMORY char *definitions = part_path(files, files->folder, 1);
    SCOPED_MEMORY char *anchor = part_path(files, files->folder, 2);
    struct stat status;
    bool has_anchor = lstat(anchor, &status) == 0;
    const char *stranger = has_anchor && !S_ISREG(status.st_mode) ? anchor : NULL;
    if (lstat(definitions, &status) == 0 && !(has_anchor && S_ISREG(status.st_mode)))
        stranger = definitions;
    if (lstat(events, &status) == 0 && nftw(events, stop_at_stranger, 4, FTW_PHYS))
        stranger = events;
    return stranger ? error_new("the trace would replace %s, which is no part of an older one; "
                                "choose another output",
                                stranger)
                    : NULL;
}

struct error *otf2_files_begin(struct otf2_files *files, const char *path)
{
    *files = (struct otf2_files){0};
    if (strcmp(path, "-") == 0)
        return error_usage("an OTF2 trace is several files; give -o a folder, or NAME.otf2");
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    bool is_anchor = text_ends_with(base, ANCHOR_ENDING) && *base != '.';
    files->folder = is_anchor ? path_folder(path) : text_copy(path);
    files->name = is_anchor ? text_copy_part(base, strlen(base) - strlen(ANCHOR_ENDING))
                            : text_copy("traces");
    TRY(check_replaceable(files));
    files->temporary_folder = text_format("%s/%s.part.XXXXXX", files->folder, files->name);
    if (folder_create(files->folder) && mkdtemp(files->temporary_folder))
        return NULL;
    struct error *error = error_errno("cannot write %s", path);
    free(EXCHANGE(files->temporary_folder, NULL));
    return error;
}

static struct error *put_in_place(const struct otf2_files *files)
{
    for (size_t part = 0; part < COUNT_OF(endings); part++) {
        SCOPED_MEMORY char *from = part_path(files, files->temporary_folder, part);
        SCOPED_MEMORY char *to = part_path(files, files->folder, part);
        SCOPED_MEMORY char *old = text_format("%s.old", from);
        if ((rename(to, old) < 0 && errno != ENOENT) || rename(from, to) < 0)
            return error_errno("cannot write %s", to);
    }
    return NULL;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *place)
{
    remove(path);
    return 0;
}

struct error *otf2_files_end(struct otf2_files *files, struct error *error)
{
    error = error ? error : put_in_place(files);
    if (files->temporary_folder)
        nftw(files->temporary_folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(files->folder);
    free(files->name);
    free(files->temporary_folder);
    return error;
}

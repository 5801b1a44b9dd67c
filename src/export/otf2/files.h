// An archive is NAME.otf2, NAME.def and the folder NAME. It is written in a folder of its own, and
// replaces an older one only when it is whole.
#pragma once
#include "base/error.h"

struct otf2_files {
    char *folder, *name, *temporary_folder;
};

// `path` is NAME.otf2, or else a folder for traces.otf2. Call otf2_files_end also after an error.
MUST_USE struct error *otf2_files_begin(struct otf2_files *files, const char *path);
// Keeps the archive unless `error` is set. Returns whichever error there is.
MUST_USE struct error *otf2_files_end(struct otf2_files *files, struct error *error);

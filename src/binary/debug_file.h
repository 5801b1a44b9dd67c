// Finds the file that holds a binary's symbols and DWARF, where they were split off.
#pragma once
#include "binary/elf_image.h"
#include "settings/settings.h"

// Tries the build id, then the debug link, then debuginfod if that is asked for. On false, `debug`
// is empty.
bool debug_file_open(struct elf_image *debug, const struct elf_image *image,
                     const struct settings *settings);

bool elf_has_dwarf(const struct elf_image *image);
char *build_id_text(struct bytes build_id);

// Finds the file that holds a binary's symbols and DWARF, where they were split off.
#pragma once
#include "binary/elf/elf_image.h"
#include "settings/settings.h"

// On false, these leave `debug` empty. The first is quick: it tries the build id and the debug
// link.
bool debug_file_find(struct elf_image *debug, const struct elf_image *image,
                     const struct settings *settings);
// Tries debuginfod if that is asked for, and then the symbols in .gnu_debugdata.
bool debug_file_fetch(struct elf_image *debug, const struct elf_image *image,
                      const struct settings *settings);
bool debug_file_open(struct elf_image *debug, const struct elf_image *image,
                     const struct settings *settings);

// The file that dwz has moved parts of `dwarf` to, which is `image` or its debug file.
bool debug_file_find_shared(struct elf_image *shared, const struct elf_image *dwarf,
                            const struct elf_image *image, const struct settings *settings);

bool elf_has_dwarf(const struct elf_image *image);
char *build_id_text(struct bytes build_id);

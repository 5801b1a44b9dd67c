// Writes a copy of a binary with probes in it, which loads the agent and starts its own recorder.
#pragma once
#include "binary/elf/elf_image.h"
#include "settings/settings.h"

// Finds the binary, here or on PATH, and checks that it can be rewritten. Close it even on failure.
MUST_USE struct error *rewrite_file_open(struct elf_image *image, const char *name);
// Writes to --output. `built_in` is NULL, or text for the copy to hold after the settings of --env.
// With such text, a copy is written even if it has no probes.
MUST_USE struct error *rewrite_file_write(struct settings *settings, const struct elf_image *image,
                                          const char *built_in);

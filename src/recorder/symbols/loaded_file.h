// Finds the file behind a module of a process. The name that the loader has for it may lead
// elsewhere from here: under another root, through /proc/self, or nowhere any more.
#pragma once
#include "binary/elf/elf_image.h"
#include "wire/session.h"

// The path by which the recorder would reach what the process calls `name`.
char *loaded_file_path(int pid, const char *name);

// `*shown_path` is set, and the image is to be closed, even on failure.
MUST_USE struct error *loaded_file_open(struct elf_image *image, char **shown_path, int pid,
                                        const char *path, const struct module_identity *identity);

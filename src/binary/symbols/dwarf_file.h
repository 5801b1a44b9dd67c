// A file's DWARF as libdw reads it, with the file that dwz has moved shared parts to.
//
// Sections are unpacked here: libdw knows zstd only in recent versions and builds, and it unpacks
// every section with zlib, which takes several times as long.
#pragma once
#include <elfutils/libdw.h>

#include "base/buffer.h"
#include "binary/elf/elf_image.h"

struct dwarf_file {
    Dwarf *dwarf; // NULL if it cannot be read
    Elf *elf;
    char *copy; // what libelf reads, unless that is on disk
    VEC(struct buffer) unpacked;
};

void dwarf_file_open(struct dwarf_file *file, const struct elf_image *image);

struct dwarf_section {
    const char *name;
    struct bytes content; // must outlive the file
};
void dwarf_file_over(struct dwarf_file *file, const struct dwarf_section *sections, size_t count);

void dwarf_file_close(struct dwarf_file *file);

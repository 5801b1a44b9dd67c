// The units of split DWARF that libdw does not reach by itself: those in a .dwp package, which it
// reads only from version 0.191 on, and those in a .dwo file that is compressed with zstd.
#pragma once
#include "binary/symbols/dwarf_file.h"

enum split_part { PART_INFO, PART_ABBREV, PART_STR_OFFSETS, PART_RNGLISTS, PART_STR, SPLIT_PARTS };

struct split_file {
    struct elf_image image;
    struct bytes parts[SPLIT_PARTS], index;
    struct buffer unpacked[SPLIT_PARTS + 1];
};

// Opens the package beside the file with the skeletons. Without one, it is empty.
void split_package_open(struct split_file *package, const char *skeletons_path);
void split_file_close(struct split_file *file);

struct split_unit {
    struct dwarf_file file;
    struct split_file dwo;
};

// Gives the skeleton's unit as if it were an ordinary one. It has no line table, and its ranges
// lack the skeleton's base address. The package must outlive it. Close it even on false.
bool split_unit_open(struct split_unit *unit, const struct split_file *package, Dwarf_Die *skeleton,
                     Dwarf_Die *top);
void split_unit_close(struct split_unit *unit);

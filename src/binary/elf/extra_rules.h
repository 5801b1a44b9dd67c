// Gathers the unwind rules of a binary that .eh_frame_hdr does not lead to: those of an .eh_frame
// without that index, of .debug_frame, and of Go's function table.
#pragma once
#include "binary/elf/elf_image.h"
#include "unwind/rule_table.h"

// `debug` may be empty. NULL if there are no such rules; else the caller frees the table.
struct rule_table *extra_rules_gather(const struct elf_image *image, const struct elf_image *debug);

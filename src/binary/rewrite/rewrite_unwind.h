// Unwind tables for a rewritten file. Debuggers read only one .eh_frame, so the file's own entries
// are copied, and those for the trampolines are put behind them.
#pragma once
#include "base/buffer.h"
#include "binary/elf/elf_image.h"
#include "wire/plan.h"

// `address` is where `frames` will be loaded; `header` goes right behind it.
MUST_USE struct error *unwind_tables_rewrite(const struct elf_image *image, const struct plan *plan,
                                             uint64_t address, struct buffer *frames,
                                             struct buffer *header);

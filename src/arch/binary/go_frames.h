// Call frame instructions for Go's functions, whose table tells only the sizes of their frames.
#pragma once
#include "base/buffer.h"

#define GO_CFI_DATA_SCALE (-8)

extern const struct bytes go_cfi_at_entry;
// For a function that switches stacks.
extern const struct bytes go_cfi_by_frame_pointer;
// Appends the row for a frame of that size.
void go_cfi_write_frame(struct buffer *out, uint64_t frame_bytes);

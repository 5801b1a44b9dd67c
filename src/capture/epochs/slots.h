// The only parts of a capture that are overwritten. Readers can do without them.
//
// The first chunk is a slot with the root: where the newest chunk of the index is, and two further
// slots. Those take turns holding the draft: all that is new since the last epoch and is not worth
// appending twice a second. Whoever meets a half-written one takes the other.
#pragma once
#include "capture/chunk.h"

#define DRAFT_SLOTS 2

struct root {
    uint64_t index, drafts[DRAFT_SLOTS]; // offsets in the capture; 0 is none
};

#define ROOT_BYTES (8 * (1 + DRAFT_SLOTS))

void root_encode(const struct root *root, uint8_t bytes[ROOT_BYTES]);
// All zero if the capture, which begins at `start`, has none.
struct root root_read(int fd, uint64_t start);

// A draft is a whole chunk inside its slot. Its first time is the capture's size when it was
// written, and its last time is that of a mark.
struct draft {
    uint64_t size_bytes, settled_ns;
    struct buffer content;
};

// The newer of the two that are whole. It has no size if there is none.
struct draft draft_read(int fd, uint64_t start, const struct root *root);

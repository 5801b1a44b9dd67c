// Reads what a capture has beside its events: the catalog, and the list of its epochs.
#pragma once
#include "capture/reader.h"

// Follows the index, and visits each chunk only behind its end, or if it is missing or damaged.
// `end` is that of the capture in its file, or 0 for the file's own. Gives the state of the first
// chunk that cannot be read.
enum chunk_state capture_read_contents(struct capture *capture, uint64_t end);

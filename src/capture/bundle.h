// A bundle is one file that holds the captures of a run, each behind its size. One without epochs
// gets the totals of its events into its catalog.
#pragma once
#include "base/progress_meter.h"
#include "capture/reader.h"

struct file_range {
    uint64_t start, end;
};

// A capture as it goes into a bundle: new bytes, and then parts of its own file.
struct bundle_member {
    const struct capture *capture;
    struct buffer head;
    VEC(struct file_range) copied;
    uint64_t bytes; // in all
};

// On failure, it leaves the cause in errno.
MUST_USE bool bundle_write_header(int fd);

// Free it even on failure.
MUST_USE struct error *bundle_member_make(struct bundle_member *member, struct capture *capture);
// Advances `progress` by its bytes.
MUST_USE struct error *bundle_member_write(const struct bundle_member *member, int fd,
                                           const char *path, struct progress_meter *progress);
void bundle_member_free(struct bundle_member *member);

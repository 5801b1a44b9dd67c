// Opens captures and runs.
#pragma once
#include "base/error.h"
#include "capture/facts.h"
#include "capture/merger.h"

struct clock_correction {
    uint64_t from_ns; // by the capture's own clock
    int64_t ns;
};

struct capture {
    char *path;
    int fd;
    bool owns_fd;
    struct catalog catalog;
    uint64_t first_chunk, readable_end; // offsets in the file
    uint64_t start_ns, end_ns;
    bool complete;       // it has its end mark
    bool being_recorded; // its recorder still holds it
    bool replayed, aligned;
    uint64_t damaged_chunks;
    uint64_t shift_ns;                        // from its clock to the run's
    VEC(struct clock_correction) corrections; // on top of that, where its clock drifts
};

// Reads the catalog. What is damaged or missing at the end becomes a note in it.
MUST_USE struct error *capture_open(struct capture *capture, const char *path);
void capture_close(struct capture *capture);

static inline uint64_t capture_run_ns(const struct capture *capture, uint64_t ns)
{
    size_t rank = VEC_RANK(capture->corrections, from_ns, ns);
    return ns + capture->shift_ns + (rank ? (uint64_t)capture->corrections.items[rank - 1].ns : 0);
}

// A run is a folder of captures, one of them, or a bundle. Opening more adds to it.
typedef VEC(struct capture) capture_vec;
MUST_USE struct error *run_open(capture_vec *run, const char *path);
void run_close(capture_vec *run);

// The steps of run_open. The run's clock is that of the capture that began first.
MUST_USE struct error *run_list_files(const char *path, text_vec *files);
MUST_USE struct error *run_add_file(capture_vec *run, const char *path);
void run_shift_by_calendar(capture_vec *run);

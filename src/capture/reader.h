// Opens a capture, and streams its events in the order of time.
#pragma once
#include "base/error.h"
#include "capture/facts.h"
#include "capture/merger.h"

struct capture {
    char *path;
    int fd;
    struct catalog catalog;
    uint64_t readable_bytes;
    uint64_t start_ns, end_ns;
    bool complete;       // it has its end mark
    bool being_recorded; // its recorder still holds it
    uint64_t damaged_chunks;
};

// Reads the catalog. What is damaged or missing at the end becomes a note in it.
MUST_USE struct error *capture_open(struct capture *capture, const char *path);
void capture_close(struct capture *capture);

void capture_replay(struct capture *capture, struct event_sink sink);

// A run is a folder of captures, or one of them.
typedef VEC(struct capture) capture_vec;
MUST_USE struct error *run_open(capture_vec *run, const char *path);
void run_close(capture_vec *run);
// What to add to a capture's times to put them on the clock of the one that began first.
uint64_t run_clock_shift(const capture_vec *run, const struct capture *capture);

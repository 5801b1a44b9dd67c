// What `kymo top` shows at one moment: excerpts of the views of a run's last seconds.
#pragma once
#include "analysis/table.h"
#include "base/map.h"

enum { PANE_FUNCTIONS, PANE_WAITS, PANE_RANKS, PANE_IO, PANE_FINDINGS, PANE_THREADS, PANES };

// Minor columns show only when a row is opened. One named `stack` has frames between semicolons.
struct pane {
    char title[48];
    struct table table;
};

struct frame {
    char *heading;
    bool has_ended; // so there will be no other
    struct pane panes[PANES];
    struct error *error; // if set, all else is empty
};

// A capture has I/O only as totals of the whole run, so each frame compares with an earlier one.
struct io_history {
    struct io_reading {
        uint64_t ns; // since the run's start
        struct table files;
    } older, newer;
};

// Never NULL.
struct frame *frame_read(const char *run, uint64_t window_ns, struct io_history *history);
void frame_free(struct frame *frame);
void io_history_free(struct io_history *history);

// Lays a frame out on the screen, and does what the keys ask for.
#pragma once
#include <stdio.h>

#include "cli/top/frame.h"

struct display {
    struct frame *frame; // NULL until the first has been read
    uint64_t window_ns;
    bool is_paused, is_zoomed;
    size_t focus; // a pane
    struct pane_view {
        size_t row, first_row; // the selected one, and the first that is shown
        const char *sort;      // a column; NULL for the pane's own order
    } views[PANES];
    text_vec details; // the lines of the row that is open
    size_t first_detail;
    size_t page_rows; // as last drawn
};

// Takes over the frame.
void display_set_frame(struct display *display, struct frame *frame);
void display_draw(struct display *display);
// False if the key asks to quit.
bool display_take_key(struct display *display, int key);
void display_free(struct display *display);

// As plain text, with the first rows of each pane.
void frame_print(FILE *out, struct frame *frame);

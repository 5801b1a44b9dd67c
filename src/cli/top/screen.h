// The whole terminal as lines of text, through ncurses. It is restored on every way out: by
// screen_close, by Ctrl-Z, and by any signal that ends the process.
#pragma once
#include "base/error.h"

enum line_style { STYLE_PLAIN, STYLE_BOLD, STYLE_UNDERLINED, STYLE_REVERSED };

// Beside characters.
enum {
    PRESSED_NOTHING = -1,
    PRESSED_UP = 256,
    PRESSED_DOWN,
    PRESSED_LEFT,
    PRESSED_RIGHT,
    PRESSED_PAGE_UP,
    PRESSED_PAGE_DOWN,
    PRESSED_HOME,
    PRESSED_END,
    PRESSED_BACK_TAB,
    PRESSED_OTHER
};

struct screen_size {
    unsigned lines, columns;
};

MUST_USE struct error *screen_open(void);
void screen_close(void);

// Begins a new picture, which screen_show puts on the terminal.
struct screen_size screen_begin(void);
// `text` may hold any bytes. It is cut to the width, less that of `right`, which may be NULL.
void screen_put(unsigned line, enum line_style style, const char *text, const char *right);
void screen_show(void);
// Does not wait. A resize counts as PRESSED_OTHER.
int screen_read_key(void);

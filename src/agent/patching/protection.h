// Makes a program's text writable for a moment, and then leaves each page as it was. The program
// may have changed some, to write to them itself.
#pragma once
#include "bare/compiler.h"

// Text in more pieces than this is left alone.
#define MAX_TEXT_PIECES 16

struct opened_text {
    unsigned count;
    struct text_piece {
        uint64_t start, end;
        int protection;
    } pieces[MAX_TEXT_PIECES];
};

// Asks the kernel how the pages are protected. On false, nothing has changed.
MUST_USE bool protection_open(struct opened_text *text, uint64_t start, uint64_t end);
// For pages whose protection is known.
MUST_USE bool protection_open_as(struct opened_text *text, uint64_t start, uint64_t end,
                                 int protection);
void protection_close(const struct opened_text *text);

// Before the program's own mprotect, which must not come between an open and its close.
void protection_will_change(uint64_t start, uint64_t size);
// Whether the program has changed the protection of any text. It may again at any moment, so
// patching is then safe only while its threads are stopped.
bool protection_is_in_use(void);

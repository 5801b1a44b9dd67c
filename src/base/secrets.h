// Keeps passwords, tokens and keys out of what kymo writes, since captures and reports get mailed.
//
// A value that has been hidden once, or that kymo's own environment has under a secret's name, is
// also hidden wherever it comes again. So only one thread may call these functions.
#pragma once
#include "base/buffer.h"

#define SECRET_HIDDEN "(hidden)"

// The same words, with SECRET_HIDDEN in the place of each secret. Each word ends with a zero.
text_vec secrets_hide_words(struct bytes words);
// Like secrets_hide_words, with the words joined by spaces.
char *secrets_hide_packed_command(struct bytes words);
// Like secrets_hide_packed_command, for an argv.
char *secrets_hide_command(char *const *words);
// For a text that may be, or may quote, a command, an address or a call with its arguments.
char *secrets_hide_text(const char *text);
// For one word, such as a thread's name. It is fast for one that comes again.
char *secrets_hide_word(const char *text);
// Whether a variable or parameter of this name is likely to hold a secret.
bool secrets_go_by(const char *name);

// One call of a function, whose arguments are hidden in their order. Only `function` needs to be
// set.
struct secrets_call {
    uint32_t function;
    bool is_after_label; // the argument before was a secret's name
};

char *secrets_hide_argument(struct secrets_call *call, const char *name, struct bytes value);

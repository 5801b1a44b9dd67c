// Config files as people save them.
#pragma once
#include "bare/cursor.h"
#include "base/error.h"

// Gives UTF-8 with plain line ends, from that or UTF-16, with or without a byte-order mark. The
// caller frees it.
MUST_USE struct error *config_text_decode(struct bytes content, const char *path, char **text);
MUST_USE struct error *config_text_read(const char *path, char **text);
// Finds the value in what follows a name: without blanks around it, quotes, or a comment after it.
MUST_USE struct error *config_text_value(char *rest, char **value);
char *text_trimmed(char *text);

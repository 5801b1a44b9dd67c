// Reads config files, whatever line ends and byte-order mark an editor gave them.
#pragma once
#include "bare/cursor.h"
#include "base/error.h"

// Converts UTF-8, or UTF-16 with its byte-order mark, to UTF-8 with \n for line ends. The caller
// frees `text`.
MUST_USE struct error *config_text_decode(struct bytes content, const char *path, char **text);
MUST_USE struct error *config_text_read(const char *path, char **text);
// Finds the value in what follows a name: without blanks around it, quotes, or a comment after it.
MUST_USE struct error *config_text_value(char *rest, char **value);
char *text_trimmed(char *text);

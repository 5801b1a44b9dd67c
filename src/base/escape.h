// Names and paths can hold any bytes. These functions make them safe to print.
#pragma once
#include <stdio.h>

#include "base/buffer.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

// The length of the well-formed UTF-8 character at `text`, or 0.
size_t character_bytes(const char *text);

// Appends `text`, with a question mark for each control character and malformed byte.
void escape_for_terminal(struct buffer *out, const char *text);
// Prints `text`, escaped for a terminal, and a newline.
void print_line(FILE *out, const char *text);
// Appends `text`, with a replacement character for each malformed byte.
void escape_as_utf8(struct buffer *out, const char *text);

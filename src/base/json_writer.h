// Writes JSON as it comes, with commas where they belong. Documents that are also read or changed,
// as Omnitrace's are, are built with Jansson instead.
//
// Each value takes the `key` that it has in an object, or NULL elsewhere.
#pragma once
#include <stdio.h>

#include "bare/compiler.h"

// Only `out` needs to be set.
struct json_writer {
    FILE *out;
    bool is_spaced; // a blank follows each comma and colon
    size_t written_bytes;
    bool needs_comma, needs_line;
};

void json_begin_object(struct json_writer *json, const char *key);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json, const char *key);
void json_end_array(struct json_writer *json);
// Puts the next value or closing bracket on a new line.
void json_break_line(struct json_writer *json);

// Writes a valid string whatever the bytes are, which is also safe inside an HTML script element.
void json_put_text(struct json_writer *json, const char *key, const char *text);
void json_put_number(struct json_writer *json, const char *key, uint64_t value);
void json_put_signed(struct json_writer *json, const char *key, int64_t value);
// Writes `digits` significant digits, or null if the value is not finite.
void json_put_real(struct json_writer *json, const char *key, double value, int digits);
// Like json_put_real, with as many digits as it takes to read the same value back.
void json_put_double(struct json_writer *json, const char *key, double value);
void json_put_flag(struct json_writer *json, const char *key, bool value);
void json_put_null(struct json_writer *json, const char *key);

#include "base/json_writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#include "base/escape.h"
#include "base/units.h"

static void write_bytes(struct json_writer *json, const char *bytes, size_t size)
{
    json->written_bytes += fwrite_unlocked(bytes, 1, size, json->out);
}

static void write_plain(struct json_writer *json, const char *text)
{
    write_bytes(json, text, strlen(text));
}

static PRINTF_LIKE(2) void write_formatted(struct json_writer *json, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int size = vfprintf(json->out, format, values);
    va_end(values);
    json->written_bytes += size > 0 ? (size_t)size : 0;
}

// Control characters would act on a terminal, and "</" or "<!" on the script element around it.
static bool needs_unicode_escape(const uint8_t *at)
{
    return *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0) ||
           (*at == '<' && (at[1] == '/' || at[1] == '!'));
}

static void write_quoted(struct json_writer *json, const char *text)
{
    write_plain(json, "\"");
    const char *unwritten = text;
    for (size_t size; *text; text += MAX(size, 1)) {
        size = character_bytes(text);
        bool needs_backslash = *text == '"' || *text == '\\';
        if (size && !needs_backslash && !needs_unicode_escape((const uint8_t *)text))
            continue;
        write_bytes(json, unwritten, (size_t)(text - unwritten));
        unwritten = text + MAX(size, 1);
        if (needs_backslash)
            write_formatted(json, "\\%c", *text);
        else
            write_formatted(json, "\\u%04x", size ? (uint8_t)text[size - 1] : 0xfffdu);
    }
    write_plain(json, unwritten);
    write_plain(json, "\"");
}

static void begin_value(struct json_writer *json, const char *key)
{
    if (json->needs_comma)
        write_plain(json, json->is_spaced && !json->needs_line ? ", " : ",");
    if (json->needs_line)
        write_plain(json, "\n");
    if (key) {
        write_quoted(json, key);
        write_plain(json, json->is_spaced ? ": " : ":");
    }
    json->needs_comma = true;
    json->needs_line = false;
}

static void begin_container(struct json_writer *json, const char *key, const char *bracket)
{
    begin_value(json, key);
    write_plain(json, bracket);
    json->needs_comma = false;
}

static void end_container(struct json_writer *json, const char *bracket)
{
    if (json->needs_line)
        write_plain(json, "\n");
    write_plain(json, bracket);
    json->needs_comma = true;
    json->needs_line = false;
}

void json_begin_object(struct json_writer *json, const char *key)
{
    begin_container(json, key, "{");
}

void json_end_object(struct json_writer *json)
{
    end_container(json, "}");
}

void json_begin_array(struct json_writer *json, const char *key)
{
    begin_container(json, key, "[");
}

void json_end_array(struct json_writer *json)
{
    end_container(json, "]");
}

void json_break_line(struct json_writer *json)
{
    json->needs_line = true;
}

void json_put_text(struct json_writer *json, const char *key, const char *text)
{
    begin_value(json, key);
    write_quoted(json, text);
}

void json_put_number(struct json_writer *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    write_formatted(json, "%" PRIu64, value);
}

void json_put_signed(struct json_writer *json, const char *key, int64_t value)
{
    begin_value(json, key);
    write_formatted(json, "%" PRId64, value);
}

void json_put_real(struct json_writer *json, const char *key, double value, int digits)
{
    begin_value(json, key);
    if (isfinite(value))
        write_formatted(json, "%.*g", digits, value);
    else
        write_plain(json, "null");
}

void json_put_double(struct json_writer *json, const char *key, double value)
{
    begin_value(json, key);
    write_plain(json, isfinite(value) ? format_double(value).text : "null");
}

void json_put_flag(struct json_writer *json, const char *key, bool value)
{
    begin_value(json, key);
    write_plain(json, value ? "true" : "false");
}

void json_put_null(struct json_writer *json, const char *key)
{
    begin_value(json, key);
    write_plain(json, "null");
}

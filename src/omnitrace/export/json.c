#include "omnitrace/export/json.h"

#include <stdarg.h>

#include "base/escape.h"

json_t *json_text(const char *text)
{
    SCOPED_BUFFER(clean);
    escape_as_utf8(&clean, text);
    return json_string(buffer_text(&clean));
}

void json_print(FILE *out, const json_t *json)
{
    json_dumpf(json, out, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    fputc('\n', out);
}

json_t *json_at(const json_t *json, ...)
{
    va_list keys;
    va_start(keys, json);
    for (const char *key; (key = va_arg(keys, const char *));)
        json = json_object_get(json, key);
    va_end(keys);
    return (json_t *)json;
}

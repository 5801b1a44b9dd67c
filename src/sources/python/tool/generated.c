#include "sources/python/tool/generated.h"

#include <string.h>

#include "bare/hash.h"
#include "bare/text.h"

// A program that compiles a function for each request would otherwise add rows without end.
#define MOST_FINGERPRINTS 4096
// Six hexadecimal digits, since it becomes part of a name.
#define FINGERPRINT_VALUES 0xffffff
// Constants rarely differ only deeper than this, and the stack may be small.
#define MOST_NESTING 8

bool code_is_generated(object *code)
{
    OWNED object *file = attribute_of(code, "co_filename");
    return *text_of(file) == '<' && !text_after(text_of(file), "<frozen ");
}

// Python's own hash of a text differs from process to process.
static uint64_t hash_of(object *value, unsigned depth)
{
    static const char *const parts[] = {"co_code", "co_names", "co_varnames", "co_consts"};
    if (!value || depth > MOST_NESTING)
        return 0;
    if (type_of(value) == &PyUnicode_Type)
        return hash_bytes(text_of(value), strlen(text_of(value)));
    if (type_of(value) == &PyBytes_Type)
        return hash_bytes(PyBytes_AsString(value), (size_t)PyBytes_Size(value));
    if (type_of(value) == &PyLong_Type || type_of(value) == &PyBool_Type ||
        type_of(value) == &PyFloat_Type) {
        double number = PyFloat_AsDouble(value);
        PyErr_Clear();
        return hash_bytes(&number, sizeof number);
    }
    uint64_t hash = 1;
    for (ssize_t i = 0; type_of(value) == &PyTuple_Type && i < PyTuple_Size(value); i++)
        hash = hash_word(hash + hash_of(PyTuple_GetItem(value, i), depth + 1));
    for (size_t i = 0; type_of(value) == &PyCode_Type && i < COUNT_OF(parts); i++) {
        OWNED object *part = attribute_of(value, parts[i]);
        hash = hash_word(hash + hash_of(part, depth + 1));
    }
    return hash;
}

uint32_t code_fingerprint(object *code)
{
    static uint32_t given[2 * MOST_FINGERPRINTS], count; // a hash set
    uint32_t fingerprint = (uint32_t)(hash_of(code, 0) % FINGERPRINT_VALUES) + 1,
             slot = fingerprint % COUNT_OF(given);
    while (given[slot] && given[slot] != fingerprint)
        slot = (slot + 1) % COUNT_OF(given);
    if (!given[slot] && count < MOST_FINGERPRINTS) {
        given[slot] = fingerprint;
        count++;
    }
    return given[slot];
}

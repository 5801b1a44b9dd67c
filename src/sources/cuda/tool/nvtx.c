// NVTX's ranges and marks. Each binary that uses it has its own table, and asks us to fill it.
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "agent/api/device_api.h"

#define TEXT_BYTES 512

enum { EXPORT_CALLBACKS = 1, MODULE_CORE = 1, MODULE_DOMAINS = 5 };
enum { MESSAGE_BYTES = 1, MESSAGE_WIDE, MESSAGE_REGISTERED };

struct attributes {
    uint16_t version, size;
    uint32_t unused[5];
    uint64_t payload;
    int32_t message_type;
    const void *message;
};

struct callbacks {
    size_t size;
    int (*get_table)(int module, void ****table, unsigned *size);
};

struct text {
    char bytes[TEXT_BYTES];
};

static __thread int depth;

static const char *from_wide(const wchar_t *wide, struct text *text)
{
    char *at = text->bytes;
    for (; wide && *wide && at + 5 < text->bytes + TEXT_BYTES; wide++) {
        uint32_t code = (uint32_t)*wide;
        int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *at++ = (char)(more ? 0xff80u >> more | code >> 6 * more : code);
        while (more--)
            *at++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    }
    *at = '\0';
    return text->bytes;
}

static const char *from_bytes(const char *name, UNUSED struct text *text)
{
    return name ? name : "(null)";
}

static const char *from_attributes(const struct attributes *attributes, struct text *text)
{
    int type = attributes && attributes->size >= sizeof *attributes ? attributes->message_type : 0;
    return type == MESSAGE_WIDE ? from_wide(attributes->message, text)
                                : from_bytes(type == MESSAGE_BYTES || type == MESSAGE_REGISTERED
                                                 ? attributes->message
                                                 : NULL,
                                             text);
}

static int mark(const char *name)
{
    kymo_source_instant(NAME_MARKER, name, NULL, 0);
    return 0;
}

// Even numbers, since ROCTx's are odd.
static uint64_t start(const char *name)
{
    static uint64_t last_id;
    uint64_t id = FETCH_ADD(last_id, 2) + 2;
    kymo_source_range_begin(id, name);
    return id;
}

static int push(const char *name)
{
    kymo_source_push(SPAN_MARKER, NAME_MARKER, name, NULL, 0);
    return depth++;
}

static int pop(void)
{
    if (!depth)
        return -1;
    kymo_source_pop(SPAN_MARKER);
    return --depth;
}

#define FORM(result, action, form, type)             \
    static result action##_##form(type argument)     \
    {                                                \
        struct text text;                            \
        return action(from_##form(argument, &text)); \
    }
#define FORMS(result, action)                                                             \
    FORM(result, action, attributes, const struct attributes *)                           \
    FORM(result, action, bytes, const char *)                                             \
    FORM(result, action, wide, const wchar_t *)                                           \
    static result action##_in_domain(UNUSED void *domain, const struct attributes *given) \
    {                                                                                     \
        return action##_attributes(given);                                                \
    }

FORMS(int, mark)
FORMS(uint64_t, start)
FORMS(int, push)

static void end_in_domain(UNUSED void *domain, uint64_t id)
{
    kymo_source_range_end(id);
}

// The handle of a string is its copy.
static char *register_bytes(UNUSED void *domain, const char *name)
{
    return strdup(from_bytes(name, NULL));
}

static char *register_wide(UNUSED void *domain, const wchar_t *name)
{
    return strdup(from_wide(name, &(struct text){0}));
}

static void *create_domain(void)
{
    static char any;
    return &any;
}

static bool fill(const struct callbacks *callbacks, int module, void *const *ours, size_t count)
{
    void ***table = NULL;
    unsigned size = 0;
    if (!callbacks->get_table(module, &table, &size))
        return false;
    for (size_t i = 0; i < MIN(count, size); i++)
        if (ours[i] && table[i])
            *table[i] = ours[i];
    return true;
}

EXPORTED int InitializeInjectionNvtx2(const void *(*get_export)(uint32_t id));
int InitializeInjectionNvtx2(const void *(*get_export)(uint32_t id))
{
    static void
        *const core[] = {NULL,
                         mark_attributes,
                         mark_bytes,
                         mark_wide,
                         start_attributes,
                         start_bytes,
                         start_wide,
                         kymo_source_range_end,
                         push_attributes,
                         push_bytes,
                         push_wide,
                         pop},
               *const domains[] = {
                   NULL, mark_in_domain,        start_in_domain, end_in_domain, push_in_domain,
                   pop,  [10] = register_bytes, register_wide,   create_domain, create_domain};
    const struct callbacks *callbacks = get_export(EXPORT_CALLBACKS);
    if (!callbacks || !fill(callbacks, MODULE_CORE, core, COUNT_OF(core)))
        return 0;
    fill(callbacks, MODULE_DOMAINS, domains, COUNT_OF(domains));
    return 1;
}

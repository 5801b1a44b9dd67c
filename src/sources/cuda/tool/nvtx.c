// NVTX's ranges and marks. Each binary that uses it has its own table, and asks us to fill it.
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "agent/api/device_api.h"

#define TEXT_BYTES 512
// What a push and a pop give without a tool, too.
#define DEPTH_NOT_TRACKED (-2)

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

// There is one for each text, however often the program asks.
struct handle {
    const char *text;
    unsigned stack; // the kind of span for a domain of this name
};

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
    if (type == MESSAGE_REGISTERED && attributes->message)
        return ((const struct handle *)attributes->message)->text;
    return type == MESSAGE_WIDE
               ? from_wide(attributes->message, text)
               : from_bytes(type == MESSAGE_BYTES ? attributes->message : NULL, text);
}

static int mark(UNUSED const struct handle *domain, const char *name)
{
    kymo_source_instant(NAME_MARKER, name, NULL, 0);
    return 0;
}

// Even numbers, since ROCTx's are odd.
static uint64_t start(UNUSED const struct handle *domain, const char *name)
{
    static uint64_t last_id;
    uint64_t id = FETCH_ADD(last_id, 2) + 2;
    kymo_source_range_begin(id, name);
    return id;
}

static int push(const struct handle *domain, const char *name)
{
    kymo_source_push(domain ? domain->stack : SPAN_MARKER, NAME_MARKER, name, NULL, 0);
    return DEPTH_NOT_TRACKED;
}

static int pop_in_domain(const struct handle *domain)
{
    kymo_source_pop(domain ? domain->stack : SPAN_MARKER);
    return DEPTH_NOT_TRACKED;
}

static int pop(void)
{
    return pop_in_domain(NULL);
}

#define FORM(result, action, form, type)                   \
    static result action##_##form(type argument)           \
    {                                                      \
        struct text text;                                  \
        return action(NULL, from_##form(argument, &text)); \
    }
#define FORMS(result, action)                                                                     \
    FORM(result, action, attributes, const struct attributes *)                                   \
    FORM(result, action, bytes, const char *)                                                     \
    FORM(result, action, wide, const wchar_t *)                                                   \
    static result action##_in_domain(const struct handle *domain, const struct attributes *given) \
    {                                                                                             \
        struct text text;                                                                         \
        return action(domain, from_attributes(given, &text));                                     \
    }

FORMS(int, mark)
FORMS(uint64_t, start)
FORMS(int, push)

static void end_in_domain(UNUSED void *domain, uint64_t id)
{
    kymo_source_range_end(id);
}

static int compare_handles(const void *left, const void *right)
{
    return strcmp(((const struct handle *)left)->text, ((const struct handle *)right)->text);
}

// NULL without memory, which stands for the default domain or for no text.
static const struct handle *handle_bytes(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *handles;
    static unsigned last_stack = SPAN_MARKER;
    name = from_bytes(name, NULL);
    size_t size = strlen(name) + 1;
    struct handle *fresh = malloc(sizeof *fresh + size);
    if (!fresh)
        return NULL;
    fresh->text = memcpy(fresh + 1, name, size);
    pthread_mutex_lock(&lock);
    struct handle **found = tsearch(fresh, &handles, compare_handles),
                  *handle = found ? *found : NULL;
    if (handle == fresh)
        fresh->stack = ++last_stack;
    else
        free(fresh);
    pthread_mutex_unlock(&lock);
    return handle;
}

static const struct handle *handle_wide(const wchar_t *name)
{
    return handle_bytes(from_wide(name, &(struct text){0}));
}

static const struct handle *register_bytes(UNUSED void *domain, const char *name)
{
    return handle_bytes(name);
}

static const struct handle *register_wide(UNUSED void *domain, const wchar_t *name)
{
    return handle_wide(name);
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
    static void *const core[] = {NULL,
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
                           NULL,           mark_in_domain, start_in_domain,       end_in_domain,
                           push_in_domain, pop_in_domain,  [10] = register_bytes, register_wide,
                           handle_bytes,   handle_wide};
    const struct callbacks *callbacks = get_export(EXPORT_CALLBACKS);
    if (!callbacks || !fill(callbacks, MODULE_CORE, core, COUNT_OF(core)))
        return 0;
    fill(callbacks, MODULE_DOMAINS, domains, COUNT_OF(domains));
    return 1;
}

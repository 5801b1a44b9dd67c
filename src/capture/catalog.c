#include "capture/catalog.h"

#include <stdarg.h>
#include <stdio.h>

// More than anyone reads, and a bound on a program that provokes new ones for ever.
#define MAX_NOTES 200

// What a field holds, if not an item of the kind with that number.
enum { ITEM_NUMBER = ITEM_KIND_COUNT, ITEM_DOUBLE = ITEM_NUMBER, ITEM_STRING, ITEM_EARLIER };

struct field {
    uint8_t holds;
    uint8_t width; // more than 1 for an array, and 0 after the last field
};

#define FIELD(what, name) \
    {.holds = ITEM_##what, .width = sizeof(struct { uint64_t name; }) / sizeof(uint64_t)},
#define ITEM_LAYOUT(kind, type)                              \
    {.width = sizeof(struct type##_item) / sizeof(uint64_t), \
     .fields = (const struct field[]){kind##_FIELDS(FIELD){0}}},
static const struct {
    size_t width;
    const struct field *fields;
} layouts[ITEM_KIND_COUNT] = {ITEM_KINDS(ITEM_LAYOUT)};

#define ITEM_ALTERNATIVE(kind, type) struct type##_item type;
#define MAX_ITEM_WIDTH (sizeof(union {ITEM_KINDS(ITEM_ALTERNATIVE)}) / sizeof(uint64_t))

// An entry is a code, then its sized body: a string's bytes, or an item's number and fields.
enum { CODE_STRING, CODE_FIRST_ITEM };

static uint64_t *fields_of(const struct catalog *catalog, enum item_kind kind, uint64_t id)
{
    return catalog->tables[kind].fields.items + id * layouts[kind].width;
}

uint32_t catalog_add(struct catalog *catalog, enum item_kind kind, const void *item)
{
    struct item_table *table = &catalog->tables[kind];
    VEC_REACH(table->fields, table->fields.count + layouts[kind].width - 1);
    if (item)
        memcpy(fields_of(catalog, kind, table->count), item,
               layouts[kind].width * sizeof(uint64_t));
    return table->count++;
}

void catalog_touch(struct catalog *catalog, enum item_kind kind, uint64_t id)
{
    if (id)
        map_put(&catalog->tables[kind].changed, id, 1);
}

void catalog_forget_saved(struct catalog *catalog)
{
    catalog->saved_strings = 0;
    for (enum item_kind kind = 0; kind < ITEM_KIND_COUNT; kind++) {
        catalog->tables[kind].saved = 1;
        map_free(&catalog->tables[kind].changed);
    }
}

void catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){0};
    for (enum item_kind kind = 0; kind < ITEM_KIND_COUNT; kind++)
        catalog_add(catalog, kind, NULL);
    catalog_forget_saved(catalog);
}

void catalog_free(struct catalog *catalog)
{
    strings_free(&catalog->strings);
    for (enum item_kind kind = 0; kind < ITEM_KIND_COUNT; kind++) {
        VEC_FREE(catalog->tables[kind].fields);
        map_free(&catalog->tables[kind].changed);
    }
    map_free(&catalog->functions_by_identity);
    map_free(&catalog->facts_by_name);
    map_free(&catalog->notes_by_text);
}

static uint64_t function_key(const struct function_item *function)
{
    return key_pair(function->name, function->module << 4 | function->kind % 16);
}

uint32_t catalog_function_at(struct catalog *catalog, const char *name, uint64_t module,
                             enum function_kind kind, uint64_t place)
{
    struct function_item function = {
        .name = catalog_string(catalog, name), .module = module, .kind = kind};
    uint64_t key = function_key(&function) ^ (place ? hash_bytes(&place, sizeof place) : 0);
    uint32_t id = (uint32_t)map_get(&catalog->functions_by_identity, key);
    if (!id)
        map_put(&catalog->functions_by_identity, key, id = function_add(catalog, function));
    return id;
}

uint32_t catalog_function(struct catalog *catalog, const char *name, uint64_t module,
                          enum function_kind kind)
{
    return catalog_function_at(catalog, name, module, kind, 0);
}

static uint64_t fact_key(const char *name)
{
    return hash_bytes(name, strlen(name));
}

static const struct fact_item *fact_find(const struct catalog *catalog, const char *name)
{
    return fact_at(catalog, map_get(&catalog->facts_by_name, fact_key(name)));
}

static struct fact_item *fact_place(struct catalog *catalog, const char *name)
{
    uint64_t id = map_get(&catalog->facts_by_name, fact_key(name));
    if (!id) {
        id = fact_add(catalog, (struct fact_item){.name = catalog_string(catalog, name)});
        map_put(&catalog->facts_by_name, fact_key(name), id);
    }
    return fact_edit(catalog, id);
}

uint64_t fact_value(const struct catalog *catalog, const char *name)
{
    return fact_find(catalog, name)->value;
}

const char *fact_text(const struct catalog *catalog, const char *name)
{
    return catalog_text(catalog, fact_find(catalog, name)->text);
}

void fact_set(struct catalog *catalog, const char *name, uint64_t value)
{
    if (fact_value(catalog, name) != value)
        fact_place(catalog, name)->value = value;
}

void fact_increase(struct catalog *catalog, const char *name, uint64_t amount)
{
    if (amount)
        fact_place(catalog, name)->value += amount;
}

void fact_set_text(struct catalog *catalog, const char *name, const char *text)
{
    uint32_t id = catalog_string(catalog, text);
    fact_place(catalog, name)->text = id;
}

void catalog_note(struct catalog *catalog, const char *format, ...)
{
    char sentence[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);

    bool has_room = note_count(catalog) <= MAX_NOTES ||
                    map_get(&catalog->notes_by_text, strings_find(&catalog->strings, sentence));
    uint32_t text =
        catalog_string(catalog, has_room ? sentence : "there were more notes than are kept");
    uint64_t id = map_get(&catalog->notes_by_text, text);
    if (!id)
        map_put(&catalog->notes_by_text, text,
                id = note_add(catalog, (struct note_item){.text = text}));
    note_edit(catalog, id)->count++;
}

static void encode_item(const struct catalog *catalog, enum item_kind kind, uint64_t id,
                        struct buffer *out)
{
    uint8_t body[(1 + MAX_ITEM_WIDTH) * VARINT_MAX_BYTES], *at = varint_write(body, id);
    const uint64_t *fields = fields_of(catalog, kind, id);
    size_t width = layouts[kind].width;
    while (width && !fields[width - 1])
        width--;
    for (size_t i = 0; i < width; i++)
        at = varint_write(at, fields[i]);
    buffer_varint(out, CODE_FIRST_ITEM + kind);
    buffer_sized(out, body, (size_t)(at - body));
}

bool catalog_encode_new(struct catalog *catalog, struct buffer *out, size_t limit_bytes)
{
    out->count = 0;
    while (catalog->saved_strings < catalog->strings.texts.count && out->count < limit_bytes) {
        const char *text = catalog_text(catalog, ++catalog->saved_strings);
        buffer_varint(out, CODE_STRING);
        buffer_sized(out, text, strlen(text));
    }
    for (enum item_kind kind = 0; kind < ITEM_KIND_COUNT; kind++) {
        struct item_table *table = &catalog->tables[kind];
        while (table->saved < table->count && out->count < limit_bytes)
            encode_item(catalog, kind, table->saved++, out);
    }
    return out->count > 0;
}

void catalog_encode_changed(const struct catalog *catalog, struct buffer *out)
{
    for (enum item_kind kind = 0; kind < ITEM_KIND_COUNT; kind++) {
        const struct map *changed = &catalog->tables[kind].changed;
        for (size_t i = 0; i < changed->capacity; i++)
            if (changed->entries[i].value)
                encode_item(catalog, kind, changed->entries[i].key, out);
    }
}

bool catalog_encode(struct catalog *catalog, struct buffer *out, size_t limit_bytes)
{
    catalog_encode_new(catalog, out, limit_bytes);
    for (enum item_kind kind = 0; kind < ITEM_KIND_COUNT; kind++) {
        struct item_table *table = &catalog->tables[kind];
        struct map left = {0};
        for (size_t i = 0; i < table->changed.capacity; i++) {
            const struct map_entry *entry = &table->changed.entries[i];
            if (entry->value && out->count < limit_bytes)
                encode_item(catalog, kind, entry->key, out);
            else if (entry->value)
                map_put(&left, entry->key, 1);
        }
        map_free(&table->changed);
        table->changed = left;
    }
    return out->count > 0;
}

static bool decode_item(struct catalog *catalog, enum item_kind kind, struct cursor in)
{
    uint64_t id = cursor_varint(&in);
    if (!id || id > catalog->tables[kind].count)
        return false;
    if (id == catalog->tables[kind].count)
        catalog_add(catalog, kind, NULL);
    uint64_t *fields = fields_of(catalog, kind, id);
    for (size_t i = 0; i < layouts[kind].width; i++)
        fields[i] = cursor_left(&in) ? cursor_varint(&in) : 0;
    return !in.failed;
}

bool catalog_decode(struct catalog *catalog, struct bytes encoded)
{
    struct cursor in = cursor_over(encoded);
    while (cursor_left(&in)) {
        uint64_t code = cursor_varint(&in);
        struct bytes body = cursor_sized(&in);
        size_t next_string = catalog->strings.texts.count + 1;
        if (in.failed)
            return false;
        if (code == CODE_STRING &&
            strings_add_part(&catalog->strings, (const char *)body.data, body.size) != next_string)
            return false;
        if (code != CODE_STRING && code < CODE_FIRST_ITEM + ITEM_KIND_COUNT &&
            !decode_item(catalog, (enum item_kind)(code - CODE_FIRST_ITEM), cursor_over(body)))
            return false;
    }
    return true;
}

static void clear_bad_references(struct catalog *catalog, enum item_kind kind, uint64_t id)
{
    uint64_t *value = fields_of(catalog, kind, id);
    for (const struct field *field = layouts[kind].fields; field->width; field++) {
        uint64_t *end = value + field->width;
        uint64_t limit = field->holds < ITEM_KIND_COUNT ? catalog->tables[field->holds].count
                         : field->holds == ITEM_EARLIER ? id
                                                        : catalog->strings.texts.count + 1;
        for (; field->holds != ITEM_NUMBER && value < end; value++)
            *value = *value < limit ? *value : 0;
        value = end;
    }
}

void catalog_settle(struct catalog *catalog)
{
    for (enum item_kind kind = 0; kind < ITEM_KIND_COUNT; kind++)
        for (uint64_t id = 1; id < catalog->tables[kind].count; id++)
            clear_bad_references(catalog, kind, id);
    for (uint32_t id = 1; id < function_count(catalog); id++)
        map_put(&catalog->functions_by_identity, function_key(function_at(catalog, id)), id);
    for (uint32_t id = 1; id < fact_count(catalog); id++)
        map_put(&catalog->facts_by_name,
                fact_key(catalog_text(catalog, fact_at(catalog, id)->name)), id);
}

#include "export/timeline/names.h"

#include "analysis/summaries/known_function.h"
#include "bare/python_events.h"
#include "export/timeline/states.h"

// A wide screen shows no more, and C++ has names of many kilobytes.
#define MOST_NAME_BYTES 200

void json_put_name(struct json_writer *json, const char *key, const char *text)
{
    SCOPED_MEMORY char *cut =
        strlen(text) > MOST_NAME_BYTES ? text_format("%.*s ...", MOST_NAME_BYTES, text) : NULL;
    json_put_text(json, key, cut ? cut : text);
}

static void begin_entry(struct json_writer *json, uint64_t key)
{
    json_begin_array(json, NULL);
    json_put_number(json, NULL, key);
}

// Each is its caller and its own functions, of which the inlined ones come first.
static void write_stacks(struct name_table *table, const struct catalog *catalog,
                         struct json_writer *json)
{
    SCOPED(map_free) struct map written = {0};
    json_begin_array(json, "stacks");
    for (size_t i = 0; i < table->stacks.capacity; i++) {
        const struct map_entry *entry = &table->stacks.entries[i];
        for (uint64_t id = entry->value ? entry->key / 2 : 0; id && !map_get(&written, id);
             id = stack_at(catalog, id)->caller) {
            const struct stack_item *stack = stack_at(catalog, id);
            map_put(&written, id, 1);
            begin_entry(json, id);
            json_put_number(json, NULL, stack->caller);
            for (uint64_t frame = location_at(catalog, stack->location)->frame; frame;
                 frame = frame_at(catalog, frame)->inlined_into) {
                uint32_t name = box_name(NAME_OF_FUNCTION, frame_at(catalog, frame)->function);
                map_put(&table->names, name, 1);
                json_put_number(json, NULL, name);
            }
            json_end_array(json);
        }
    }
    json_end_array(json);
}

const char *function_style(const struct catalog *catalog, uint64_t id)
{
    const struct function_item *item = function_at(catalog, id);
    enum lane_state state = lane_state_of_function(catalog, id);
    if (state != LANE_RUNNING || item->kind == FUNCTION_WAIT)
        return lane_state_name(item->kind == FUNCTION_WAIT ? LANE_BLOCKED : state);
    if (item->kind != FUNCTION_CODE && item->kind != FUNCTION_PYTHON)
        return "own";
    struct known_function function = {
        .name = catalog_text(catalog, item->name),
        .module = catalog_text(catalog, module_at(catalog, item->module)->name),
        .kind = (enum function_kind)item->kind,
        .source = item->source ? catalog_text(catalog, item->source) : NULL};
    function_classify(&function, catalog, item);
    return function.is_own && function.relevance > RELEVANCE_RUNTIME ? "own" : "library";
}

static void write_name(const struct catalog *catalog, uint64_t name, struct json_writer *json)
{
    uint64_t id = name / NAME_KINDS;
    const char *text = catalog_text(catalog, id), *style = "own";
    if (name % NAME_KINDS == NAME_OF_FUNCTION) {
        text = catalog_text(catalog, function_at(catalog, id)->name);
        style = function_style(catalog, id);
    } else if (name % NAME_KINDS == NAME_OF_WAIT) {
        text = id == WAIT_UNKNOWN ? "blocked" : wait_kind_name((enum wait_kind)id);
        style = lane_state_name(lane_state_of_wait((enum wait_kind)id));
    } else if (name % NAME_KINDS == NAME_OF_OTHER) {
        text = id == OTHER_COLLECTION ? COLLECTOR_FRAME_NAME : "events lost";
        style = id == OTHER_COLLECTION ? "own" : "loss";
    }
    begin_entry(json, name);
    json_put_name(json, NULL, text);
    json_put_text(json, NULL, style);
    json_end_array(json);
}

void name_table_write(struct name_table *table, const struct catalog *catalog,
                      struct json_writer *json)
{
    write_stacks(table, catalog, json);
    json_begin_array(json, "names");
    for (size_t i = 0; i < table->names.capacity; i++)
        if (table->names.entries[i].value)
            write_name(catalog, table->names.entries[i].key, json);
    json_end_array(json);
}

void name_table_free(struct name_table *table)
{
    map_free(&table->names);
    map_free(&table->stacks);
}

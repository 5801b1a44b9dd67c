// coverage.json and coverage.txt.
#include <inttypes.h>

#include "omnitrace/analysis/labels.h"
#include "omnitrace/export/documents.h"

static const char *const kinds[] = {"addresses", "modules", "functions"};

// Adds a capture's counts, by module and address. A block has an item for each of its lines, and
// only the first is taken.
static void gather(json_t *details, struct map *index, const struct omni_settings *settings,
                   const struct catalog *catalog)
{
    SCOPED(map_free) struct map seen = {0};
    const char *module = NULL;
    for (uint32_t id = 1; id < coverage_count(catalog); id++) {
        const struct coverage_item *item = coverage_at(catalog, id);
        const struct function_item *function = function_at(catalog, item->function);
        const char *binary = catalog_text(catalog, module_at(catalog, function->module)->name),
                   *file = catalog_text(catalog, item->file),
                   *name = catalog_text(catalog, function->name);
        uint64_t key = hash_bytes(binary, strlen(binary)) + item->address;
        if (map_get(&seen, key))
            continue;
        map_put(&seen, key, 1);
        json_t *count = json_at((json_t *)map_get(index, key), "count", NULL);
        if (count) {
            json_integer_set(count, json_integer_value(count) + (json_int_t)item->count);
            continue;
        }
        SCOPED_MEMORY char *bare = omni_label_function(name, "", 0,
                                                       omni_text(settings, OMNI_REGION_LABELS)),
                           *source = omni_label_function(name, file, item->line, "args line");
        // Inlined code counts for the file of the function around it.
        module = item->is_entry || !module ? (*file ? file : binary) : module;
        json_t *detail = json_pack("{sIsIsIsososo}", "count", (json_int_t)item->count, "line",
                                   (json_int_t)item->line, "address", (json_int_t)item->address,
                                   "module", json_text(text_base_name(module)), "function",
                                   json_text(bare), "source", json_text(source));
        json_array_append_new(details, detail);
        map_put(index, key, (uintptr_t)detail);
    }
}

static json_t *distinct(const json_t *details, bool only_covered)
{
    static const char *const members[] = {"address", "module", "function"};
    json_t *lists = json_object(), *detail;
    for (size_t kind = 0, i; kind < COUNT_OF(kinds); kind++) {
        SCOPED(map_free) struct map seen = {0};
        json_t *list = json_array();
        json_array_foreach(details, i, detail)
        {
            json_t *value = json_at(detail, members[kind], NULL);
            uint64_t key =
                kind ? hash_bytes(json_string_value(value), json_string_length(value)) : i;
            if ((only_covered && !json_integer_value(json_at(detail, "count", NULL))) ||
                map_get(&seen, key))
                continue;
            map_put(&seen, key, 1);
            json_array_append(list, value);
        }
        json_object_set_new(lists, kinds[kind], list);
    }
    return lists;
}

static int most_run_first(const void *a, const void *b)
{
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    int order = ORDER_OF(json_integer_value(json_at(right, "count", NULL)),
                         json_integer_value(json_at(left, "count", NULL)));
    return order ? order
                 : ORDER_OF(json_integer_value(json_at(left, "address", NULL)),
                            json_integer_value(json_at(right, "address", NULL)));
}

json_t *omni_json_coverage(const struct omni_run *run)
{
    SCOPED_JSON *unsorted = json_array();
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (part, run->parts)
        gather(unsorted, &index, run->settings, &part->capture->catalog);
    size_t count = json_array_size(unsorted);
    if (!count)
        return NULL;
    SCOPED_MEMORY json_t **order = NEW_ARRAY(json_t *, count);
    for (size_t i = 0; i < count; i++)
        order[i] = json_array_get(unsorted, i);
    qsort(order, count, sizeof(json_t *), most_run_first);
    json_t *details = json_array(), *covered = distinct(unsorted, true),
           *possible = distinct(unsorted, false), *shares = json_object();
    for (size_t i = 0; i < count; i++)
        json_array_append(details, order[i]);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        json_object_set_new(shares, kinds[i],
                            json_real((double)json_array_size(json_at(covered, kinds[i], NULL)) /
                                      (double)json_array_size(json_at(possible, kinds[i], NULL))));
    json_object_set(shares, "total", json_at(shares, kinds[0], NULL));
    return json_pack(
        "{s{s{s{sIsIsososo}so}}}", run->settings->product->data_key, "coverage", "summary", "count",
        (json_int_t)json_array_size(json_at(covered, kinds[0], NULL)), "size", (json_int_t)count,
        "covered", covered, "possible", possible, "coverage", shares, "details", details);
}

void omni_coverage_print(FILE *out, const json_t *coverage)
{
    size_t i;
    const json_t *detail;
    json_array_foreach(json_at(coverage, "details", NULL), i, detail)
    {
        SCOPED_MEMORY char *address =
            text_format("0x%llx", json_integer_value(json_at(detail, "address", NULL)));
        fprintf(out, "%8lld  %8s  %s\n", json_integer_value(json_at(detail, "count", NULL)),
                address, json_string_value(json_at(detail, "source", NULL)));
    }
}

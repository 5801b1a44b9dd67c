#include "omnitrace/export/files.h"

struct error *output_open_with_folders(struct output *output, const char *path)
{
    SCOPED_MEMORY char *folder = path_folder(path);
    return folder_create(folder) ? output_open(output, path, 0666)
                                 : error_errno("cannot create %s", folder);
}

struct error *write_json_file(const char *path, const json_t *json)
{
    struct output output = {0};
    TRY(output_open_with_folders(&output, path));
    json_print(output.file, json);
    return output_close(&output, NULL);
}

static void print_element(FILE *out, const char *name, const json_t *json, int depth)
{
    const char *key;
    size_t index;
    json_t *member;
    bool has_members = json_is_object(json) || json_is_array(json);
    fprintf(out, "%*s<%s>%s", 2 * depth, "", name, has_members ? "\n" : "");
    json_object_foreach((json_t *)json, key, member) print_element(out, key, member, depth + 1);
    json_array_foreach(json, index, member)
    {
        SCOPED_MEMORY char *numbered = text_format("value%zu", index);
        print_element(out, numbered, member, depth + 1);
    }
    for (const char *at = json_string_value(json); at && *at; at++)
        fprintf(out, strchr("<>&\t\n", *at) ? "&#%d;" : "%c",
                (unsigned char)*at < ' ' && !strchr("\t\n", *at) ? '?' : *at);
    if (!has_members && !json_is_string(json))
        json_dumpf(json, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    fprintf(out, "%*s</%s>\n", has_members ? 2 * depth : 0, "", name);
}

struct error *write_xml_file(const char *path, const json_t *json)
{
    struct output output = {0};
    TRY(output_open_with_folders(&output, path));
    fputs("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n", output.file);
    print_element(output.file, "timemory_xml", json, 0);
    return output_close(&output, NULL);
}

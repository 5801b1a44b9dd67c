// Writes one of Omnitrace's files. Each function also creates the folders on the way to it.
#pragma once
#include "base/files.h"
#include "omnitrace/export/json.h"

MUST_USE struct error *output_open_with_folders(struct output *output, const char *path);
MUST_USE struct error *write_json_file(const char *path, const json_t *json);
// The same tree as elements below <timemory_xml>.
MUST_USE struct error *write_xml_file(const char *path, const json_t *json);

// Writes Omnitrace's files from a run.
#pragma once
#include "base/files.h"
#include "cli/compat/job.h"
#include "export/omnitrace/json.h"

// `job` is a struct job.
void deliver_outputs(void *job, const char *folder);
// Moves the captures of the recording's folder to the outputs.
void deliver_captures(const struct job *job, const char *folder);

// Makes its folder too.
MUST_USE struct error *output_open_anywhere(struct output *output, const char *path);
MUST_USE struct error *write_json_file(const char *path, const json_t *json);
// The same tree as elements below <timemory_xml>.
MUST_USE struct error *write_xml_file(const char *path, const json_t *json);

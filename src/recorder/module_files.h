// The binaries that recorded processes load. Each is opened when it is first mapped, so that it can
// be read after it has been deleted, and is planned once for all of them.
#pragma once
#include "recorder/state.h"

// `text` is that of the request. Its plan may not be ready yet.
struct module_file *module_file_for(struct recorder *recorder, const struct process *process,
                                    const struct module_identity *identity, struct bytes text);
// NULL if there is none.
struct module_file *module_file_numbered(const struct recorder *recorder, uint32_t number);
// Its item in the catalog.
uint32_t module_file_item(struct recorder *recorder, struct module_file *file);
void module_file_take_outcome(struct recorder *recorder, struct module_file *file,
                              enum patch_outcome outcome);
void module_files_free(struct recorder *recorder);

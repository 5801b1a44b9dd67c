// Closes the binaries that no process maps any more, once a job has loaded very many, as a test
// suite or a compiler at run time does. One that is loaded again is opened anew.
#pragma once
#include "recorder/symbols/symbol_source.h"

// After each new file.
void idle_files_close(struct module_table *modules, const struct processes *processes);

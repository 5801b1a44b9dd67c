// Omnitrace's commands. kymo is one of them when it is called by that command's name. Only main.c
// includes anything of this folder.
#pragma once
#include "launch/standalone.h"

// Makes Omnitrace's file formats available to kymo's own commands.
void stand_in_register_exporters(void);

bool stand_in_is_command(const char *program);
// `arguments` begins with the program's name.
MUST_USE struct error *stand_in_dispatch(char **arguments, int *status);

// Whether omnitrace-instrument has put its settings into the text of a rewritten binary.
bool stand_in_has_marked(const char *built_in);
// Records such a program as those settings say, and writes Omnitrace's files.
MUST_USE struct error *stand_in_record_standalone(const struct standalone *standalone);

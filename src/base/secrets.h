// Keeps passwords and keys out of what kymo writes, since captures and reports get mailed.
#pragma once
#include <stdbool.h>

// Whether NAME=VALUE, or --NAME=VALUE, looks like one: by its name, or by a password in an address.
bool secret_is(const char *assignment);
// A command line with the values of those left out.
char *secrets_hidden(const char *command);

// The HTTP server of kymo view. routes.c has what it answers, and access.h whom.
#pragma once
#include "server/served_run.h"
#include "settings/settings.h"

MUST_USE struct error *server_check_settings(const struct settings *settings);
// Serves at the port in those settings, until SIGINT or SIGTERM ends the process. Once it listens,
// `announce` gets the lines that tell the user where.
MUST_USE struct error *server_run(struct run_opener opener, const struct settings *settings,
                                  void (*announce)(const char *text));

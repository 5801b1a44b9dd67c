// One request to the server, as a route sees it.
#pragma once
#include <stdio.h>

#include "server/served_run.h"
#include "settings/settings.h"

struct parameter {
    const char *name, *value;
};

struct request {
    struct opening *opening;
    const struct run *run;
    const struct settings *settings; // of the command line
    const char *rest;                // what follows a route's prefix
    VEC(struct parameter) parameters;
    FILE *out;
};

// NULL if it is absent.
const char *request_parameter(const struct request *request, const char *name);
// Refuses parameters that come twice, or that are not among `known`, which spaces separate.
MUST_USE struct error *request_check_names(const struct request *request, const char *known);
// Leaves `value` alone if the parameter is absent.
MUST_USE struct error *request_number(const struct request *request, const char *name,
                                      uint64_t most, uint64_t *value);

#define SELECTION_PARAMETERS "from to rank pid tid"

// The command line's settings, with the request's selection in place of their filters.
struct narrowed {
    struct settings settings;
    text_vec ranks, pids, tids;
};

// Free it even on failure.
MUST_USE struct error *request_narrow(const struct request *request, struct narrowed *narrowed);
void narrowed_free(struct narrowed *narrowed);

// What `open` made for this opening of the run, which is made on the first call. Only for routes
// that take turns.
void *request_kept(const struct request *request, void *(*open)(const struct run *),
                   void (*close)(void *));

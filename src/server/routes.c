#include "server/routes.h"

#include "bare/text.h"
#include "export/exporters.h"
#include "export/html/report.h"
#include "export/html/run_facts.h"
#include "export/html/sources.h"
#include "server/timeline_routes.h"

#define TYPE_HTML "text/html; charset=utf-8"
#define TYPE_JSON "application/json"

static struct error *export_selection(const struct request *request,
                                      struct error *(*write)(struct export_request *))
{
    SCOPED(narrowed_free) struct narrowed narrowed;
    TRY(request_narrow(request, &narrowed));
    SCOPED(export_request_free)
    struct export_request export = {
        .run = request->run, .settings = &narrowed.settings, .out = request->out};
    struct error *error = write(&export);
    free(export.remark);
    return error;
}

static struct served_state state_of(const struct opening *opening)
{
    return (struct served_state){.opening = opening->number,
                                 .is_running = opening->is_running,
                                 .is_aligned = opening->is_aligned};
}

static struct error *answer_page(const struct request *request)
{
    page_write_served(request->out, request->run, state_of(request->opening));
    return NULL;
}

static struct error *answer_run(const struct request *request)
{
    page_write_run(request->out, request->run, state_of(request->opening));
    return NULL;
}

static struct error *answer_report(const struct request *request)
{
    SCOPED(narrowed_free) struct narrowed narrowed;
    TRY(request_narrow(request, &narrowed));
    return page_stream_report(request->out, request->run, &narrowed.settings, request->settings);
}

static struct error *answer_source(const struct request *request)
{
    const char *file = request_parameter(request, "file");
    uint64_t line = 0;
    TRY(request_number(request, "line", UINT32_MAX, &line));
    return page_write_source(request->out, request->run, file ? file : "", line);
}

static struct error *answer_saved_page(const struct request *request)
{
    return export_selection(request, export_html);
}

static struct error *answer_trace(const struct request *request)
{
    return export_selection(request, export_perfetto);
}

static const struct route routes[] = {
    {.path = "/", .type = TYPE_HTML, .parameters = "", .answer = answer_page},
    {.path = "/api/run", .type = TYPE_JSON, .parameters = "", .answer = answer_run},
    {.path = "/api/source", .type = TYPE_JSON, .parameters = "file line", .answer = answer_source},
    {.path = "/api/report",
     .type = "application/json-seq",
     .parameters = SELECTION_PARAMETERS,
     .pace = ROUTE_SLOW,
     .answer = answer_report},
    {.path = "/api/timeline/lanes",
     .type = TYPE_JSON,
     .parameters = "ranks most",
     .pace = ROUTE_IN_TURN,
     .answer = answer_timeline_lanes},
    {.path = "/api/timeline/window",
     .type = TYPE_JSON,
     .parameters = WINDOW_PARAMETERS " capture tracks counters resume",
     .pace = ROUTE_IN_TURN,
     .answer = answer_timeline_window},
    {.path = "/api/timeline/heat-map",
     .type = TYPE_JSON,
     .parameters = WINDOW_PARAMETERS " rows",
     .pace = ROUTE_IN_TURN,
     .answer = answer_timeline_heat_map},
    {.path = "/api/timeline/slice",
     .type = TYPE_JSON,
     .parameters = "capture track row depth name from to",
     .pace = ROUTE_IN_TURN,
     .answer = answer_timeline_slice},
    {.path = "/api/timeline/stack",
     .type = TYPE_JSON,
     .parameters = "capture stack",
     .answer = answer_timeline_stack},
    {.path = "/api/timeline/outline",
     .type = TYPE_JSON,
     .parameters = "",
     .pace = ROUTE_SLOW,
     .answer = answer_timeline_outline},
    {.path = "/report.html",
     .type = TYPE_HTML,
     .parameters = SELECTION_PARAMETERS,
     .pace = ROUTE_SLOW,
     .answer = answer_saved_page},
    {.path = "/trace.pftrace",
     .type = "application/octet-stream",
     .parameters = SELECTION_PARAMETERS,
     .pace = ROUTE_SLOW,
     .answer = answer_trace},
};

const struct route *route_find(const char *path)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (route->is_prefix ? text_after(path, route->path) != NULL
                             : text_equal(path, route->path))
            return route;
    return NULL;
}

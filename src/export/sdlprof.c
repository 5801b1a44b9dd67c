// The log of sdlprof: a line for each of the calls that it knows, with its keys in its order.
#include <inttypes.h>
#include <time.h>

#include "analysis/summaries/filter.h"
#include "bare/text.h"
#include "base/json_writer.h"
#include "capture/replay.h"
#include "export/exporters.h"

#define MAX_ARGUMENTS 24

// The body of a readable line names its keys in braces, in the order that they have in JSON too.
// clang-format off
static const struct {
    const char *calls, *body;
} formats[] = {
    {" read write ", "({fd}, {counter}, ...,{result})"},
    {" pread pwrite ", "({fd}, {counter}, {offset}, ...,{result})"},
    {" open openat ", "({path}) = {result}"},
    {" creat ", "({path}, {result})"},
    {" close ", "({fd}) = {result}"},
    {" mmap ", "({addr}, {length}, {prot}, {flags}, {fd}, {offset})"},
    {" munmap ", "({addr}, {length}, ...,{result})"},
    {" getxattr lgetxattr setxattr lsetxattr ", "({pathname}, {name},{value}, {size}, ..., {result})"},
    {" fgetxattr fsetxattr ", "({fd}, {name},{value}, {size}, ..., {result})"},
    {" listxattr llistxattr ", "({pathname}, {size}, ..., {result})"},
    {" flistxattr ", "({fd}, {size}, ..., {result})"},
    {" sync fclose ", "()"},
    {" statfs fstatfs ", "({result})"},
    {" unlink ", "({old_path}, ..., {result})"},
    {" unlinkat mkdir mkdirat rmdir mknod mknodat ", "({pathname}, ..., {result})"},
    {" rename renameat ", "({old_path}, {new_path}, ..., {result})"},
    {" fopen ", "({pathname})"},
    {" socket ", "({domain}, {type}, {protocol}, ..., {result})"},
};
// clang-format on

struct logging {
    FILE *out;
    bool is_json;
    const struct capture *capture;
    const struct filter *filter;
    const char **bodies; // by function; NULL for those that are not logged
    uint64_t *begun_ns;  // by track
};

struct call {
    struct argument arguments[MAX_ARGUMENTS];
    size_t count;
};

static const struct argument *argument_named(const struct catalog *catalog, const struct call *call,
                                             const char *name)
{
    for (size_t i = 0; i < call->count; i++)
        if (text_equal(catalog_text(catalog, call->arguments[i].name), name))
            return &call->arguments[i];
    return NULL;
}

// NULL if the call lacks it.
static const struct argument *argument_for_key(const struct catalog *catalog,
                                               const struct call *call, const char *key)
{
    if (text_equal(key, "path") || text_equal(key, "pathname") || text_equal(key, "old_path")) {
        const struct argument *given = argument_named(catalog, call, ARG_GIVEN_PATH);
        return given ? given : argument_named(catalog, call, ARG_PATH);
    }
    return argument_named(catalog, call,
                          text_equal(key, "counter") || text_equal(key, "length") ? ARG_SIZE : key);
}

// `json` is NULL for a readable line.
static void print_value(const struct logging *log, struct json_writer *json,
                        const struct call *call, const char *key)
{
    const struct catalog *catalog = &log->capture->catalog;
    const struct argument *argument = argument_for_key(catalog, call, key);
    char address[sizeof "0x" + 16];
    const char *text = !argument                         ? ""
                       : argument->type == ARGUMENT_NAME ? catalog_text(catalog, argument->value)
                                                         : NULL;
    if (argument && argument->type == ARGUMENT_POINTER) {
        snprintf(address, sizeof address, "%#" PRIx64, argument->value);
        text = address;
    }
    if (!json && text)
        fputs(text, log->out);
    else if (!json)
        fprintf(log->out, argument->type == ARGUMENT_INT ? "%" PRId64 : "%" PRIu64,
                argument->value);
    else if (text)
        json_put_text(json, key, text);
    else if (argument->type == ARGUMENT_INT)
        json_put_signed(json, key, (int64_t)argument->value);
    else
        json_put_number(json, key, argument->value);
}

static void print_body(const struct logging *log, struct json_writer *json,
                       const struct event *event)
{
    struct call call = {.count = 0};
    for (struct cursor in = cursor_over(event->arguments);
         call.count < MAX_ARGUMENTS && argument_read(&in, &call.arguments[call.count]);)
        call.count++;
    for (const char *at = log->bodies[event->id]; *at; at++) {
        if (*at != '{') {
            if (!json)
                fputc(*at, log->out);
            continue;
        }
        char key[16];
        size_t size = strcspn(++at, "}");
        text_append(key, key + size + 1, at);
        at += size;
        print_value(log, json, &call, key);
    }
}

static void print_line(const struct logging *log, const struct event *event, uint64_t start_ns)
{
    const struct catalog *catalog = &log->capture->catalog;
    const char *name = catalog_text(catalog, function_at(catalog, event->id)->name);
    uint64_t us = (fact_value(catalog, FACT_CALENDAR_NS) + start_ns - log->capture->start_ns) /
                  NS_PER_US,
             pid = track_at(catalog, event->track)->pid;
    if (!log->is_json) {
        fprintf(log->out, "[%" PRIu64 "] %s", us, name);
        print_body(log, NULL, event);
        fprintf(log->out, ". PID= %" PRIu64 "\n", pid);
        return;
    }
    struct json_writer json = {.out = log->out};
    json_begin_object(&json, NULL);
    json_put_text(&json, "sys_call_name", name);
    json_put_number(&json, "timestamp", us);
    print_body(log, &json, event);
    json_put_number(&json, "pid", pid);
    json_end_object(&json);
    fputc('\n', log->out);
}

// The two that enclose other calls have their arguments at their end.
static void take_event(void *context, const struct event *event)
{
    const struct logging *log = context;
    if ((event->kind != EVENT_BEGIN && event->kind != EVENT_END) || !log->bodies[event->id] ||
        !log->filter->tracks[event->track] || event->ns < log->filter->from_ns ||
        event->ns > log->filter->to_ns)
        return;
    const struct catalog *catalog = &log->capture->catalog;
    const char *name = catalog_text(catalog, function_at(catalog, event->id)->name);
    bool encloses = text_equal(name, "fopen") || text_equal(name, "fclose");
    if (event->kind == EVENT_BEGIN && encloses)
        log->begun_ns[event->track] = event->ns;
    else if (encloses || event->kind == EVENT_BEGIN)
        print_line(log, event, encloses ? log->begun_ns[event->track] : event->ns);
}

static const char *body_for(const struct catalog *catalog, const struct function_item *function)
{
    SCOPED_MEMORY char *spaced = text_format(" %s ", catalog_text(catalog, function->name));
    for (size_t i = 0;
         i < COUNT_OF(formats) && text_equal(catalog_text(catalog, function->source), SOURCE_IO);
         i++)
        if (strstr(formats[i].calls, spaced))
            return formats[i].body;
    return NULL;
}

static uint64_t count_unsliced(const struct logging *log)
{
    const struct catalog *catalog = &log->capture->catalog;
    uint64_t calls = 0;
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        calls += tally->kind == TALLY_CALLS && log->bodies[tally->function]
                     ? tally->values[CALLS_COUNT]
                     : 0;
    }
    return calls;
}

struct error *export_sdlprof(struct export_request *request)
{
    struct filter *filters;
    struct error *error = filters_make(&filters, request->run, request->settings);
    uint64_t missing = 0;
    for (size_t i = 0; !error && i < request->run->count; i++) {
        const struct capture *capture = &request->run->items[i];
        const struct catalog *catalog = &capture->catalog;
        SCOPED_MEMORY const char **bodies = NEW_ARRAY(const char *, function_count(catalog));
        SCOPED_MEMORY uint64_t *begun_ns = NEW_ARRAY(uint64_t, track_count(catalog));
        struct logging log = {.out = request->out,
                              .is_json = request->settings->sdlprof_log_type == SDLPROF_JSON,
                              .capture = capture,
                              .filter = &filters[i],
                              .bodies = bodies,
                              .begun_ns = begun_ns};
        for (uint32_t id = 1; id < function_count(catalog); id++)
            bodies[id] = body_for(catalog, function_at(catalog, id));
        if (fact_value(catalog, FACT_SUMMARY_ONLY))
            error = error_usage("%s was recorded with --summary-only, so it has no single calls",
                                capture->path);
        capture_replay(capture, (struct event_sink){.take = take_event, .context = &log});
        missing += count_unsliced(&log);
    }
    if (missing)
        request->remark = text_format(
            "the overhead cap left %" PRIu64 " calls out; --overhead off keeps all", missing);
    filters_free(filters, request->run->count);
    return error;
}

char *sdlprof_log_path(const struct export_request *request, const char *run_folder)
{
    const struct settings *settings = request->settings;
    const struct catalog *catalog = &request->run->items[0].catalog;
    if (*settings->sdlprof_log_file_name)
        return text_copy(settings->sdlprof_log_file_name);
    time_t began = (time_t)(fact_value(catalog, FACT_CALENDAR_NS) / NS_PER_S);
    char date[32];
    ctime_r(&began, date);
    date[strcspn(date, "\n")] = '\0';
    for (char *blank = date; (blank = strchr(blank, ' '));)
        *blank = '_';
    uint64_t pid = 0;
    for (uint32_t id = 1; id < track_count(catalog) && !pid; id++)
        pid = track_at(catalog, id)->pid;
    return text_format(
        "%s/log_%s_%s_%" PRIu64 ".%s", *settings->sdlprof_dir ? settings->sdlprof_dir : run_folder,
        *settings->sdlprof_hostname ? settings->sdlprof_hostname : fact_text(catalog, FACT_HOST),
        date, pid, settings->sdlprof_log_type == SDLPROF_JSON ? "json" : "txt");
}

#include "server/server.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <signal.h>
#include <unistd.h>

#include "analysis/summaries/filter.h"
#include "bare/text.h"
#include "server/access.h"
#include "server/worker.h"

// A browser opens six, so this leaves room for a few windows. Each has a thread.
#define MOST_CONNECTIONS 64
#define IDLE_SECONDS 120
// Bounds a request's address and headers. A list of some thousand ranks fits.
#define CONNECTION_BYTES (128 * KIB)
#define STREAM_BLOCK_BYTES (32 * KIB)

// Loaded only here, since it brings a dozen libraries that would slow every other command's start.
#define SERVER_LIBRARY "libmicrohttpd.so.12"
// clang-format off
#define SERVER_FUNCTIONS(X) \
    X(start_daemon) X(get_connection_info) X(lookup_connection_value) X(get_connection_values) \
    X(create_response_from_callback) X(create_response_from_buffer) X(add_response_header) X(queue_response) \
    X(destroy_response)
// clang-format on

#define SERVER_FIELD(name) __typeof__(&MHD_##name) name; // NOLINT(bugprone-macro-parentheses)
static struct {
    SERVER_FUNCTIONS(SERVER_FIELD)
} http;

struct site {
    struct served_run *served;
    const struct settings *settings;
    unsigned port;
    pthread_mutex_t turn; // also held for a fork, so that a worker inherits no lock of the run's
};

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     struct MHD_Response *response, const char *type)
{
    if (!response)
        return MHD_NO;
    http.add_response_header(response, "Content-Type", type);
    http.add_response_header(response, "X-Content-Type-Options", "nosniff");
    http.add_response_header(response, "X-Frame-Options", "DENY");
    http.add_response_header(response, "Cache-Control", "no-store");
    enum MHD_Result result = http.queue_response(connection, status, response);
    http.destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status,
                              const char *reason)
{
    return send_response(
        connection, status,
        http.create_response_from_buffer(strlen(reason), (void *)reason, MHD_RESPMEM_MUST_COPY),
        "text/plain; charset=utf-8");
}

static enum MHD_Result send_error(struct MHD_Connection *connection, struct error *error)
{
    enum MHD_Result result = refuse(connection,
                                    error->status == STATUS_USAGE ? MHD_HTTP_BAD_REQUEST
                                                                  : MHD_HTTP_INTERNAL_SERVER_ERROR,
                                    error->message);
    error_free(error);
    return result;
}

static enum MHD_Result answer_here(struct site *site, struct MHD_Connection *connection,
                                   const struct route *route, struct request *request)
{
    SCOPED_MEMORY char *body = NULL;
    size_t size = 0;
    if (!(request->out = open_memstream(&body, &size)))
        alloc_fail();
    if (route->pace == ROUTE_IN_TURN)
        pthread_mutex_lock(&site->turn);
    struct error *error = route->answer(request);
    if (route->pace == ROUTE_IN_TURN)
        pthread_mutex_unlock(&site->turn);
    if (fclose(request->out) != 0)
        alloc_fail();
    return error
               ? send_error(connection, error)
               : send_response(connection, MHD_HTTP_OK,
                               http.create_response_from_buffer(size, body, MHD_RESPMEM_MUST_COPY),
                               route->type);
}

static ssize_t pass_on(void *worker, UNUSED uint64_t position, char *into, size_t size)
{
    ssize_t count = worker_read(worker, into, size);
    return count > 0 ? count
           : count   ? MHD_CONTENT_READER_END_WITH_ERROR
                     : MHD_CONTENT_READER_END_OF_STREAM;
}

static void end_worker(void *worker)
{
    worker_end(worker);
}

static enum MHD_Result answer_by_worker(struct site *site, struct MHD_Connection *connection,
                                        const struct route *route, struct request *request)
{
    int socket =
        http.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (!worker_reserve(socket))
        return MHD_NO;
    pthread_mutex_lock(&site->turn);
    struct worker *worker = worker_start(route, request, socket);
    pthread_mutex_unlock(&site->turn);
    struct error *error = worker_await(worker);
    struct MHD_Response *response =
        error ? NULL
              : http.create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, pass_on,
                                                   worker, end_worker);
    if (!response)
        worker_end(worker);
    return error ? send_error(connection, error)
                 : send_response(connection, MHD_HTTP_OK, response, route->type);
}

static enum MHD_Result add_parameter(void *context, UNUSED enum MHD_ValueKind kind,
                                     const char *name, const char *value)
{
    struct request *request = context;
    VEC_PUSH(request->parameters, {.name = name, .value = value ? value : ""});
    return MHD_YES;
}

static enum MHD_Result answer_route(struct site *site, struct MHD_Connection *connection,
                                    const struct route *route, const char *path)
{
    struct opening *opening = served_run_hold(site->served);
    struct request request = {.opening = opening,
                              .run = &opening->run,
                              .settings = site->settings,
                              .rest = text_after(path, route->path)};
    http.get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_parameter, &request);
    struct error *error =
        route->parameters ? request_check_names(&request, route->parameters) : NULL;
    enum MHD_Result result = error ? send_error(connection, error)
                             : route->pace == ROUTE_SLOW
                                 ? answer_by_worker(site, connection, route, &request)
                                 : answer_here(site, connection, route, &request);
    VEC_FREE(request.parameters);
    served_run_release(site->served, opening);
    return result;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, UNUSED const char *version,
                              UNUSED const char *body, UNUSED size_t *body_size,
                              UNUSED void **state)
{
    struct site *site = context;
    const struct sockaddr *peer =
        http.get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    if (!access_allows_peer((const struct sockaddr_in *)peer, site->port) ||
        !access_allows_headers(
            path, http.lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
            http.lookup_connection_value(connection, MHD_HEADER_KIND, "Sec-Fetch-Site")))
        return refuse(connection, MHD_HTTP_FORBIDDEN,
                      "This report is only for the user who started kymo view, at 127.0.0.1.\n");
    if (!text_equal(method, "GET") && !text_equal(method, "HEAD"))
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Files can only be read here.\n");
    const struct route *route = route_find(path);
    return route ? answer_route(site, connection, route, path)
                 : refuse(connection, MHD_HTTP_NOT_FOUND, "The report is at /.\n");
}

// Nothing needs saving, and an opening of the run cannot be interrupted. Workers end with the
// server.
static void end_server(UNUSED int signal)
{
    _exit(0);
}

struct error *server_check_settings(const struct settings *settings)
{
    if (settings->port > UINT16_MAX)
        return error_usage("--port: there is no port above %d", UINT16_MAX);
    return NULL;
}

static struct error *serve(struct served_run *served, const struct settings *settings,
                           void (*announce)(const char *text))
{
    void *library = dlopen(SERVER_LIBRARY, RTLD_NOW);
    if (!library)
        return error_new(
            "kymo view needs %s; without it, open the file that kymo export --format html writes",
            SERVER_LIBRARY);
#define SERVER_BIND(name) http.name = dlsym(library, "MHD_" #name);
    SERVER_FUNCTIONS(SERVER_BIND)
    struct site site = {.served = served,
                        .settings = settings,
                        .port = (unsigned)settings->port,
                        .turn = PTHREAD_MUTEX_INITIALIZER};
    int fd;
    TRY(access_listen(&site.port, &fd));
    signal(SIGINT, end_server);
    signal(SIGTERM, end_server);
    signal(SIGPIPE, SIG_IGN);
    // Whoever started kymo may have left it ignored, and then workers could not be waited for.
    signal(SIGCHLD, SIG_DFL);
    if (!http.start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION, 0, NULL, NULL, answer,
            &site, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
            (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_END))
        return error_new("cannot start the server");
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    SCOPED_MEMORY char *where = text_format(
        "The report is at http://127.0.0.1:%u/ until Ctrl-C.\nFrom another machine, first run: "
        "ssh -L %u:127.0.0.1:%u %s\n",
        site.port, site.port, site.port, host);
    announce(where);
    served_run_follow(served);
    for (;;)
        pause();
}

struct error *server_run(struct run_opener opener, const struct settings *settings,
                         void (*announce)(const char *text))
{
    struct served_run served = {.opener = opener};
    TRY(served_run_open(&served));
    struct filter *filters;
    struct error *error = filters_make(&filters, &served.current->run, settings);
    filters_free(filters, served.current->run.count);
    error = error ? error : serve(&served, settings, announce);
    served_run_release(&served, served.current);
    return error;
}

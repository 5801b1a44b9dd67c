// Serves a run's report and its whole trace, to this user on this machine only.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/runs.h"
#include "export/exporters.h"

// Loaded only here, since it brings a dozen libraries that would slow every other command's start.
#define SERVER_LIBRARY "libmicrohttpd.so.12"
// clang-format off
#define SERVER_FUNCTIONS(X) \
    X(start_daemon) X(stop_daemon) X(get_connection_info) X(lookup_connection_value) X(create_response_from_fd64) \
    X(create_response_from_buffer) X(add_response_header) X(queue_response) X(destroy_response)
// clang-format on

#define SERVER_FIELD(name) __typeof__(&MHD_##name) name; // NOLINT(bugprone-macro-parentheses)
static struct {
    SERVER_FUNCTIONS(SERVER_FIELD)
} http;

struct served_file {
    const char *route, *format, *type;
    int fd; // -1 until it is first asked for
};

struct site {
    struct export_job job;
    unsigned port;
    struct served_file files[2];
};

static struct error *make_file(struct site *site, struct served_file *file)
{
    if (file->fd >= 0)
        return NULL;
    const struct exporter *exporter;
    TRY(exporter_find(file->format, &exporter));
    SCOPED_MEMORY char *path = NULL;
    SCOPED_FD int placeholder = file_make_temporary(&path);
    struct error *error = placeholder < 0 ? error_errno("cannot create %s", path) : NULL;
    unlink(path);
    TRY(error);
    site->job.out = fdopen(dup(placeholder), "w");
    error = site->job.out ? exporter->write(&site->job) : error_errno("cannot write %s", path);
    if (site->job.out && fclose(site->job.out) != 0 && !error)
        error = error_errno("cannot write %s", path);
    free(EXCHANGE(site->job.remark, NULL));
    file->fd = error ? -1 : dup(placeholder);
    return error;
}

// On a shared machine, other users can reach 127.0.0.1 too. The kernel lists each socket's owner.
static bool comes_from_us(const struct site *site, struct MHD_Connection *connection)
{
    const struct sockaddr_in *peer =
        (const struct sockaddr_in *)http
            .get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    SCOPED_MEMORY char *ends =
                           text_format("%08X:%04X ", peer->sin_addr.s_addr, ntohs(peer->sin_port)),
                       *target = text_format("%08X:%04X 01 ", htonl(INADDR_LOOPBACK), site->port);
    SCOPED_BUFFER(scratch);
    for (int version = 0; version < 2; version++) {
        for (char *rest = file_text(&scratch, "/proc/net/tcp%s", version ? "6" : ""); rest;) {
            const char *line = strsep(&rest, "\n"), *from = strstr(line, ends),
                       *to = from ? strstr(from, target) : NULL;
            // After the state come the queues, the timer, the retransmits and then the owner.
            for (int field = 0; to && field < 5; field++)
                to = strchr(to + 1, ' ');
            if (to)
                return strtoul(to, NULL, 10) == geteuid() || strtoul(to, NULL, 10) == 0;
        }
    }
    return false;
}

// Otherwise a web page could point a name of its own at 127.0.0.1, and read the report.
static bool names_this_machine(const char *host)
{
    const char *rest = !host                           ? ""
                       : text_after(host, "localhost") ? text_after(host, "localhost")
                                                       : text_after(host, "127.0.0.1");
    return rest && (!*rest || *rest == ':');
}

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     struct MHD_Response *response, const char *type)
{
    if (!response)
        return MHD_NO;
    http.add_response_header(response, "Content-Type", type);
    http.add_response_header(response, "X-Content-Type-Options", "nosniff");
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

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *route,
                              const char *method, UNUSED const char *version,
                              UNUSED const char *body, UNUSED size_t *body_size,
                              UNUSED void **state)
{
    struct site *site = context;
    if (!comes_from_us(site, connection) ||
        !names_this_machine(http.lookup_connection_value(connection, MHD_HEADER_KIND, "Host")))
        return refuse(connection, MHD_HTTP_FORBIDDEN,
                      "This report is only for the user who started kymo view, at 127.0.0.1.\n");
    if (!text_equal(method, "GET") && !text_equal(method, "HEAD"))
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Files can only be read here.\n");
    for (struct served_file *file = site->files; file < site->files + COUNT_OF(site->files);
         file++) {
        if (!text_equal(route, file->route))
            continue;
        struct error *error = make_file(site, file);
        enum MHD_Result result =
            error ? refuse(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, error->message)
                  : send_response(connection, MHD_HTTP_OK,
                                  http.create_response_from_fd64(
                                      (uint64_t)lseek(file->fd, 0, SEEK_END), dup(file->fd)),
                                  file->type);
        error_free(error);
        return result;
    }
    return refuse(connection, MHD_HTTP_NOT_FOUND, "There are only / and /trace.pftrace.\n");
}

static struct error *listen_locally(unsigned *port, int *fd)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)*port), {htonl(INADDR_LOOPBACK)}};
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(*fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(*fd, SOMAXCONN) < 0 ||
        getsockname(*fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return error_errno("cannot listen on port %u (choose another with --port)", *port);
    *port = ntohs(address.sin_port);
    return NULL;
}

static struct error *serve(struct site *site)
{
    void *library = dlopen(SERVER_LIBRARY, RTLD_NOW);
    if (!library)
        return error_new(
            "kymo view needs %s; without it, open the file that kymo export --format html writes",
            SERVER_LIBRARY);
#define SERVER_BIND(name) http.name = dlsym(library, "MHD_" #name);
    SERVER_FUNCTIONS(SERVER_BIND)
    TRY(make_file(site, site->files));
    int fd;
    TRY(listen_locally(&site->port, &fd));
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    signal(SIGPIPE, SIG_IGN);
    struct MHD_Daemon *daemon =
        http.start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, answer, site,
                          MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_END);
    if (!daemon)
        return error_new("cannot start the server");
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    printf("The report is at http://127.0.0.1:%u/ until Ctrl-C.\nFrom another machine, first run: "
           "ssh -L %u:127.0.0.1:%u %s\n",
           site->port, site->port, site->port, host);
    fflush(stdout);
    sigwait(&ending, &(int){0});
    http.stop_daemon(daemon);
    return NULL;
}

struct error *command_view(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    if (settings->port > UINT16_MAX)
        return error_usage("--port: there is no port above %d", UINT16_MAX);
    SCOPED(run_close) capture_vec run = {0};
    TRY(runs_open(&run, &invocation->line.operands));
    struct site site = {{&run, settings},
                        (unsigned)settings->port,
                        {{"/", "html", "text/html; charset=utf-8", -1},
                         {"/trace.pftrace", "perfetto", "application/octet-stream", -1}}};
    struct error *error = serve(&site);
    export_job_free(&site.job);
    return error;
}

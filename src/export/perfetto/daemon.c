#include "export/perfetto/daemon.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "bare/text.h"

#define SYSTEM_SOCKET "/run/perfetto/traced-producer.sock"
#define PUBLIC_SOCKET "/tmp/perfetto-producer"
// traced answers at once unless it is stuck; this leaves room for a loaded machine.
#define ANSWER_TIMEOUT_MS 20000
// A running session starts a source as soon as it is registered, so silence means there is none.
#define SESSION_TIMEOUT_MS 2000
// Each page costs a round trip, so a large one is asked for.
#define WANTED_PAGE_BYTES (32 * KIB)
// Bounds what the peer can make us allocate. Its frames hold at most a session's config.
#define LONGEST_FRAME_BYTES MIB

enum { FRAME_REQUEST = 2, FRAME_BIND = 3, FRAME_BOUND = 4, FRAME_CALL = 5, FRAME_ANSWER = 6 };
enum { BIND_NAME = 1, BOUND_SERVICE = 2, BOUND_METHOD = 3, METHOD_ID = 1, METHOD_NAME = 2 };
enum {
    CALL_SERVICE = 1,
    CALL_METHOD = 2,
    CALL_ARGUMENTS = 3,
    ANSWER_SUCCESS = 1,
    ANSWER_CONTENT = 3
};
enum { HELLO_PAGE_BYTES = 1, HELLO_NAME = 3, REGISTER_DESCRIPTOR = 1, SOURCE_NAME = 1 };
enum {
    COMMAND_START = 1,
    COMMAND_STOP = 2,
    COMMAND_SETUP = 3,
    START_CONFIG = 2,
    CONFIG_BUFFER = 2,
    SETUP_PAGE_KB = 1
};

// Any user can create the socket in /tmp, so its owner is checked.
static struct error *connect_to_daemon(struct daemon *daemon)
{
    const char *named = getenv("PERFETTO_PRODUCER_SOCK_NAME");
    daemon->path = text_copy(named && *named                    ? named
                             : access(SYSTEM_SOCKET, F_OK) == 0 ? SYSTEM_SOCKET
                                                                : PUBLIC_SOCKET);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *end =
        text_append(address.sun_path, address.sun_path + sizeof address.sun_path, daemon->path);
    *address.sun_path = (char)(*daemon->path == '@' ? 0 : *daemon->path);
    daemon->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(daemon->fd, (struct sockaddr *)&address, (socklen_t)(end - (char *)&address)) < 0)
        return error_errno("no traced daemon answers at %s", daemon->path);
    struct ucred peer = {0};
    getsockopt(daemon->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return (named && *named) || !text_equal(daemon->path, PUBLIC_SOCKET) || !peer.uid ||
                   peer.uid == geteuid()
               ? NULL
               : error_new("%s belongs to another user; to trust it, name it in "
                           "PERFETTO_PRODUCER_SOCK_NAME",
                           daemon->path);
}

static bool receive(struct daemon *daemon, size_t size, int timeout_ms)
{
    daemon->frame.count = 0;
    while (daemon->frame.count < size) {
        union {
            struct cmsghdr header;
            char room[CMSG_SPACE(sizeof(int))];
        } control = {0};
        struct msghdr message = {.msg_iov = &(struct iovec){buffer_room(&daemon->frame, size),
                                                            size - daemon->frame.count},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        ssize_t got = poll(&(struct pollfd){.fd = daemon->fd, .events = POLLIN}, 1, timeout_ms) > 0
                          ? recvmsg(daemon->fd, &message, MSG_CMSG_CLOEXEC)
                          : 0;
        if (got <= 0)
            return false;
        daemon->frame.count += (size_t)got;
        if (message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
            memcpy(&daemon->shared_fd, CMSG_DATA(&control.header), sizeof(int));
    }
    return true;
}

static void take_command(struct daemon *daemon, struct bytes command)
{
    struct proto_field start = proto_find(command, COMMAND_START),
                       setup = proto_find(command, COMMAND_SETUP);
    daemon->is_stopped |= proto_find(command, COMMAND_STOP).field != 0;
    if (start.field && !daemon->target_buffer)
        daemon->target_buffer =
            proto_find(proto_find(start.bytes, START_CONFIG).bytes, CONFIG_BUFFER).number;
    uint64_t page_bytes = proto_find(setup.bytes, SETUP_PAGE_KB).number * KIB;
    if (!page_bytes || daemon->shared ||
        page_bytes > (uint64_t)MAX(lseek(daemon->shared_fd, 0, SEEK_END), 0))
        return;
    void *shared = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, daemon->shared_fd, 0);
    daemon->shared = shared == MAP_FAILED ? NULL : shared;
    daemon->page_bytes = page_bytes;
}

// Reads one frame. Gives the number of the request that the frame answers, or 0.
static uint64_t take_frame(struct daemon *daemon, int timeout_ms)
{
    if (!receive(daemon, sizeof(uint32_t), timeout_ms))
        return 0;
    struct cursor in = cursor_over(buffer_bytes(&daemon->frame));
    uint64_t size = cursor_fixed(&in, sizeof(uint32_t));
    if (size > LONGEST_FRAME_BYTES || !receive(daemon, size, ANSWER_TIMEOUT_MS))
        return 0;
    struct bytes frame = buffer_bytes(&daemon->frame);
    uint64_t request = proto_find(frame, FRAME_REQUEST).number;
    if (request == daemon->commands_request)
        take_command(daemon,
                     proto_find(proto_find(frame, FRAME_ANSWER).bytes, ANSWER_CONTENT).bytes);
    return request;
}

static bool send_frame(struct daemon *daemon, unsigned kind, struct bytes content)
{
    SCOPED_BUFFER(frame);
    buffer_fixed(&frame, 0, sizeof(uint32_t));
    proto_number(&frame, FRAME_REQUEST, ++daemon->requests);
    proto_bytes(&frame, kind, content);
    fixed_write(frame.items, frame.count - sizeof(uint32_t), sizeof(uint32_t));
    return send(daemon->fd, frame.items, frame.count, MSG_NOSIGNAL) == (ssize_t)frame.count;
}

static bool await_answer(struct daemon *daemon)
{
    uint64_t request;
    while ((request = take_frame(daemon, ANSWER_TIMEOUT_MS)) && request != daemon->requests) {
    }
    return request;
}

static bool begin_call(struct daemon *daemon, const char *method, struct bytes request)
{
    SCOPED_BUFFER(call);
    struct proto_field field;
    proto_number(&call, CALL_SERVICE,
                 proto_find(buffer_bytes(&daemon->binding), BOUND_SERVICE).number);
    for (struct cursor in = cursor_over(buffer_bytes(&daemon->binding)); proto_read(&in, &field);) {
        struct bytes name = proto_find(field.bytes, METHOD_NAME).bytes;
        if (field.field == BOUND_METHOD && name.size == strlen(method) &&
            memcmp(name.data, method, name.size) == 0)
            proto_number(&call, CALL_METHOD, proto_find(field.bytes, METHOD_ID).number);
    }
    proto_bytes(&call, CALL_ARGUMENTS, request);
    return send_frame(daemon, FRAME_CALL, buffer_bytes(&call));
}

struct error *daemon_call(struct daemon *daemon, const char *method, struct bytes request)
{
    if (!begin_call(daemon, method, request) || !await_answer(daemon) ||
        !proto_find(proto_find(buffer_bytes(&daemon->frame), FRAME_ANSWER).bytes, ANSWER_SUCCESS)
             .number)
        return error_new("the daemon at %s did not take %s", daemon->path, method);
    return daemon->is_stopped
               ? error_new("the session at %s ended before it had the whole trace", daemon->path)
               : NULL;
}

struct error *daemon_connect(struct daemon *daemon)
{
    *daemon = (struct daemon){.fd = -1, .shared_fd = -1};
    TRY(connect_to_daemon(daemon));
    SCOPED_BUFFER(request);
    proto_text(&request, BIND_NAME, "ProducerPort");
    if (!send_frame(daemon, FRAME_BIND, buffer_bytes(&request)) || !await_answer(daemon))
        return error_new("what listens at %s does not answer as traced does", daemon->path);
    struct bytes binding = proto_find(buffer_bytes(&daemon->frame), FRAME_BOUND).bytes;
    buffer_append(&daemon->binding, binding.data, binding.size);

    request.count = 0;
    proto_number(&request, HELLO_PAGE_BYTES, WANTED_PAGE_BYTES);
    proto_text(&request, HELLO_NAME, "kymo");
    TRY(daemon_call(daemon, "InitializeConnection", buffer_bytes(&request)));
    daemon->commands_request =
        begin_call(daemon, "GetAsyncCommand", (struct bytes){0}) ? daemon->requests : 0;
    request.count = 0;
    PROTO_MESSAGE (&request, REGISTER_DESCRIPTOR)
        proto_text(&request, SOURCE_NAME, "track_event");
    TRY(daemon_call(daemon, "RegisterDataSource", buffer_bytes(&request)));
    while (!(daemon->target_buffer && daemon->shared))
        if (!take_frame(daemon, SESSION_TIMEOUT_MS))
            return error_new("the daemon at %s has no session with the data source track_event",
                             daemon->path);
    return NULL;
}

void daemon_disconnect(struct daemon *daemon)
{
    if (daemon->shared)
        munmap(daemon->shared, daemon->page_bytes);
    close(daemon->fd);
    close(daemon->shared_fd);
    free(daemon->path);
    buffer_free(&daemon->binding);
    buffer_free(&daemon->frame);
}

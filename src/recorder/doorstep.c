#include "recorder/doorstep.h"

#include <errno.h>
#include <unistd.h>

#include "base/files.h"
#include "recorder/drain.h"
#include "recorder/members.h"
#include "recorder/processes.h"

#define FLUSH_PATIENCE_NS (60 * NS_PER_S)
// Anyone on the machine can connect and say nothing.
#define MAX_SILENT_CALLERS 512

static void send_welcome(int fd, const struct welcome *welcome, int arena_fd, int page_fd)
{
    const int descriptors[] = {arena_fd, page_fd};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof descriptors)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof descriptors),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    memcpy(control.space + CMSG_LEN(0), descriptors, sizeof descriptors);
    struct iovec body = {(void *)welcome, sizeof *welcome};
    sendmsg(fd,
            &(struct msghdr){.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control},
            MSG_NOSIGNAL);
}

static void admit(struct recorder *recorder, int fd, int pid, const struct hello *hello)
{
    // The exec that led here was announced in the old arena, or after vfork in the parent's.
    struct process *earlier = process_find(recorder, pid);
    if (!earlier)
        earlier = process_find(recorder, hello->parent_pid);
    if (earlier)
        drain_process(recorder, earlier);

    struct welcome welcome = {ARENA_MAX_BYTES, recorder->options};
    SCOPED_FD int arena_fd = job_shared_memory("kymo-arena", &welcome.arena_bytes);
    struct process *process = process_expect(recorder, pid, recorder_now_ns(recorder));
    if (arena_fd >= 0 &&
        process_begin_image(recorder, process, hello, arena_fd, welcome.arena_bytes))
        send_welcome(fd, &welcome, arena_fd, recorder->job.page_fd);
    else
        catalog_note(recorder->catalog,
                     "a process was not recorded: cannot share memory with it: %s",
                     strerror(errno));
}

// False if the caller has not spoken yet.
static bool hear(struct recorder *recorder, int fd)
{
    struct hello hello;
    ssize_t size = recv(fd, &hello, sizeof hello, 0);
    if (size < 0 && errno == EAGAIN)
        return false;
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (size == sizeof hello && hello.version == SESSION_VERSION &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0) {
        if (hello.kind == HELLO_FLUSH && (peer.uid == geteuid() || peer.uid == 0)) {
            VEC_PUSH(recorder->flush_callers, fd);
            return true;
        }
        if (hello.kind == HELLO_MEMBER && peer.uid == geteuid() &&
            recorder->recording->mode == RECORD_SHARED) {
            members_admit(recorder, fd, hello.pid);
            return true;
        }
        if (hello.kind < HELLO_FLUSH &&
            memcmp(hello.token, recorder->recording->ticket.token, sizeof hello.token) == 0)
            admit(recorder, fd, peer.pid, &hello);
    }
    close(fd);
    return true;
}

void doorstep_receive(struct recorder *recorder)
{
    for (int fd, taken = 0;
         taken < MAX_SILENT_CALLERS && (fd = accept4(recorder->recording->listener, NULL, NULL,
                                                     SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
         taken++)
        VEC_PUSH(recorder->callers, fd);
    size_t kept = 0, surplus = excess(recorder->callers.count, MAX_SILENT_CALLERS);
    VEC_EACH (fd, recorder->callers) {
        if (hear(recorder, *fd))
            continue;
        if (fd < recorder->callers.items + surplus)
            close(*fd);
        else
            recorder->callers.items[kept++] = *fd;
    }
    recorder->callers.count = kept;
}

void doorstep_answer_flushes(struct recorder *recorder)
{
    VEC_EACH (fd, recorder->flush_callers)
        close(*fd);
    VEC_FREE(recorder->flush_callers);
}

void doorstep_close(struct recorder *recorder)
{
    close(recorder->recording->listener);
    VEC_EACH (fd, recorder->callers)
        close(*fd);
    VEC_FREE(recorder->callers);
}

void recorder_request_flush(const char *socket_name)
{
    SCOPED_FD int fd = strlen(socket_name) == SESSION_NAME_BYTES
                           ? session_connect(socket_name, FLUSH_PATIENCE_NS)
                           : -1;
    struct hello hello = {.version = SESSION_VERSION, .kind = HELLO_FLUSH};
    if (fd >= 0 && send(fd, &hello, sizeof hello, MSG_NOSIGNAL) > 0)
        recv(fd, &hello, 1, 0);
}

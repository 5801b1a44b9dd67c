#include "recorder/transport/listener.h"

#include <errno.h>
#include <unistd.h>

#include "base/files.h"
#include "recorder/core/control_page.h"
#include "recorder/core/recording.h"
#include "recorder/process/ranks.h"
#include "recorder/transport/drain.h"
#include "recorder/transport/lifecycle.h"

// Anyone on the machine can connect and say nothing.
#define MAX_PENDING 512
// How long after its end a pid still means the same process; pids take longer to come round.
#define PID_MEMORY_NS (5 * NS_PER_S)

struct listener {
    struct sink *out;
    const struct recording *recording;
    struct control *control;
    struct processes *processes;
    struct ranks *ranks;
    struct rank_clients *clients;
    struct drain *drain;
    struct lifecycle *lifecycle;
    VEC(int) pending; // connections whose handshake has not come yet
    VEC(int) flushes; // connections that wait for a flush
    bool is_cancelled;
};

struct listener *listener_new(struct sink *out, const struct recording *recording,
                              struct control *control, struct processes *processes,
                              struct ranks *ranks, struct rank_clients *clients,
                              struct drain *drain, struct lifecycle *lifecycle)
{
    struct listener *listener = NEW(struct listener);
    *listener = (struct listener){.out = out,
                                  .recording = recording,
                                  .control = control,
                                  .processes = processes,
                                  .ranks = ranks,
                                  .clients = clients,
                                  .drain = drain,
                                  .lifecycle = lifecycle};
    return listener;
}

static void send_reply(int fd, const struct handshake_reply *reply, int arena_fd, int page_fd)
{
    const int descriptors[] = {arena_fd, page_fd};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof descriptors)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof descriptors),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    memcpy(control.space + CMSG_LEN(0), descriptors, sizeof descriptors);
    struct iovec body = {(void *)reply, sizeof *reply};
    sendmsg(fd,
            &(struct msghdr){.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control},
            MSG_NOSIGNAL);
}

static void admit_agent(struct listener *listener, int fd, struct ucred peer,
                        const struct handshake *handshake)
{
    int pid = peer.pid;
    // The exec that led here was announced in the old arena, or after vfork in the parent's.
    struct process *earlier = process_find(listener->processes, pid);
    if (!earlier)
        earlier = process_find(listener->processes, handshake->parent_pid);
    if (earlier)
        drain_process(listener->drain, earlier);

    struct handshake_reply reply = {
        .arena_bytes = ARENA_MAX_BYTES, .pid = pid, .options = listener->out->options};
    SCOPED_FD int arena_fd = shared_memory_create("kymo-arena", &reply.arena_bytes);
    struct process *process = process_expect(listener->processes, pid, sink_now_ns(listener->out));
    if (handshake->kind != HANDSHAKE_FORK && !rank_clients_offer_rank(listener->clients, process))
        ranks_find_torchrun(listener->ranks, process);
    if (arena_fd >= 0 &&
        process_begin_image(listener->lifecycle, process, handshake, arena_fd, reply.arena_bytes))
        send_reply(fd, &reply, arena_fd, listener->control->page_fd);
    else
        catalog_note(listener->out->catalog,
                     "a process was not recorded: cannot share memory with it: %s",
                     strerror(errno));
    process->user = peer.uid;
}

static bool has_followed(const struct listener *listener, int pid)
{
    const struct catalog *catalog = listener->out->catalog;
    for (uint32_t id = track_count(catalog) - 1; id > 0; id--) {
        const struct track_item *track = track_at(catalog, id);
        if (track->kind == TRACK_PROCESS && track->pid == (uint64_t)pid)
            return !track->end_ns || track->end_ns + PID_MEMORY_NS > sink_now_ns(listener->out);
    }
    return false;
}

// False if the handshake has not come yet.
static bool take_handshake(struct listener *listener, int fd)
{
    struct handshake handshake;
    ssize_t size = recv(fd, &handshake, sizeof handshake, 0);
    if (size < 0 && errno == EAGAIN)
        return false;
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (size == sizeof handshake && handshake.version == SESSION_VERSION &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0) {
        if (handshake.kind == HANDSHAKE_FLUSH && (peer.uid == geteuid() || peer.uid == 0)) {
            VEC_PUSH(listener->flushes, fd);
            return true;
        }
        listener->is_cancelled |= handshake.kind == HANDSHAKE_CANCEL && peer.uid == geteuid();
        if (handshake.kind == HANDSHAKE_ASK_PID && peer.uid == geteuid() &&
            has_followed(listener, handshake.pid))
            send(fd, "", 1, MSG_NOSIGNAL);
        if (handshake.kind == HANDSHAKE_RANK && peer.uid == geteuid() &&
            listener->recording->mode == RECORD_SHARED) {
            rank_clients_admit(listener->clients,
                               (struct rank_client){.fd = fd,
                                                    .pid = peer.pid,
                                                    .rank = handshake.pid,
                                                    .ranks = (uint32_t)handshake.parent_pid});
            return true;
        }
        if (handshake.kind < HANDSHAKE_FLUSH &&
            memcmp(handshake.token, listener->recording->endpoint.token, sizeof handshake.token) ==
                0)
            admit_agent(listener, fd, peer, &handshake);
    }
    close(fd);
    return true;
}

void listener_add_polled(const struct listener *listener, pollfd_vec *polled)
{
    VEC_EACH (fd, listener->pending)
        VEC_PUSH(*polled, {.fd = *fd, .events = POLLIN});
}

void listener_receive(struct listener *listener, bool is_readable)
{
    if (!is_readable && !listener->pending.count)
        return;
    for (int fd, taken = 0;
         taken < MAX_PENDING && (fd = accept4(listener->recording->listener, NULL, NULL,
                                              SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
         taken++)
        VEC_PUSH(listener->pending, fd);
    size_t kept = 0, surplus = excess(listener->pending.count, MAX_PENDING);
    VEC_EACH (fd, listener->pending) {
        if (take_handshake(listener, *fd))
            continue;
        if (fd < listener->pending.items + surplus)
            close(*fd);
        else
            listener->pending.items[kept++] = *fd;
    }
    listener->pending.count = kept;
}

bool listener_take_cancel(struct listener *listener)
{
    return EXCHANGE(listener->is_cancelled, false);
}

bool listener_wants_flush(const struct listener *listener)
{
    return listener->flushes.count;
}

void listener_answer_flushes(struct listener *listener)
{
    VEC_EACH (fd, listener->flushes)
        close(*fd);
    VEC_FREE(listener->flushes);
}

void listener_close(struct listener *listener)
{
    close(listener->recording->listener);
    VEC_EACH (fd, listener->pending)
        close(*fd);
    VEC_FREE(listener->pending);
}

void listener_free(struct listener *listener)
{
    free(listener);
}

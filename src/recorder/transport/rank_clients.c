#include "recorder/transport/rank_clients.h"

#include <errno.h>
#include <unistd.h>

#include "base/files.h"
#include "recorder/core/recording.h"
#include "recorder/process/endings.h"
#include "recorder/process/procfs.h"
#include "recorder/process/ranks.h"

// For the node's other ranks to start. Not all of them may be run under kymo.
#define GRACE_NS (2 * NS_PER_S)

struct rank_clients {
    struct sink *out;
    const struct recording *recording;
    struct processes *processes;
    struct ranks *ranks;
    struct endings *endings;
    VEC(struct rank_client) list;
};

struct rank_clients *rank_clients_new(struct sink *out, const struct recording *recording,
                                      struct processes *processes, struct ranks *ranks,
                                      struct endings *endings)
{
    struct rank_clients *clients = NEW(struct rank_clients);
    *clients = (struct rank_clients){.out = out,
                                     .recording = recording,
                                     .processes = processes,
                                     .ranks = ranks,
                                     .endings = endings};
    return clients;
}

static int find_first_rank(const struct rank_clients *clients)
{
    VEC_EACH (client, clients->list)
        if (client->rank <= 0)
            return client->fd;
    return -1;
}

void rank_clients_admit(struct rank_clients *clients, struct rank_client client)
{
    VEC_PUSH(clients->list, client);
    struct rank_reply reply = {.endpoint = clients->recording->endpoint,
                               .leads = client.rank == 0 || find_first_rank(clients) == client.fd};
    SCOPED_MEMORY char *path = path_absolute(clients->recording->capture_path);
    snprintf(reply.capture_path, sizeof reply.capture_path, "%s", path);
    send(client.fd, &reply, sizeof reply, MSG_NOSIGNAL);
}

void rank_clients_receive(struct rank_clients *clients)
{
    VEC_EACH (client, clients->list) {
        struct handshake message;
        ssize_t size = 0;
        while (!client->has_ended &&
               (size = recv(client->fd, &message, sizeof message, 0)) == sizeof message &&
               message.kind == RANK_STARTED) {
            message.command[sizeof message.command - 1] = '\0';
            struct process *process =
                process_expect(clients->processes, message.pid, sink_now_ns(clients->out));
            process_announce_exec(process, message.command, (enum loadable)message.parent_pid);
            ranks_offer(clients->ranks, process, RANK_FROM_LAUNCHER, (uint64_t)client->rank,
                        client->ranks);
        }
        if (size == sizeof message && message.kind == RANK_ENDED)
            endings_take_status(clients->endings, message.pid, message.parent_pid,
                                sink_now_ns(clients->out));
        client->has_ended |= size >= 0 || errno != EAGAIN;
    }
}

bool rank_clients_are_done(const struct rank_clients *clients)
{
    VEC_EACH (client, clients->list)
        if (!client->has_ended)
            return false;
    return clients->list.count >= MAX(clients->recording->local_ranks, 1) ||
           sink_now_ns(clients->out) > clients->out->time.origin.ns + GRACE_NS;
}

int rank_clients_leader(const struct rank_clients *clients)
{
    int fd = find_first_rank(clients);
    bool is_partial = clients->list.count && clients->list.count < clients->recording->local_ranks;
    return fd < 0 && is_partial ? clients->list.items[0].fd : fd;
}

void rank_clients_close(struct rank_clients *clients)
{
    VEC_EACH (client, clients->list) {
        if (client->fd >= 0)
            close(client->fd);
        client->fd = -1;
        client->has_ended = true;
    }
}

void rank_clients_add_polled(const struct rank_clients *clients, pollfd_vec *polled)
{
    VEC_EACH (client, clients->list)
        if (!client->has_ended)
            VEC_PUSH(*polled, {.fd = client->fd, .events = POLLIN});
}

bool rank_clients_offer_rank(struct rank_clients *clients, struct process *process)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    if (!clients->list.count || !proc_read_stat(&scratch, process->pid, 0, &stat))
        return false;
    VEC_EACH (client, clients->list) {
        if (client->pid == stat.parent && !client->has_ended) {
            ranks_offer(clients->ranks, process, RANK_FROM_LAUNCHER, (uint64_t)client->rank,
                        client->ranks);
            return true;
        }
    }
    return false;
}

void rank_clients_free(struct rank_clients *clients)
{
    VEC_FREE(clients->list);
    free(clients);
}

#include "sources/io/channel.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "bare/text.h"

#define DESCRIPTOR_INFO "/proc/thread-self/fdinfo/"

// Keeps the numbers of different kinds apart. Those of pipes and pairs of sockets are inodes.
enum { OF_EVENTFD = 1, OF_PORT, OF_PATH, OF_CONNECTION };

static uint64_t number_of(unsigned kind, uint64_t first, uint64_t second)
{
    return hash_word(hash_word(first ^ (uint64_t)kind << 60) ^ second);
}

union socket_name {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

// The port, above the last four bytes of the address: an IPv6 socket may talk to an IPv4 one.
static uint64_t internet_end(const union socket_name *name)
{
    return name->any.sa_family == AF_INET
               ? (uint64_t)name->v4.sin_port << 32 | name->v4.sin_addr.s_addr
               : (uint64_t)name->v6.sin6_port << 32 | name->v6.sin6_addr.s6_addr32[3];
}

static bool is_internet(const struct sockaddr *address)
{
    return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

uint64_t channel_at_address(const struct sockaddr *address, size_t size)
{
    const union socket_name *name = (const union socket_name *)address;
    size_t path_bytes = excess(MIN(size, sizeof name->local), sizeof address->sa_family);
    if (path_bytes && is_internet(address))
        return size >= sizeof name->v4 ? number_of(OF_PORT, name->v4.sin_port, 0) : 0;
    if (!path_bytes || address->sa_family != AF_UNIX)
        return 0;
    // An abstract name begins with a zero, and may have more.
    const char *path = name->local.sun_path;
    size_t length = *path ? 0 : path_bytes;
    while (length < path_bytes && path[length])
        length++;
    return number_of(OF_PATH, hash_bytes(path, length), 0);
}

static uint64_t *peer_entry(uint64_t inode)
{
    return &wake_tables()->socket_peers[inode % SOCKET_PEERS];
}

void channel_note_pair(int first_fd, int second_fd)
{
    struct stat first, second;
    if (SYS(fstat, first_fd, &first) < 0 || SYS(fstat, second_fd, &second) < 0)
        return;
    STORE(*peer_entry(first.st_ino), first.st_ino << 32 | (uint32_t)second.st_ino);
    STORE(*peer_entry(second.st_ino), second.st_ino << 32 | (uint32_t)first.st_ino);
}

// The kernel does not say which Unix socket is at the other end. So a connection goes by its
// listener and its client's process, and those of one such pair share their stamps.
static void identify_local_connection(struct channel *channel, int fd, uint64_t own, uint64_t peer)
{
    struct ucred other = {0};
    SYS(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    uint64_t client = (uint64_t)(peer ? agent.session->pid : other.pid),
             listener = peer ? peer : own, to_server = number_of(OF_CONNECTION, listener, client),
             to_client = ~to_server;
    channel->incoming = peer ? to_client : to_server;
    channel->outgoing = peer ? to_server : to_client;
}

static int socket_option(int fd, int name)
{
    int value = 0;
    SYS(getsockopt, fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static void identify_socket(struct channel *channel, int fd)
{
    uint64_t pair = LOAD(*peer_entry(channel->inode));
    channel->is_unconnected = false;
    if (pair >> 32 == (uint32_t)channel->inode) {
        channel->incoming = pair >> 32;
        channel->outgoing = (uint32_t)pair;
        return;
    }
    union socket_name own = {0}, peer = {0};
    socklen_t own_size = sizeof own, peer_size = sizeof peer;
    SYS(getsockname, fd, &own, &own_size);
    bool is_connected = SYS(getpeername, fd, &peer, &peer_size) == 0;
    uint64_t own_number = channel_at_address(&own.any, own_size),
             peer_number = is_connected ? channel_at_address(&peer.any, peer_size) : 0;
    bool has_datagrams = socket_option(fd, SO_TYPE) == SOCK_DGRAM;
    if (!is_connected || has_datagrams) {
        channel->incoming = own_number;
        channel->outgoing = peer_number;
        channel->is_unconnected = has_datagrams ? is_internet(&own.any) && !own.v4.sin_port
                                                : !socket_option(fd, SO_ACCEPTCONN);
    } else if (is_internet(&own.any)) {
        channel->incoming = number_of(OF_CONNECTION, internet_end(&peer), internet_end(&own));
        channel->outgoing = number_of(OF_CONNECTION, internet_end(&own), internet_end(&peer));
    } else if (own_number || peer_number) {
        identify_local_connection(channel, fd, own_number, peer_number);
    }
}

// What follows `field` at the start of a line, or NULL.
static const char *field_of(const char *text, const char *field)
{
    for (; *text; text++)
        if (*text == '\n' && text_after(text + 1, field))
            return text_after(text + 1, field);
    return NULL;
}

// These all share one inode.
static void identify_anonymous(struct channel *channel, int fd)
{
    char path[sizeof DESCRIPTOR_INFO + 10], text[256];
    text_append_number(text_append(path, path + sizeof path, DESCRIPTOR_INFO), (unsigned)fd);
    long info = SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (info < 0)
        return;
    long size = SYS(read, info, text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';
    SYS(close, info);
    const char *id = field_of(text, "eventfd-id:"), *pid = field_of(text, "Pid:");
    if (field_of(text, "eventfd-count:")) {
        // Before Linux 5.2 it has no id, and is followed only within a process.
        channel->type = CHANNEL_EVENTFD;
        channel->incoming = channel->outgoing =
            id ? number_of(OF_EVENTFD, text_take_number(&id), 0)
               : number_of(OF_EVENTFD, (uint64_t)fd, (uint64_t)agent.session->recorded_pid);
    } else if (pid) {
        channel->type = CHANNEL_PROCESS;
        channel->incoming = text_take_number(&pid);
    } else if (field_of(text, "clockid:")) {
        channel->type = CHANNEL_TIMER;
    } else if (field_of(text, "sigmask:")) {
        channel->type = CHANNEL_SIGNALS;
    }
}

void channel_identify(struct channel *channel, int fd, const struct stat *status)
{
    unsigned format = status->st_mode & S_IFMT;
    bool is_same = channel->inode == status->st_ino;
    if (format == S_IFSOCK && is_same && channel->type == CHANNEL_SOCKET &&
        !channel->is_unconnected)
        return;
    struct channel found = {.type = CHANNEL_DEVICE,
                            .was_locked = is_same && channel->was_locked,
                            .inode = status->st_ino};
    if (format == S_IFREG || format == S_IFBLK || format == S_IFDIR) {
        found.type = CHANNEL_STORAGE;
    } else if (!agent.options.wait_threshold_ticks) {
        found.type = CHANNEL_DEVICE;
    } else if (format == S_IFIFO) {
        found.type = CHANNEL_PIPE;
        found.incoming = found.outgoing = status->st_ino ^ (uint64_t)status->st_dev << 32;
    } else if (format == S_IFSOCK) {
        found.type = CHANNEL_SOCKET;
        identify_socket(&found, fd);
    } else if (!format) {
        identify_anonymous(&found, fd);
    }
    *channel = found;
}

void channel_look_at(struct channel *channel, int fd)
{
    struct stat status;
    if (channel->is_unconnected)
        identify_socket(channel, fd);
    else if (channel->type == CHANNEL_UNSEEN && SYS(fstat, fd, &status) == 0)
        channel_identify(channel, fd, &status);
}

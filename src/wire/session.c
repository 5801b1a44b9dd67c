#include "wire/session.h"

#include <sys/time.h>

#include "bare/sys.h"

bool endpoint_create(struct endpoint *endpoint)
{
    uint8_t noise[offsetof(struct endpoint, terminator)] = {0};
    if (SYS(getrandom, noise, sizeof noise) != sizeof noise)
        return false;
    char *text = (char *)endpoint;
    for (size_t i = 0; i < sizeof noise; i++)
        text[i] = "0123456789abcdef"[noise[i] % 16];
    __builtin_memcpy(text, "kymo-", 5);
    uint32_t owner = (uint32_t)SYS(geteuid);
    for (size_t i = 0; i < sizeof endpoint->owner; i++)
        endpoint->owner[i] = (char)('a' + (owner >> 4 * i) % 16);
    endpoint->terminator = '\0';
    return true;
}

uint32_t endpoint_owner(const struct endpoint *endpoint)
{
    uint32_t owner = 0;
    for (size_t i = 0; i < sizeof endpoint->owner; i++)
        owner |= (uint32_t)(endpoint->owner[i] - 'a') << 4 * i;
    return owner;
}

static socklen_t session_address(const char name[SESSION_NAME_BYTES], struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    __builtin_memcpy(address->sun_path + 1, name, SESSION_NAME_BYTES);
    return offsetof(struct sockaddr_un, sun_path) + 1 + SESSION_NAME_BYTES;
}

static int socket_or_error(long fd, long status)
{
    if (status < 0 && fd >= 0)
        SYS(close, fd);
    return (int)(fd < 0 || status >= 0 ? fd : status);
}

int session_listen(const struct endpoint *endpoint)
{
    struct sockaddr_un address;
    socklen_t size = session_address(endpoint->name, &address);
    long fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
    long status = SYS(bind, fd, &address, size);
    return socket_or_error(fd, status < 0 ? status : SYS(listen, fd, 4096));
}

int session_connect(const char name[SESSION_NAME_BYTES], uint64_t timeout_ns)
{
    struct sockaddr_un address;
    socklen_t size = session_address(name, &address);
    struct timeval timeout = {.tv_sec = (time_t)(timeout_ns / NS_PER_S),
                              .tv_usec = (long)(timeout_ns % NS_PER_S / NS_PER_US)};
    long fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
    SYS(setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    SYS(setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return socket_or_error(fd, SYS(connect, fd, &address, size));
}

bool session_is_allowed(void)
{
    enum { ANY_FD = 3 };
    return LIKELY(!seccomp_of_thread()) ||
           (SYS_REQUIRE(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC) &&
            SYS_REQUIRE(connect, ANY_FD) &&
            SYS_REQUIRE(getsockopt, ANY_FD, SOL_SOCKET, SO_PEERCRED) &&
            SYS_REQUIRE(sendto, ANY_FD, 0, 0, MSG_NOSIGNAL) &&
            SYS_REQUIRE(recvmsg, ANY_FD, 0, MSG_CMSG_CLOEXEC) &&
            SYS_REQUIRE(mmap, 0, CPU_MIN_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, ANY_FD) &&
            SYS_REQUIRE(getpid) && SYS_REQUIRE(gettid));
}

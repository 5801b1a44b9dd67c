#include "server/access.h"

#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"

struct error *access_listen(unsigned *port, int *fd)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)*port),
                                  .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(*fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(*fd, SOMAXCONN) < 0 ||
        getsockname(*fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return error_errno("cannot listen on port %u (choose another with --port)", *port);
    *port = ntohs(address.sin_port);
    return NULL;
}

// On a shared machine, other users can reach 127.0.0.1 too. The kernel lists each socket's owner.
bool access_allows_peer(const struct sockaddr_in *peer, unsigned port)
{
    SCOPED_MEMORY char *ends =
                           text_format("%08X:%04X ", peer->sin_addr.s_addr, ntohs(peer->sin_port)),
                       *target = text_format("%08X:%04X 01 ", htonl(INADDR_LOOPBACK), port);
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

// The Host header is checked, or else a web page could point a name of its own at 127.0.0.1, and
// read the report.
static bool names_this_machine(const char *host)
{
    const char *rest = !host                           ? ""
                       : text_after(host, "localhost") ? text_after(host, "localhost")
                                                       : text_after(host, "127.0.0.1");
    return rest && (!*rest || *rest == ':');
}

// Another site cannot read an answer, but it could keep the server busy.
bool access_allows_headers(const char *path, const char *host, const char *site)
{
    return names_this_machine(host) && (!site || text_equal(site, "same-origin") ||
                                        text_equal(site, "none") || text_equal(path, "/"));
}

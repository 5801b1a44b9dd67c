// Who may ask: only the user who started the server, on this machine, from the server's own page.
#pragma once
#include <netinet/in.h>

#include "base/error.h"

// With the port 0, it takes any free one, and says which.
MUST_USE struct error *access_listen(unsigned *port, int *fd);
bool access_allows_peer(const struct sockaddr_in *peer, unsigned port);
// The values of the Host and Sec-Fetch-Site headers, or NULL. Other sites may only link to the
// page.
bool access_allows_headers(const char *path, const char *host, const char *site);

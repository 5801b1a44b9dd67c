#include "launch/ranks/first_rank.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bare/hash.h"
#include "base/files.h"

#define FIRST_RANK_PREFIX "kymo-1st"
// The user has asked for the job to end, and waits meanwhile.
#define MOST_WAIT_MS 5000
// The first rank cannot be watched from another node. Most summaries take less.
#define REMOTE_WAIT_MS 2000

void job_name_socket(struct endpoint *endpoint, const char *prefix,
                     const struct rank_info *rank_info, const char *output)
{
    struct utsname system;
    uname(&system);
    SCOPED_MEMORY char *key =
        text_format("%d %s %s %s", (int)geteuid(), system.nodename, rank_info->job, output);
    char name[SESSION_NAME_BYTES + 1];
    snprintf(name, sizeof name, "%.8s%016" PRIx64, prefix, hash_bytes(key, strlen(key)));
    memcpy(endpoint->name, name, SESSION_NAME_BYTES);
}

int first_rank_announce(const struct rank_info *rank_info, const char *output)
{
    struct endpoint endpoint;
    job_name_socket(&endpoint, FIRST_RANK_PREFIX, rank_info, output);
    return session_listen(&endpoint);
}

void first_rank_await(const struct rank_info *rank_info, const char *output)
{
    struct endpoint endpoint;
    job_name_socket(&endpoint, FIRST_RANK_PREFIX, rank_info, output);
    SCOPED_FD int fd = session_connect(endpoint.name, MOST_WAIT_MS * NS_PER_MS);
    if (fd >= 0)
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, MOST_WAIT_MS);
    else if (rank_info->local_ranks != rank_info->ranks)
        poll(NULL, 0, REMOTE_WAIT_MS);
}

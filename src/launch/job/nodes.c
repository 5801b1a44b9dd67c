#include "launch/job/nodes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "launch/ranks/first_rank.h"

// For the other nodes to attach. It runs out where they do not share the folder.
#define READY_TIMEOUT_NS (30 * NS_PER_S)
// A file server is asked this often by each node.
#define READY_POLL_MS 20
#define END_POLL_MS 200

// False if a signal has come.
static bool pause_for(int signal_fd, int ms)
{
    return poll(&(struct pollfd){.fd = signal_fd, .events = POLLIN}, 1, ms) == 0;
}

static bool is_first(const struct nodes *nodes)
{
    return nodes->rank_info.has_rank ? !nodes->rank_info.rank : nodes->election_fd >= 0;
}

struct error *nodes_join(struct nodes *nodes, const struct settings *settings)
{
    struct endpoint election;
    job_name_socket(&election, "kymo-att", &nodes->rank_info, settings->output);
    nodes->election_fd = session_listen(&election);
    nodes->first_rank_fd =
        is_first(nodes) ? first_rank_announce(&nodes->rank_info, settings->output) : -1;
    errno = -nodes->election_fd;
    if (nodes->election_fd < 0 && errno != EADDRINUSE)
        return error_errno("cannot make a socket");
    TRY(run_folder_make_for_job(&nodes->folder, settings, &nodes->rank_info));
    if (is_first(nodes))
        run_folder_log_move(settings, nodes->folder.path);
    nodes->marks = text_format("%s/.ready-%s", nodes->folder.path, nodes->rank_info.job);
    return NULL;
}

void nodes_mark_ready(const struct nodes *nodes)
{
    SCOPED_MEMORY char *path = text_format("%s/%" PRIu64, nodes->marks, nodes->rank_info.rank);
    if (nodes->rank_info.ranks && folder_create(nodes->marks))
        close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
}

void nodes_await_ready(const struct nodes *nodes, int signal_fd)
{
    uint64_t deadline_ns = now_ns() + READY_TIMEOUT_NS;
    for (;;) {
        SCOPED(text_vec_free) text_vec marks = folder_list(nodes->marks);
        if (marks.count >= nodes->rank_info.ranks || now_ns() > deadline_ns ||
            !pause_for(signal_fd, READY_POLL_MS))
            return;
    }
}

static void remove_marks(const struct nodes *nodes)
{
    SCOPED(text_vec_free) text_vec marks = folder_list(nodes->marks);
    VEC_EACH (mark, marks)
        unlink(*mark);
    rmdir(nodes->marks);
}

struct error *nodes_finish(struct nodes *nodes, const struct launch *launch, int signal_fd)
{
    const char *folder = nodes->folder.path;
    while (run_folder_is_being_recorded(folder) && pause_for(signal_fd, END_POLL_MS)) {
    }
    if (!is_first(nodes)) {
        if (!pause_for(signal_fd, 0))
            first_rank_await(&nodes->rank_info, launch->settings->output);
        return NULL;
    }
    remove_marks(nodes);
    if (!run_folder_await(folder)) {
        run_folder_discard(&nodes->folder, NULL);
        return error_new("nothing was recorded: no node has a process that kymo could attach to");
    }
    launch_write_results(launch, folder, !launch->settings->quiet);
    return NULL;
}

void nodes_free(struct nodes *nodes)
{
    close_fd_at(&nodes->election_fd);
    close_fd_at(&nodes->first_rank_fd);
    free(nodes->folder.path);
    free(nodes->marks);
}

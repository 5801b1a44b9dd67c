#include "launch/ranks/node_recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "launch/judging.h"
#include "launch/ranks/first_rank.h"
#include "recorder/transport/rank_clients.h"

// Two seconds in all, for a recorder that is just closing to let go of the socket's name.
#define MAX_ATTEMPTS 200
#define RETRY_PAUSE_US 10000
// All ranks of a node connect at once, while the recorder creates its capture on a file server.
#define WELCOME_TIMEOUT_NS (60 * NS_PER_S)
// How long a rank that has ended waits for the node's others. After a failure they may be waiting
// for the launcher to hear of it, so that wait is short.
#define END_TIMEOUT_MS 10000
#define END_TIMEOUT_AFTER_FAILURE_MS 1000
// The signal may have been for this rank alone, which is a failure too.
#define END_TIMEOUT_AFTER_SIGNAL_MS 3000
// For the captures of a cancelled job's other nodes. Open MPI kills a second after SIGTERM.
#define CANCELLED_AWAIT_NS (400 * NS_PER_MS)

static struct error *start_recorder(const struct node_recorder *node, int listener,
                                    const struct launch *launch, const char *path,
                                    const char *command)
{
    SCOPED(recorder_process_free)
    struct recorder_process recorder = {.recording = {.mode = RECORD_SHARED,
                                                      .command = command,
                                                      .listener = listener,
                                                      .endpoint = node->endpoint,
                                                      .is_launched_rank = true,
                                                      .local_ranks = node->rank_info.local_ranks},
                                        .rank_info = &node->rank_info};
    struct error *error = recorder_process_prepare(&recorder, launch, path);
    if (error)
        close(listener);
    return error ? error : recorder_process_start(&recorder);
}

// The socket's name is no secret, so another user could have taken it.
static struct error *ask_for_endpoint(struct node_recorder *node, const struct launch *launch,
                                      bool *welcomed)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(node->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return error_new("the socket for this job's recorder belongs to another user");
    const struct rank_info *rank_info = &node->rank_info;

    struct handshake handshake = {
        .version = SESSION_VERSION,
        .kind = HANDSHAKE_RANK,
        .pid = rank_info->has_rank ? (int32_t)rank_info->rank : -1,
        .parent_pid = launch->results.ranks_need_mpi ? 0 : (int32_t)rank_info->ranks};
    struct rank_reply reply;
    *welcomed = send(node->fd, &handshake, sizeof handshake, MSG_NOSIGNAL) > 0 &&
                recv(node->fd, &reply, sizeof reply, 0) == sizeof reply;
    if (!*welcomed)
        return NULL;
    node->endpoint = reply.endpoint;
    node->leads = reply.leads;
    // The folder is shown as the user has named it, unless the ranks are in different folders.
    SCOPED_MEMORY char *here = path_absolute("");
    const char *relative =
        *launch->settings->output == '/' ? NULL : text_after(reply.capture_path, here);
    node->folder = text_copy(relative ? relative : reply.capture_path);
    *strrchr(node->folder, '/') = '\0';
    return NULL;
}

struct error *node_recorder_join(struct node_recorder *node, const struct launch *launch,
                                 const char *path, const char *command)
{
    TRY(launch_check_settings(launch->settings, true));
    node->parent_pid = getppid();
    if (!endpoint_create(&node->endpoint))
        return error_new("the system gives no random numbers");
    job_name_socket(&node->endpoint, "kymo-job", &node->rank_info, launch->settings->output);
    // The recorder may be just closing, if all ranks before this one have ended already.
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        int listener = session_listen(&node->endpoint);
        errno = -listener;
        if (listener >= 0)
            TRY(start_recorder(node, listener, launch, path, command));
        else if (errno != EADDRINUSE)
            return error_errno("cannot make the socket that programs report to");
        bool welcomed = false;
        if ((node->fd = session_connect(node->endpoint.name, WELCOME_TIMEOUT_NS)) >= 0)
            TRY(ask_for_endpoint(node, launch, &welcomed));
        if (welcomed && node->leads) {
            run_folder_log_move(launch->settings, node->folder);
            node->first_rank_fd = first_rank_announce(&node->rank_info, launch->settings->output);
        }
        if (welcomed)
            return NULL;
        close_fd_at(&node->fd);
        node->fd = -1;
        if (listener >= 0)
            break;
        usleep(RETRY_PAUSE_US);
    }
    return error_new("this node's recorder does not answer");
}

void node_recorder_announce(const struct node_recorder *node, int pid, const char *path,
                            enum loadable verdict)
{
    struct handshake news = {.version = SESSION_VERSION,
                             .kind = RANK_STARTED,
                             .pid = pid,
                             .parent_pid = (int32_t)verdict};
    text_append(news.command, news.command + sizeof news.command, path);
    send(node->fd, &news, sizeof news, MSG_NOSIGNAL);
}

struct rank_end {
    const struct node_recorder *node;
    const struct launch *launch;
    int pid, wait_status;
    bool is_cancelled;
    bool has_lost_launcher;
};

static void log_failure(const struct node_recorder *node)
{
    SCOPED_MEMORY char *rank = node->rank_info.has_rank
                                   ? text_format("rank %" PRIu64, node->rank_info.rank)
                                   : text_copy("a rank");
    log_message("%s has failed; once the job has ended, see kymo report %s", rank, node->folder);
}

// Other nodes' ranks, too, may be waiting for the launcher to hear of a failure.
static bool await_whole_run(const struct rank_end *end)
{
    const struct rank_info *rank_info = &end->node->rank_info;
    if (!end->wait_status)
        return run_folder_await(end->node->folder);
    if (end->is_cancelled)
        run_folder_await_for(end->node->folder, CANCELLED_AWAIT_NS);
    return rank_info->ranks && rank_info->local_ranks == rank_info->ranks;
}

static void write_results(const struct rank_end *end, bool answered)
{
    const struct node_recorder *node = end->node;
    const struct launch *launch = end->launch;
    bool with_summary = !launch->settings->quiet;
    if (!with_summary && !launch_has_result_files(launch))
        return;
    // A summary that Ctrl-C cuts short after the job's own end is not wanted from the recorder.
    if (!end->is_cancelled)
        recorder_process_confirm(node->fd, CONFIRMS_SUMMARY);
    bool is_whole = answered && await_whole_run(end);
    if (end->is_cancelled && with_summary && !launch->results.has_own_files) {
        judge_cancelled_job(node->folder);
        launch_print_summary(launch, node->folder);
        recorder_process_confirm(node->fd, CONFIRMS_SUMMARY);
        with_summary = false;
    }
    launch_write_results(launch, node->folder, with_summary);
    recorder_process_confirm(node->fd, CONFIRMS_SUMMARY | (is_whole ? CONFIRMS_FILES : 0));
}

static bool finish(void *context)
{
    const struct rank_end *end = context;
    const struct node_recorder *node = end->node;
    const struct settings *settings = end->launch->settings;
    int wait_status = end->wait_status;
    char result[4096] = "";
    if (end->has_lost_launcher)
        recorder_tell_cancel(&node->endpoint);
    send(node->fd,
         &(struct handshake){.version = SESSION_VERSION,
                             .kind = RANK_ENDED,
                             .pid = end->pid,
                             .parent_pid = wait_status},
         sizeof(struct handshake), MSG_NOSIGNAL);
    // What this rank prints may lead nowhere now, so the results are left to the recorder.
    if (end->has_lost_launcher)
        return true;
    int timeout_ms = !wait_status        ? END_TIMEOUT_MS
                     : end->is_cancelled ? END_TIMEOUT_AFTER_SIGNAL_MS
                                         : END_TIMEOUT_AFTER_FAILURE_MS;
    bool answered = poll(&(struct pollfd){.fd = node->fd, .events = POLLIN}, 1, timeout_ms) > 0;
    bool has_result = answered && recv(node->fd, result, sizeof result - 1, 0) > 0;
    // Where rank 0 does not run under kymo, the result goes to another. A second capture means that
    // rank 0 may be on that node.
    bool leads = node->leads || (has_result && run_folder_has_one_capture(node->folder));
    if (answered && leads)
        recorder_process_log_result(result);
    else if (has_result)
        recorder_process_confirm(node->fd, CONFIRMS_SUMMARY | CONFIRMS_FILES);
    if (!answered) {
        SCOPED_MEMORY char *name = text_copy_part(node->endpoint.name, SESSION_NAME_BYTES);
        recorder_request_flush(name);
    }
    if (!answered && wait_status && !end->is_cancelled) {
        if (!settings->quiet && !(WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL))
            log_failure(node);
    } else if (leads) {
        write_results(end, answered);
    } else if (end->is_cancelled && !settings->quiet) {
        first_rank_await(&node->rank_info, settings->output);
    }
    return true;
}

void node_recorder_finish(struct node_recorder *node, const struct launch *launch,
                          const struct child *child)
{
    int status = child->wait_status;
    struct rank_end end = {.node = node,
                           .launch = launch,
                           .pid = child->pid,
                           .wait_status = status,
                           .is_cancelled = child->relay.was_told_to_end ||
                                           (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM)};
    // A second signal, as `timeout` sends, makes Open MPI's mpirun leave at once. Its ranks then
    // fail.
    end.has_lost_launcher = status && getppid() != node->parent_pid;
    child_run_after(child, node->folder, finish, &end);
}

void node_recorder_free(struct node_recorder *node)
{
    close_fd_at(&node->fd);
    close_fd_at(&node->first_rank_fd);
    free(node->folder);
}

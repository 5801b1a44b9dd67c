#include "cli/membership.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare/hash.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/results.h"

#define MAX_ATTEMPTS 200
#define RETRY_PAUSE_US 10000
#define WELCOME_PATIENCE_NS (60 * NS_PER_S)
#define PATIENCE_MS 10000
#define PATIENCE_AFTER_FAILURE_MS 1000

static void name_socket(struct membership *membership, const struct settings *settings)
{
    struct utsname system;
    uname(&system);
    SCOPED_MEMORY char *key = text_format("%d %s %s %s", (int)geteuid(), system.nodename,
                                          membership->placement.job, settings->output);
    char name[SESSION_NAME_BYTES + 1];
    snprintf(name, sizeof name, "kymo-job%016" PRIx64, hash_bytes(key, strlen(key)));
    memcpy(membership->ticket.name, name, SESSION_NAME_BYTES);
}

static struct error *start_recorder(const struct membership *membership, int listener,
                                    const struct settings *settings, const char *path,
                                    const char *command)
{
    SCOPED(background_free)
    struct background background = {{RECORD_SHARED, .command = command, .listener = listener,
                                     .ticket = membership->ticket, .is_launched_rank = true,
                                     .job = membership->placement.job,
                                     .members = membership->placement.local_ranks}};
    struct error *error = background_prepare(&background, settings, path);
    if (error)
        close(listener);
    return error ? error : background_start(&background);
}

// The name is no secret, so another user could have taken it.
static struct error *ask_for_ticket(struct membership *membership, bool *welcomed)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(membership->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        peer.uid != geteuid())
        return error_new("the socket for this job's recorder belongs to another user");
    struct hello hello = {SESSION_VERSION, HELLO_MEMBER, (int32_t)membership->placement.rank};
    struct ticket ticket;
    *welcomed = send(membership->fd, &hello, sizeof hello, MSG_NOSIGNAL) > 0 &&
                recv(membership->fd, &ticket, sizeof ticket, 0) == sizeof ticket;
    if (*welcomed)
        membership->ticket = ticket;
    return NULL;
}

struct error *membership_join(struct membership *membership, const struct settings *settings,
                              const char *path, const char *command)
{
    membership->fd = -1;
    membership->folder = run_folder_of_job(settings, membership->placement.job);
    TRY(results_check_settings(settings, true));
    if (!ticket_create(&membership->ticket))
        return error_new("the system gives no random numbers");
    name_socket(membership, settings);
    // The recorder may be just closing, if all ranks before this one have ended already.
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        int listener = session_listen(&membership->ticket);
        errno = -listener;
        if (listener >= 0)
            TRY(start_recorder(membership, listener, settings, path, command));
        else if (errno != EADDRINUSE)
            return error_errno("cannot make the socket that programs report to");
        bool welcomed = false;
        if ((membership->fd = session_connect(membership->ticket.name, WELCOME_PATIENCE_NS)) >= 0)
            TRY(ask_for_ticket(membership, &welcomed));
        if (welcomed)
            return NULL;
        close_fd_at(&membership->fd);
        membership->fd = -1;
        if (listener >= 0)
            break;
        usleep(RETRY_PAUSE_US);
    }
    return error_new("this node's recorder does not answer");
}

void membership_announce(const struct membership *membership, int pid, const char *path,
                         enum loadable verdict)
{
    struct hello news = {SESSION_VERSION, MEMBER_STARTED, pid, (int32_t)verdict};
    text_append(news.command, news.command + sizeof news.command, path);
    send(membership->fd, &news, sizeof news, MSG_NOSIGNAL);
}

void membership_finish(struct membership *membership, const struct settings *settings,
                       int wait_status)
{
    char result[4096] = "";
    bool leads = membership->placement.rank == 0;
    bool told_to_end = WIFSIGNALED(wait_status) &&
                       (WTERMSIG(wait_status) == SIGTERM || WTERMSIG(wait_status) == SIGKILL);
    send(membership->fd, &(struct hello){SESSION_VERSION, MEMBER_ENDED}, sizeof(struct hello),
         MSG_NOSIGNAL);
    bool answered = poll(&(struct pollfd){membership->fd, POLLIN}, 1,
                         wait_status ? PATIENCE_AFTER_FAILURE_MS : PATIENCE_MS) > 0;
    if (answered && leads && recv(membership->fd, result, sizeof result - 1, 0) >= 0)
        background_tell_result(result);
    if (!answered) {
        SCOPED_MEMORY char *name = text_copy_part(membership->ticket.name, SESSION_NAME_BYTES);
        recorder_request_flush(name);
    }
    if (!answered && wait_status) {
        if (!settings->quiet && !told_to_end)
            complain("rank %" PRIu64 " has failed; once the job has ended, see kymo report %s",
                     membership->placement.rank, membership->folder);
        return;
    }
    if (!leads || (settings->quiet && !results_has_exports(settings)))
        return;
    // Other nodes' ranks, too, may be waiting for the launcher to hear of a failure.
    bool is_whole =
        answered && (wait_status ? membership->placement.local_ranks == membership->placement.ranks
                                 : run_folder_await(membership->folder));
    results_deliver(settings, membership->folder, !settings->quiet);
    if (is_whole)
        background_confirm_delivery(membership->fd);
}

void membership_free(struct membership *membership)
{
    close_fd_at(&membership->fd);
    free(membership->folder);
}

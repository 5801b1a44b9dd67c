#include "launch/process/terminal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/files.h"
#include "recorder/process/procfs.h"

static int open_terminal(void)
{
    return open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK);
}

static int foreground_group(void)
{
    SCOPED_FD int fd = open_terminal();
    return fd < 0 ? -1 : tcgetpgrp(fd);
}

static bool move_terminal(int from_group, int to_group)
{
    SCOPED_FD int fd = open_terminal();
    return fd >= 0 && tcgetpgrp(fd) == from_group && tcsetpgrp(fd, to_group) == 0;
}

static bool is_pipe(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

void terminal_inspect(struct terminal *terminal)
{
    int group = getpgrp() == getpid() ? foreground_group() : -1;
    bool has_children = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
    *terminal = (struct terminal){
        .is_shared = has_children || is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO),
        // A launcher's ranks lead groups too, but never come to the foreground.
        .is_polled = group == getpid() || (group >= 0 && !is_pipe(STDERR_FILENO))};
}

void terminal_begin(struct terminal *terminal, int program_pid)
{
    terminal->program_pid = program_pid;
    // The group of a session's leader is orphaned, and so ignores Ctrl-Z; a new one would not.
    if (terminal->is_polled && !terminal->is_shared && getsid(0) != getpid() &&
        foreground_group() == getpid() && SYS(setpgid, program_pid, program_pid) == 0)
        terminal_lend(terminal);
}

bool terminal_program_leads_group(const struct terminal *terminal)
{
    return getpgrp() == getpid() && getpgid(terminal->program_pid) == terminal->program_pid;
}

bool terminal_is_with_program(const struct terminal *terminal)
{
    return terminal->is_lent && foreground_group() == terminal->program_pid;
}

bool terminal_lend(struct terminal *terminal)
{
    bool is_moved =
        terminal_program_leads_group(terminal) && move_terminal(getpid(), terminal->program_pid);
    terminal->is_lent |= is_moved;
    return is_moved;
}

static bool has_stopped_descendant(int pid, int group)
{
    SCOPED_BUFFER(list);
    SCOPED_BUFFER(scratch);
    char *rest = file_text(&list, "/proc/%d/task/%d/children", pid, pid);
    for (int child; rest && (child = (int)strtol(rest, &rest, 10));) {
        struct proc_stat stat;
        if (getpgid(child) == group && proc_read_stat(&scratch, child, 0, &stat) &&
            (stat.state == 'T' || has_stopped_descendant(child, group)))
            return true;
    }
    return false;
}

void terminal_lend_if_due(struct terminal *terminal)
{
    if (!terminal_program_leads_group(terminal) || foreground_group() != getpid())
        return;
    int pid = terminal->program_pid;
    bool is_due = !terminal->is_shared || terminal->is_lent || has_stopped_descendant(pid, pid);
    if (is_due && terminal_lend(terminal) && has_stopped_descendant(pid, pid))
        kill(-pid, SIGCONT);
}

bool terminal_take_back(struct terminal *terminal)
{
    bool is_moved = terminal->is_lent && move_terminal(terminal->program_pid, getpid());
    terminal->is_lent &= !is_moved;
    return is_moved;
}

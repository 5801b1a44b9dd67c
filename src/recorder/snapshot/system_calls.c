#include "recorder/snapshot/system_calls.h"

#include <limits.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "recorder/process/procfs.h"

// A server's thousands of connections tell nothing about whom it waits for.
#define MOST_POLLED 16

enum argument_form {
    FORM_PLAIN,
    FORM_READS,
    FORM_WRITES,
    FORM_OF_FILE, // by its descriptor
    FORM_OF_PATH,
    FORM_OF_PATH_AT,
    FORM_ACCEPTS,
    FORM_POLLS,
    FORM_SELECTS,
};

// The timeout is that argument, counted from 1: a pointer, or if negative a number of milliseconds.
#define CALL(name, kind, form, timeout)                      \
    {                                                        \
        SYS_##name, #name, WAIT_##kind, FORM_##form, timeout \
    }
#define CALL_AS(number, name, kind, form, timeout)             \
    {                                                          \
        SYS_##number, #name, WAIT_##kind, FORM_##form, timeout \
    }

// clang-format off
static const struct known_call {
    long number;
    const char *name;
    enum wait_kind kind;
    enum argument_form form;
    int timeout;
} known_calls[] = {
    CALL(read, STORAGE, READS, 0),             CALL(write, STORAGE, WRITES, 0),
    CALL(readv, STORAGE, READS, 0),            CALL(writev, STORAGE, WRITES, 0),
    CALL(preadv, STORAGE, READS, 0),           CALL(pwritev, STORAGE, WRITES, 0),
    CALL(preadv2, STORAGE, READS, 0),          CALL(pwritev2, STORAGE, WRITES, 0),
    CALL_AS(pread64, pread, STORAGE, READS, 0), CALL_AS(pwrite64, pwrite, STORAGE, WRITES, 0),
    CALL_AS(recvfrom, recv, STORAGE, READS, 0), CALL_AS(sendto, send, STORAGE, WRITES, 0),
    CALL(recvmsg, STORAGE, READS, 0),          CALL(sendmsg, STORAGE, WRITES, 0),
    CALL(sendfile, STORAGE, WRITES, 0),        CALL(splice, UNKNOWN, PLAIN, 0),
    CALL(accept, OUTSIDE, ACCEPTS, 0),         CALL_AS(accept4, accept, OUTSIDE, ACCEPTS, 0),
    CALL(connect, OUTSIDE, OF_FILE, 0),        CALL(ioctl, UNKNOWN, OF_FILE, 0),
    CALL(fsync, STORAGE, OF_FILE, 0),          CALL(fdatasync, STORAGE, OF_FILE, 0),
    CALL(fstat, STORAGE, OF_FILE, 0),          CALL_AS(getdents64, readdir, STORAGE, OF_FILE, 0),
    CALL(ftruncate, STORAGE, OF_FILE, 0),      CALL(fallocate, STORAGE, OF_FILE, 0),
    CALL(flock, FILE_LOCK, OF_FILE, 0),        CALL(fcntl, FILE_LOCK, OF_FILE, 0),
    CALL(close, STORAGE, PLAIN, 0),            CALL(msync, STORAGE, PLAIN, 0),
    CALL(sync, STORAGE, PLAIN, 0),             CALL(statfs, STORAGE, OF_PATH, 0),
    CALL_AS(openat, open, STORAGE, OF_PATH_AT, 0), CALL_AS(newfstatat, stat, STORAGE, OF_PATH_AT, 0),
    CALL(statx, STORAGE, OF_PATH_AT, 0),       CALL_AS(unlinkat, unlink, STORAGE, OF_PATH_AT, 0),
    CALL(io_getevents, STORAGE, PLAIN, 5),     CALL(restart_syscall, UNKNOWN, PLAIN, 0),
    CALL(ppoll, UNKNOWN, POLLS, 3),            CALL_AS(pselect6, select, UNKNOWN, SELECTS, 5),
    CALL(epoll_pwait, UNKNOWN, PLAIN, -4),     CALL(nanosleep, SLEEP, PLAIN, 1),
    CALL(clock_nanosleep, SLEEP, PLAIN, 3),    CALL_AS(wait4, waitpid, CHILD, PLAIN, 0),
    CALL(waitid, CHILD, PLAIN, 0),             CALL_AS(rt_sigsuspend, sigsuspend, UNKNOWN, PLAIN, 0),
    CALL_AS(rt_sigtimedwait, sigtimedwait, UNKNOWN, PLAIN, 3),
    CALL(semop, SEMAPHORE, PLAIN, 0),          CALL(semtimedop, SEMAPHORE, PLAIN, 4),
    CALL(msgrcv, UNKNOWN, PLAIN, 0),           CALL(mq_timedreceive, UNKNOWN, PLAIN, 5),
#ifdef SYS_poll // newer processors have only the forms above
    CALL(poll, UNKNOWN, POLLS, -3),            CALL(select, UNKNOWN, SELECTS, 5),
    CALL(epoll_wait, UNKNOWN, PLAIN, -4),      CALL(pause, UNKNOWN, PLAIN, 0),
    CALL(open, STORAGE, OF_PATH, 0),           CALL(stat, STORAGE, OF_PATH, 0),
    CALL(lstat, STORAGE, OF_PATH, 0),          CALL(access, STORAGE, OF_PATH, 0),
    CALL(mkdir, STORAGE, OF_PATH, 0),          CALL(unlink, STORAGE, OF_PATH, 0),
    CALL(rename, STORAGE, OF_PATH, 0),
#endif
};
// clang-format on

char *descriptor_name(int pid, int fd)
{
    SCOPED_MEMORY char *link = text_format("/proc/%d/fd/%d", pid, fd);
    char name[PATH_MAX];
    ssize_t size = readlink(link, name, sizeof name);
    return size > 0 ? text_copy_part(name, (size_t)size) : NULL;
}

// In pieces, since the string may end just before memory that cannot be read.
static char *path_at(int tid, uint64_t address)
{
    enum { PIECE_BYTES = 256 };
    char path[PATH_MAX + PIECE_BYTES] = "";
    for (size_t size = 0, piece; size < PATH_MAX && !memchr(path, 0, size); size += piece) {
        piece = PIECE_BYTES - (address + size) % PIECE_BYTES;
        if (!proc_read_memory(tid, address + size, path + size, piece))
            return NULL;
    }
    return *path ? text_copy_part(path, strnlen(path, PATH_MAX)) : NULL;
}

static bool is_terminal(const char *name)
{
    return text_after(name, "/dev/pts/") || text_after(name, "/dev/tty") ||
           text_equal(name, "/dev/console");
}

// A pipe that was opened by its path looks like a file, but for where the kernel sleeps.
static bool is_pipe(const struct process_reading *reading, const struct thread_look *thread,
                    const char *name)
{
    if (text_after(name, "pipe:"))
        return true;
    enum wait_kind published =
        thread->wait.is_published ? thread->published.wait_kind : WAIT_UNKNOWN;
    const char *sleeps_in =
        file_text(reading->scratch, "/proc/%d/task/%d/wchan", reading->look->pid, thread->tid);
    return published == WAIT_PIPE_READ || published == WAIT_PIPE_WRITE ||
           (sleeps_in && strstr(sleeps_in, "pipe_"));
}

static void describe_transfer(const struct process_reading *reading, struct thread_look *thread,
                              bool writes)
{
    struct open_wait *wait = &thread->wait;
    const char *name = wait->object;
    if (text_after(name, "socket:")) {
        wait->kind = writes ? WAIT_SOCKET_WRITE : WAIT_SOCKET_READ;
    } else if (text_equal(name, "anon_inode:[eventfd]")) {
        wait->kind = writes ? WAIT_EVENTFD_WRITE : WAIT_EVENTFD_READ;
    } else if (is_terminal(name) || text_after(name, "anon_inode:")) {
        wait->kind = WAIT_OUTSIDE;
        wait->flags |= !writes && is_terminal(name) ? STATE_AWAITS_INPUT : 0;
    } else if (is_pipe(reading, thread, name)) {
        wait->kind = writes ? WAIT_PIPE_WRITE : WAIT_PIPE_READ;
        VEC_PUSH(wait->other_ends, pipe_end_named(name, !writes));
    }
}

static size_t read_selected(const struct thread_look *thread, struct pollfd *polled)
{
    const uint64_t *arguments = thread->wait.system_call.arguments;
    size_t count = 0, limit = MIN((uint32_t)arguments[0], FD_SETSIZE);
    for (int writes = 0; writes < 2; writes++) {
        fd_set set;
        FD_ZERO(&set);
        if (arguments[1 + writes] &&
            !proc_read_memory(thread->tid, arguments[1 + writes], &set, (limit + 7) / 8))
            return 0;
        for (size_t fd = 0; fd < limit; fd++) {
            if (!FD_ISSET(fd, &set))
                continue;
            if (count == MOST_POLLED)
                return 0;
            polled[count++] = (struct pollfd){.fd = (int)fd, .events = writes ? POLLOUT : POLLIN};
        }
    }
    return count;
}

// It waits for the job's own processes only if all that it polls are pipes.
static void describe_poll(struct thread_look *thread, enum argument_form form)
{
    struct open_wait *wait = &thread->wait;
    const uint64_t *arguments = wait->system_call.arguments;
    struct pollfd polled[MOST_POLLED];
    size_t count =
        form == FORM_SELECTS ? read_selected(thread, polled)
        : arguments[1] <= MOST_POLLED &&
                proc_read_memory(thread->tid, arguments[0], polled, arguments[1] * sizeof *polled)
            ? arguments[1]
            : 0;
    SCOPED_BUFFER(names);
    for (size_t i = 0; i < count; i++) {
        SCOPED_MEMORY char *name = descriptor_name(thread->tid, polled[i].fd);
        if (name && is_terminal(name))
            wait->flags |= STATE_AWAITS_INPUT;
        if (!name || !text_after(name, "pipe:"))
            continue;
        buffer_print(&names, names.count ? ", %s" : "%s", name);
        VEC_PUSH(wait->other_ends, pipe_end_named(name, !(polled[i].events & POLLOUT)));
    }
    if (!count || wait->other_ends.count < count) {
        VEC_FREE(wait->other_ends);
        return;
    }
    wait->kind = polled[0].events & POLLOUT ? WAIT_PIPE_WRITE : WAIT_PIPE_READ;
    wait->object = text_copy(buffer_text(&names));
}

void system_call_describe(const struct process_reading *reading, struct thread_look *thread)
{
    struct open_wait *wait = &thread->wait;
    const uint64_t *arguments = wait->system_call.arguments;
    const struct known_call *call = known_calls;
    while (call < known_calls + COUNT_OF(known_calls) && call->number != wait->system_call.number)
        call++;
    if (call == known_calls + COUNT_OF(known_calls)) {
        wait->call = "syscall";
        wait->object = text_format("no. %ld", wait->system_call.number);
        return;
    }
    // A stop, such as an attach, makes a call with a timeout go on under this name.
    wait->call = call->number == SYS_restart_syscall ? NULL : call->name;
    wait->kind = call->kind;
    if (call->timeout > 0 ? arguments[call->timeout - 1] != 0
                          : call->timeout && (int)arguments[-call->timeout - 1] >= 0)
        wait->flags |= STATE_HAS_TIMEOUT;
    if (call->form == FORM_ACCEPTS)
        wait->flags |= STATE_AWAITS_INPUT;
    else if (call->form == FORM_POLLS || call->form == FORM_SELECTS)
        describe_poll(thread, call->form);
    else if (call->form == FORM_OF_PATH || call->form == FORM_OF_PATH_AT)
        wait->object = path_at(thread->tid, arguments[call->form == FORM_OF_PATH_AT]);
    else if (call->form != FORM_PLAIN)
        wait->object = descriptor_name(thread->tid, (int)arguments[0]);
    if (wait->object && (call->form == FORM_READS || call->form == FORM_WRITES))
        describe_transfer(reading, thread, call->form == FORM_WRITES);
    if (call->number == SYS_waitid)
        wait->address = (int)arguments[0] == P_PID ? (uint32_t)arguments[1] : 0;
    else if (call->kind == WAIT_CHILD)
        wait->address = (uint64_t)MAX((int)arguments[0], 0);
}

#include "agent/session.h"

#include <errno.h>
#include <sys/prctl.h>

#include "agent/hook.h"

// How long a recorder may show no sign of life before the program goes on without it.
#define PATIENCE_NS (3 * NS_PER_S)
#define WAIT_SLICE_NS (50 * NS_PER_MS)

static struct session no_session = {.pid = -1};
struct agent agent = {.session = &no_session, .generation = 1};

int __vdso_clock_gettime(clockid_t clock, struct timespec *time);
LOCATE(__vdso_clock_gettime, .modules = "linux-vdso\0");

uint64_t monotonic_ns(void)
{
    struct timespec time;
    if (ORIGINAL(__vdso_clock_gettime) &&
        ORIGINAL(__vdso_clock_gettime)(CLOCK_MONOTONIC, &time) == 0)
        return timespec_to_ns(time);
    return sys_clock_ns(CLOCK_MONOTONIC);
}

static bool send_hello(int fd, enum hello_kind kind, char *const *command)
{
    // Static, since a fork may happen on a tiny stack; no other thread joins at the same time.
    static struct hello hello;
    hello.version = SESSION_VERSION;
    hello.kind = kind;
    hello.pid = agent.session->pid;
    hello.parent_pid = (int32_t)SYS(getppid);
    memcpy(hello.token, agent.ticket.token, sizeof hello.token);
    if (command) {
        char *at = hello.command, *limit = at + sizeof hello.command;
        for (; *command && at < limit; command++)
            at = text_append(at, limit, *command) + 1;
        hello.command_size = (uint32_t)(at - hello.command);
    }
    return SYS(sendto, fd, &hello, sizeof hello, MSG_NOSIGNAL) == sizeof hello;
}

static bool receive_welcome(int fd, struct welcome *welcome, int descriptors[2])
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(2 * sizeof(int))];
    } control = {0};
    struct iovec body = {welcome, sizeof *welcome};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    long size;
    do
        size = SYS(recvmsg, fd, &message, MSG_CMSG_CLOEXEC);
    while (size == -EINTR);

    size_t received_bytes = size < 0 ? 0 : excess(control.header.cmsg_len, CMSG_LEN(0));
    memcpy(descriptors, CMSG_DATA(&control.header), MIN(received_bytes, 2 * sizeof(int)));
    return size == sizeof *welcome && descriptors[1] >= 0;
}

// A name whose recorder has ended can be taken by anyone; a plan from there would be run.
// Inside a user namespace the recorder's number differs, but it shows as our own.
static bool is_our_recorder(int fd)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (SYS(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    if (peer.uid != ticket_owner(&agent.ticket) && peer.uid != SYS(geteuid))
        return false;
    // Lets the recorder read the stacks of sleeping threads where Yama would forbid it.
    SYS(prctl, PR_SET_PTRACER, peer.pid);
    return true;
}

static bool adopt_welcome(const struct welcome *welcome, const int descriptors[2],
                          enum hello_kind kind)
{
    if (kind != HELLO_FORK) {
        struct job_page *job =
            sys_pointer_or_null(SYS(mmap, 0, JOB_BYTES(welcome->options.causal),
                                    PROT_READ | PROT_WRITE, MAP_SHARED, descriptors[1]));
        if (!job)
            return false;
        agent.job = job;
        agent.causal =
            welcome->options.causal ? (struct causal_page *)((char *)job + CPU_PAGE_BYTES) : NULL;
        agent.options = welcome->options;
        agent.stopped = welcome->options.start_stopped;
    }
    if (!arena_open(&agent.session->arena, descriptors[0], welcome->arena_bytes))
        return false;
    agent.generation++;
    agent.joined_ticks = ticks_now();
    arena_header(&agent.session->arena)->stopped_since_ticks = agent.stopped ? ticks_now() : 0;
    return true;
}

bool session_join(enum hello_kind kind, char *const *command)
{
    if (kind != HELLO_FORK) {
        struct session *fresh = memory_wiped_on_fork(sizeof *fresh);
        if (!fresh)
            return false;
        agent.session = fresh;
    }
    struct session *session = agent.session;
    session->pid = (int)SYS(getpid);
    if (kind == HELLO_FORK && (!agent.job || !agent.options.follow_children))
        return false;
    // A recorder that left the last child waiting is not waited for again while it stands still.
    bool stuck = kind == HELLO_FORK && LOAD(agent.job->gave_up_at) == LOAD(agent.job->heartbeat);

    static struct welcome welcome; // like the hello
    int descriptors[2] = {-1, -1};
    int fd = stuck ? -1 : session_connect(agent.ticket.name, PATIENCE_NS);
    uint64_t asked_ns = monotonic_ns();
    session->joined = fd >= 0 && is_our_recorder(fd) && send_hello(fd, kind, command) &&
                      receive_welcome(fd, &welcome, descriptors) &&
                      adopt_welcome(&welcome, descriptors, kind);
    const int opened[] = {fd, descriptors[0], descriptors[1]};
    for (size_t i = 0; i < COUNT_OF(opened); i++)
        if (opened[i] >= 0)
            SYS(close, opened[i]);

    if (!session->joined && kind == HELLO_FORK) {
        FETCH_ADD(agent.job->children_unreachable, 1);
        if (monotonic_ns() - asked_ns >= PATIENCE_NS / 2)
            STORE(agent.job->gave_up_at, LOAD(agent.job->heartbeat));
    }
    return session->joined;
}

void *session_state(enum session_slot slot, size_t size)
{
    void *state = LOAD(agent.session->states[slot]), *fresh;
    if (LIKELY(state) || !(fresh = memory_wiped_on_fork(size)))
        return state;
    if (COMPARE_SWAP(agent.session->states[slot], state, fresh))
        return fresh;
    sys_unmap(fresh, size);
    return state;
}

void session_count(enum failure failure)
{
    if (agent.session->joined)
        FETCH_ADD(arena_header(&agent.session->arena)->failures[failure], 1);
}

void session_wake_recorder(void)
{
    if (!LOAD(agent.job->doorbell) && !EXCHANGE(agent.job->doorbell, 1))
        sys_futex_wake(&agent.job->doorbell);
}

bool session_wait(const uint32_t *word, uint32_t value, uint32_t heartbeats)
{
    struct session *session = agent.session;
    uint32_t heartbeat = LOAD(agent.job->heartbeat);
    if (session->stalled && session->stalled_heartbeat == heartbeat)
        return LOAD(*word) != value;

    // Slices are counted rather than time measured: the whole job may be suspended for days.
    for (uint64_t silent_ns = 0; LOAD(*word) == value; silent_ns += WAIT_SLICE_NS) {
        if (!session_alive())
            return false;
        if (heartbeat != LOAD(agent.job->heartbeat)) {
            if (!--heartbeats)
                break;
            heartbeat = LOAD(agent.job->heartbeat);
            silent_ns = 0;
        } else if (silent_ns >= PATIENCE_NS) {
            session->stalled_heartbeat = heartbeat;
            session->stalled = true;
            return false;
        }
        session_wake_recorder();
        sys_futex_wait(word, value, WAIT_SLICE_NS);
    }
    return true;
}

struct letter letter_begin(enum request_kind kind, size_t text_bytes)
{
    struct letter letter = {.size_class = arena_class_for(sizeof(struct request) + text_bytes)};
    if (!session_alive())
        return letter;
    letter.ref = arena_take(&agent.session->arena, letter.size_class);
    letter.request =
        arena_at(&agent.session->arena, letter.ref, sizeof(struct request) + text_bytes);
    if (letter.request)
        *letter.request = (struct request){
            .piece.size_class = letter.size_class, .kind = kind, .ticks = ticks_now()};
    else
        session_count(FAILURE_REQUEST_DROPPED);
    return letter;
}

void letter_add_text(struct letter *letter, const char *text)
{
    const char *limit = (char *)letter->request + arena_class_bytes(letter->size_class);
    char *at = letter->request->text + letter->request->text_size;
    if (at < limit)
        letter->request->text_size += (uint32_t)(text_append(at, limit, text) + 1 - at);
}

void letter_send(struct letter *letter, bool wants_answer)
{
    letter->request->wants_answer = wants_answer;
    arena_push(&arena_header(&agent.session->arena)->requests, letter->ref,
               &letter->request->piece);
}

bool letter_await(struct letter *letter)
{
    return letter->request && session_wait(&letter->request->answered, 0, UINT32_MAX);
}

void letter_discard(struct letter *letter)
{
    arena_give(&agent.session->arena, letter->ref, letter->size_class);
    letter->request = NULL;
}

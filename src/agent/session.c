#include "agent/session.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/notifiers.h"
#include "agent/patching/hook.h"
#include "arch/abi.h"
#include "wire/causal.h"

// How long the recorder's heartbeat may stand still before the program goes on without it.
#define RECORDER_TIMEOUT_NS (3 * NS_PER_S)
// How soon a waiting thread notices that the recorder has died.
#define WAIT_SLICE_NS (50 * NS_PER_MS)

static struct session no_session = {.pid = -1};
struct agent agent = {.session = &no_session, .generation = 1};

int ABI_VDSO_CLOCK_GETTIME(clockid_t clock, struct timespec *time);
LOCATE(ABI_VDSO_CLOCK_GETTIME, .modules = "linux-vdso\0");
#define VDSO(function) ORIGINAL(function) // expands the name first

// Unless the kernel's clock is the cycle counter, the vDSO may read it by a system call.
bool clock_is_allowed(void)
{
    seccomp_set filters = seccomp_of_thread();
    return LIKELY(!filters) ||
           (!(filters & SECCOMP_SET_NO_CYCLES) &&
            (agent.options.use_cycle_counter || SYS_IS_ALLOWED(clock_gettime, CLOCK_MONOTONIC)));
}

uint64_t ticks_slowly(void)
{
    if (!clock_is_allowed())
        return agent.joined_ticks;
    return agent.options.use_cycle_counter ? cpu_cycles() : monotonic_ns();
}

uint64_t monotonic_ns(void)
{
    struct timespec time;
    if (!clock_is_allowed())
        return 0;
    if (VDSO(ABI_VDSO_CLOCK_GETTIME) && VDSO(ABI_VDSO_CLOCK_GETTIME)(CLOCK_MONOTONIC, &time) == 0)
        return timespec_to_ns(time);
    return sys_clock_ns(CLOCK_MONOTONIC);
}

static bool send_handshake(int fd, enum handshake_kind kind, char *const *command)
{
    // Static, since a fork may happen on a tiny stack; no other thread joins at the same time.
    static struct handshake handshake;
    handshake.version = SESSION_VERSION;
    handshake.kind = kind;
    handshake.pid = agent.session->pid;
    handshake.parent_pid = (int32_t)SYS(getppid);
    memcpy(handshake.token, agent.endpoint.token, sizeof handshake.token);
    if (command) {
        char *at = handshake.command, *limit = at + sizeof handshake.command;
        for (; *command && at < limit; command++)
            at = text_append(at, limit, *command) + 1;
        handshake.command_size = (uint32_t)(at - handshake.command);
    }
    return SYS(sendto, fd, &handshake, sizeof handshake, MSG_NOSIGNAL) == sizeof handshake;
}

static bool receive_reply(int fd, struct handshake_reply *reply, int descriptors[2])
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(2 * sizeof(int))];
    } control = {0};
    struct iovec body = {reply, sizeof *reply};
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
    return size == sizeof *reply && descriptors[1] >= 0;
}

// Anyone can bind the socket's name once the recorder has ended, and a patch plan is code.
// Inside a user namespace the recorder's uid is mapped, and then equals our own.
static bool is_our_recorder(int fd, enum handshake_kind kind)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (SYS(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    if (peer.uid != endpoint_owner(&agent.endpoint) && peer.uid != SYS(geteuid))
        return false;
    // Lets the recorder read the stacks of sleeping threads where Yama would forbid it. On
    // attaching it may do so already, and this would take the right from whoever attaches.
    if (kind != HANDSHAKE_ATTACH)
        SYS(prctl, PR_SET_PTRACER, peer.pid);
    return true;
}

// Where `ulimit -f` has cut the wake tables off, the program shares some only with its forks.
static struct control_page *map_control(int fd, bool is_causal)
{
    size_t size = CONTROL_BYTES(is_causal);
    char *memory = sys_pointer_or_null(SYS(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd));
    if (memory && !is_causal && SYS(lseek, fd, 0, SEEK_END) < (long)size &&
        SYS(mmap, memory + WAKE_TABLES_OFFSET, size - WAKE_TABLES_OFFSET, PROT_READ | PROT_WRITE,
            MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1) < 0)
        return NULL;
    return (struct control_page *)memory;
}

static bool adopt_reply(const struct handshake_reply *reply, const int descriptors[2],
                        enum handshake_kind kind)
{
    if (kind != HANDSHAKE_FORK) {
        struct control_page *control = map_control(descriptors[1], reply->options.causal);
        if (!control)
            return false;
        agent.control = control;
        agent.options = reply->options;
        agent.ticks_are_cycles = agent.options.use_cycle_counter;
        seccomp_count_in(&control->refused_calls);
        agent.stopped = reply->options.start_stopped;
    }
    if (!arena_open(&agent.session->arena, descriptors[0], reply->arena_bytes))
        return false;
    agent.session->recorded_pid = reply->pid;
    agent.generation++;
    agent.joined_ticks = ticks_now();
    arena_header(&agent.session->arena)->stopped_since_ticks = agent.stopped ? ticks_now() : 0;
    if (kind != HANDSHAKE_FORK) {
        memory_note_inherited_peak();
        notifiers_select();
    }
    NOTIFY(session_start);
    return true;
}

bool session_join(enum handshake_kind kind, char *const *command)
{
    if (kind != HANDSHAKE_FORK) {
        struct session *fresh = memory_wiped_on_fork(sizeof *fresh);
        if (!fresh)
            return false;
        agent.session = fresh;
    }
    struct session *session = agent.session;
    session->pid = (int)SYS(getpid);
    if (kind == HANDSHAKE_FORK && (!agent.control || !agent.options.follow_children))
        return false;
    // If the last child timed out, and the heartbeat has not moved since, this one does not try.
    bool stuck =
        kind == HANDSHAKE_FORK && LOAD(agent.control->gave_up_at) == LOAD(agent.control->heartbeat);

    static struct handshake_reply reply; // like the handshake
    int descriptors[2] = {-1, -1};
    int fd = stuck || !session_is_allowed()
                 ? -1
                 : session_connect(agent.endpoint.name, RECORDER_TIMEOUT_NS);
    uint64_t asked_ns = monotonic_ns();
    session->joined = fd >= 0 && is_our_recorder(fd, kind) && send_handshake(fd, kind, command) &&
                      receive_reply(fd, &reply, descriptors) &&
                      adopt_reply(&reply, descriptors, kind);
    const int opened[] = {fd, descriptors[0], descriptors[1]};
    for (size_t i = 0; i < COUNT_OF(opened); i++)
        if (opened[i] >= 0)
            SYS(close, opened[i]);

    if (!session->joined && kind == HANDSHAKE_FORK) {
        FETCH_ADD(agent.control->children_unreachable, 1);
        if (monotonic_ns() - asked_ns >= RECORDER_TIMEOUT_NS / 2)
            STORE(agent.control->gave_up_at, LOAD(agent.control->heartbeat));
    }
    return session->joined;
}

void session_count(enum failure failure)
{
    if (agent.session->joined)
        FETCH_ADD(arena_header(&agent.session->arena)->failures[failure], 1);
}

void session_wake_recorder(void)
{
    if (!LOAD(agent.control->wakeup) && !EXCHANGE(agent.control->wakeup, 1))
        sys_futex_wake(&agent.control->wakeup);
}

static void wait_one_slice(const uint32_t *word, uint32_t value)
{
    if (SYS_IS_ALLOWED(futex, word, FUTEX_WAIT, value)) {
        sys_futex_wait(word, value, WAIT_SLICE_NS);
        return;
    }
    for (uint64_t start_ns = monotonic_ns();
         start_ns && LOAD(*word) == value && monotonic_ns() - start_ns < WAIT_SLICE_NS;)
        SYS(sched_yield);
}

bool session_wait(const uint32_t *word, uint32_t value, uint32_t heartbeats)
{
    struct session *session = agent.session;
    uint32_t heartbeat = LOAD(agent.control->heartbeat);
    if (session->stalled && session->stalled_heartbeat == heartbeat)
        return LOAD(*word) != value;

    // Slices are counted rather than time measured: the whole job may be suspended for days.
    for (uint64_t silent_ns = 0; LOAD(*word) == value; silent_ns += WAIT_SLICE_NS) {
        if (!session_alive())
            return false;
        if (heartbeat != LOAD(agent.control->heartbeat)) {
            if (!--heartbeats)
                break;
            heartbeat = LOAD(agent.control->heartbeat);
            silent_ns = 0;
        } else if (silent_ns >= RECORDER_TIMEOUT_NS) {
            session->stalled_heartbeat = heartbeat;
            session->stalled = true;
            return false;
        }
        session_wake_recorder();
        wait_one_slice(word, value);
    }
    return true;
}

struct pending_request request_begin(enum request_kind kind, size_t text_bytes)
{
    struct pending_request pending = {.size_class =
                                          arena_class_for(sizeof(struct request) + text_bytes)};
    if (!session_alive())
        return pending;
    pending.ref = arena_take(&agent.session->arena, pending.size_class);
    pending.request =
        arena_at(&agent.session->arena, pending.ref, sizeof(struct request) + text_bytes);
    if (pending.request)
        *pending.request = (struct request){
            .node.size_class = pending.size_class, .kind = kind, .ticks = ticks_now()};
    else
        session_count(FAILURE_REQUEST_DROPPED);
    return pending;
}

void request_add_text(struct pending_request *pending, const char *text)
{
    const char *limit = (char *)pending->request + arena_class_bytes(pending->size_class);
    char *at = pending->request->text + pending->request->text_size;
    if (at < limit)
        pending->request->text_size += (uint32_t)(text_append(at, limit, text) + 1 - at);
}

void request_send(struct pending_request *pending, bool wants_answer)
{
    pending->request->wants_answer = wants_answer;
    arena_push(&arena_header(&agent.session->arena)->requests, pending->ref,
               &pending->request->node);
}

bool request_await(struct pending_request *pending)
{
    return pending->request && session_wait(&pending->request->answered, 0, UINT32_MAX);
}

void request_discard(struct pending_request *pending)
{
    arena_give(&agent.session->arena, pending->ref, pending->size_class);
    pending->request = NULL;
}

void session_note(const char *sentence, const char *detail)
{
    char text[512], *at = text, *limit = text + sizeof text;
    *text = '\0';
    for (; *sentence; sentence++)
        at = text_append(at, limit,
                         *sentence == '%' && *++sentence ? detail : (const char[]){*sentence, 0});
    struct pending_request pending = request_begin(REQUEST_NOTE, (size_t)(at - text) + 1);
    if (!pending.request)
        return;
    request_add_text(&pending, text);
    request_send(&pending, false);
}

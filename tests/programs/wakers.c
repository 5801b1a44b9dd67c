// Each scene makes one thread or process wait in one way, until another ends that. Both are named
// after the scene, so a test can tell who ended which wait. The waker acts only once the kernel
// says that the waiter sleeps, so the machine's load changes nothing.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    int waiter, is_about_to_wait, waker_is_ready;
    uint32_t word;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    sem_t semaphore;
} * shared;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spinlock;
static pthread_barrier_t barrier;
static sem_t semaphore;
static pthread_t waker_thread;
static int ends[2], waker_pid;
static char bytes[1 << 22], semaphore_name[32];
static struct sockaddr_storage address;
static socklen_t address_size;

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define SET(place) __atomic_store_n(&(place), 1, __ATOMIC_SEQ_CST)

static int sleeps(int tid)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", tid);
    int fd = open(text, O_RDONLY);
    text[read(fd, text, sizeof text - 1)] = 0;
    close(fd);
    return strrchr(text, ')')[2] == 'S';
}

// The waker's side: it holds what it needs to, and goes on when the other waits.
static void let_wait(void)
{
    SET(shared->waker_is_ready);
    for (int seen = 0; seen < 3; usleep(2000))
        seen = LOAD(shared->is_about_to_wait) && sleeps(shared->waiter) ? seen + 1 : 0;
}

static struct timespec after_ms(long ms)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    long ns = time.tv_nsec + ms * 1000000;
    return (struct timespec){.tv_sec = time.tv_sec + ns / 1000000000, .tv_nsec = ns % 1000000000};
}

static void make_listener(int family)
{
    struct sockaddr_in internet = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un local = {.sun_family = AF_UNIX, .sun_path = "listener"};
    unlink(local.sun_path);
    ends[0] = socket(family, SOCK_STREAM, 0);
    CHECK(family == AF_INET ? !bind(ends[0], (void *)&internet, sizeof internet)
                            : !bind(ends[0], (void *)&local, sizeof local));
    address_size = sizeof address;
    CHECK(!listen(ends[0], 1) && !getsockname(ends[0], (void *)&address, &address_size));
}

static int connected(void)
{
    int fd = socket(address.ss_family, SOCK_STREAM, 0);
    CHECK(!connect(fd, (void *)&address, address_size));
    return fd;
}

// clang-format off
static void nothing(void) {}
static void make_pipe(void) { CHECK(!pipe(ends)); }
static void make_pair(void) { CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends)); }
static void make_tcp(void) { make_listener(AF_INET); }
static void make_unix(void) { make_listener(AF_UNIX); }
static void make_eventfd(void) { ends[1] = dup(ends[0] = eventfd(0, 0)); }
static void make_fifo(void) { unlink("fifo"); CHECK(!mkfifo("fifo", 0600)); ends[0] = open("fifo", O_RDWR); }
static void make_timer(void) { ends[0] = timerfd_create(CLOCK_MONOTONIC, 0); }

static void lock(void) { pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex); }
static void hold(void) { pthread_mutex_lock(&mutex); let_wait(); pthread_mutex_unlock(&mutex); }
static void lock_shared(void) { pthread_mutex_lock(&shared->mutex); pthread_mutex_unlock(&shared->mutex); }
static void hold_shared(void) { pthread_mutex_lock(&shared->mutex); let_wait(); pthread_mutex_unlock(&shared->mutex); }
static void lock_to_write(void) { pthread_rwlock_wrlock(&rwlock); pthread_rwlock_unlock(&rwlock); }
static void hold_to_read(void) { pthread_rwlock_rdlock(&rwlock); let_wait(); pthread_rwlock_unlock(&rwlock); }
static void wait_on(pthread_cond_t *which, pthread_mutex_t *with, long ms)
{
    struct timespec limit = after_ms(ms);
    pthread_mutex_lock(with);
    ms ? pthread_cond_timedwait(which, with, &limit) : pthread_cond_wait(which, with);
    pthread_mutex_unlock(with);
}
static void wait_plainly(void) { wait_on(&condition, &mutex, 0); }
static void wait_long(void) { wait_on(&condition, &mutex, 100000); }
static void wait_briefly(void) { wait_on(&condition, &mutex, 300); }
static void wait_shared(void) { wait_on(&shared->condition, &shared->mutex, 0); }
static void notify(void) { let_wait(); pthread_cond_signal(&condition); }
static void notify_shared(void) { let_wait(); pthread_cond_broadcast(&shared->condition); }
static void take(void) { sem_wait(&semaphore); }
static void post(void) { let_wait(); sem_post(&semaphore); }
static void take_shared(void) { sem_wait(&shared->semaphore); }
static void post_shared(void) { let_wait(); sem_post(&shared->semaphore); }
static void take_named(void) { sem_wait(sem_open(semaphore_name, O_CREAT, 0600, 0)); sem_unlink(semaphore_name); }
static void post_named(void) { let_wait(); CHECK(mmap(0, 4096, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); sem_post(sem_open(semaphore_name, 0)); }
static void arrive(void) { pthread_barrier_wait(&barrier); }
static void arrive_last(void) { let_wait(); arrive(); }
static void futex_wait(void) { syscall(SYS_futex, &shared->word, FUTEX_WAIT_BITSET_PRIVATE, 0, 0, 0, -1); }
static void futex_wake(void) { let_wait(); syscall(SYS_futex, &shared->word, FUTEX_WAKE_PRIVATE, 1); }
static void futex_wait_shared(void) { syscall(SYS_futex, &shared->word, FUTEX_WAIT, 0, 0); }
static void futex_wake_shared(void) { let_wait(); syscall(SYS_futex, &shared->word, FUTEX_WAKE, 1); }

static void read_some(void) { CHECK(read(ends[0], bytes, 8) >= 0); }
static void write_some(void) { let_wait(); CHECK(write(ends[1], "1234567\n", 8) == 8); }
static void write_fifo(void) { ends[1] = open("fifo", O_WRONLY); write_some(); }
static void read_line(void) { CHECK(fgets(bytes, 80, fdopen(ends[0], "r"))); }
static void print_line(void) { FILE *out = fdopen(ends[1], "w"); let_wait(); fputs("line\n", out); fflush(out); }
static void write_much(void) { CHECK(write(ends[1], bytes, sizeof bytes) == sizeof bytes); }
static void read_much(void) { let_wait(); for (size_t done = 0; done < sizeof bytes;) done += read(ends[0], bytes, sizeof bytes); }
static void read_to_end(void) { close(ends[1]); read_some(); }
static void close_end(void) { let_wait(); close(ends[1]); }
static void receive(void) { CHECK(recv(ends[0], bytes, 8, 0) == 8); }
static void send_some(void) { let_wait(); CHECK(send(ends[1], bytes, 8, 0) == 8); }
static void accept_one(void) { close(accept(ends[0], 0, 0)); }
static void connect_late(void) { let_wait(); connected(); }
static void accept_and_receive(void) { ends[0] = accept(ends[0], 0, 0); receive(); }
static void connect_and_send(void) { ends[1] = connected(); send_some(); }
static void poll_end(void) { poll((struct pollfd[]){{-1, POLLIN}, {ends[0], POLLIN}}, 2, -1); }
static void poll_briefly(void) { poll(&(struct pollfd){ends[0], POLLIN}, 1, 300); }
static void select_end(void) { fd_set set; FD_ZERO(&set); FD_SET(ends[0], &set); select(ends[0] + 1, &set, 0, 0, 0); }
static void epoll_end(void)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = &event};
    int set = epoll_create1(0);
    CHECK(!epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) && epoll_wait(set, &event, 1, -1) == 1);
}
static void read_timer(void) { timerfd_settime(ends[0], 0, &(struct itimerspec){.it_value.tv_nsec = 300000000}, 0); read_some(); }
static int locked_file(void) { int fd = open("locked", O_RDWR | O_CREAT, 0600); flock(fd, LOCK_EX); return fd; }
static void lock_file(void) { close(locked_file()); }
static void hold_file(void) { int fd = locked_file(); let_wait(); close(fd); }
static void lock_range(void) { CHECK(!lockf(open("range", O_RDWR | O_CREAT, 0600), F_LOCK, 1)); }
static void hold_range(void) { int fd = open("range", O_RDWR | O_CREAT, 0600); CHECK(!lockf(fd, F_LOCK, 1)); let_wait(); CHECK(!lockf(fd, F_ULOCK, 1)); }

static void join(void) { pthread_join(waker_thread, NULL); waker_thread = 0; }
static void reap(void) { waitpid(-1, NULL, 0); }
static void reap_by_id(void) { siginfo_t info; waitid(P_PID, (id_t)waker_pid, &info, WEXITED); }
static void be_killed(void) { let_wait(); raise(SIGKILL); }
static void on_child(int number) { (void)number; }
static void handle_children(void) { signal(SIGCHLD, on_child); }
static void suspend(void) { sigsuspend(&(sigset_t){0}); signal(SIGCHLD, SIG_DFL); }
static void select_signal(void) { pselect(0, 0, 0, 0, 0, &(sigset_t){0}); signal(SIGCHLD, SIG_DFL); }
static void nap(void) { usleep(20000); }
static void be_ready(void) { SET(shared->waker_is_ready); }

enum { THREAD, PROCESS };

static const struct scene {
    const char *name;
    int waker_is;
    void (*prepare)(void), (*wait)(void), (*wake)(void);
} scenes[] = {
    {"mutex", THREAD, nothing, lock, hold},                   {"shared mutex", PROCESS, nothing, lock_shared, hold_shared},
    {"rwlock", THREAD, nothing, lock_to_write, hold_to_read}, {"barrier", THREAD, nothing, arrive, arrive_last},
    {"condition", THREAD, nothing, wait_plainly, notify},     {"timed", THREAD, nothing, wait_long, notify},
    {"shared cond", PROCESS, nothing, wait_shared, notify_shared},
    {"semaphore", THREAD, nothing, take, post},               {"shared sem", PROCESS, nothing, take_shared, post_shared},
    {"named sem", PROCESS, nothing, take_named, post_named},
    {"futex", THREAD, nothing, futex_wait, futex_wake},       {"shared futex", PROCESS, nothing, futex_wait_shared, futex_wake_shared},
    {"pipe", PROCESS, make_pipe, read_some, write_some},      {"full pipe", PROCESS, make_pipe, write_much, read_much},
    {"stdio", PROCESS, make_pipe, read_line, print_line},     {"fifo", PROCESS, make_fifo, read_some, write_fifo},
    {"close", PROCESS, make_pipe, read_to_end, close_end},    {"exit", PROCESS, make_pipe, read_to_end, let_wait},
    {"pair", PROCESS, make_pair, receive, send_some},         {"full pair", THREAD, make_pair, write_much, read_much},
    {"tcp", PROCESS, make_tcp, accept_and_receive, connect_and_send},
    {"unix", PROCESS, make_unix, accept_and_receive, connect_and_send},
    {"accept", PROCESS, make_tcp, accept_one, connect_late},  {"eventfd", PROCESS, make_eventfd, read_some, write_some},
    {"poll", THREAD, make_pipe, poll_end, write_some},        {"select", PROCESS, make_pair, select_end, write_some},
    {"epoll", THREAD, make_eventfd, epoll_end, write_some},
    {"flock", PROCESS, nothing, lock_file, hold_file},        {"lockf", PROCESS, nothing, lock_range, hold_range},
    {"join", THREAD, nothing, join, let_wait},                {"waitpid", PROCESS, nothing, reap, let_wait},
    {"waitid", PROCESS, nothing, reap_by_id, let_wait},       {"killed", PROCESS, nothing, reap, be_killed},
    {"sigsuspend", PROCESS, handle_children, suspend, let_wait},
    {"pselect", PROCESS, handle_children, select_signal, let_wait},
    {"sleep", THREAD, nothing, nap, be_ready},                {"timer", THREAD, make_timer, read_timer, be_ready},
    {"expired", THREAD, nothing, wait_briefly, be_ready},     {"poll expired", THREAD, make_pipe, poll_briefly, be_ready},
};
// clang-format on

static void *wake(void *scene)
{
    char name[16];
    snprintf(name, sizeof name, "%s!", ((const struct scene *)scene)->name);
    prctl(PR_SET_NAME, name);
    ((const struct scene *)scene)->wake();
    return NULL;
}

static void *play(void *argument)
{
    const struct scene *scene = argument;
    prctl(PR_SET_NAME, scene->name);
    shared->waiter = gettid();
    shared->is_about_to_wait = shared->waker_is_ready = 0;
    scene->prepare();
    if (scene->waker_is == THREAD) {
        pthread_create(&waker_thread, NULL, wake, argument);
    } else if (!(waker_pid = fork())) {
        wake(argument);
        _exit(0);
    }
    while (!LOAD(shared->waker_is_ready))
        sched_yield();
    SET(shared->is_about_to_wait);
    scene->wait();
    return NULL;
}

static void play_all(void)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &children, NULL);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        pthread_t waiter;
        pthread_create(&waiter, NULL, play, (void *)&scenes[i]);
        pthread_join(waiter, NULL);
        if (waker_thread)
            join();
        while (wait(NULL) > 0) {
        }
        sigtimedwait(&children, NULL, &(struct timespec){0});
    }
}

static void *hold_spinlock(void *unused)
{
    prctl(PR_SET_NAME, "holder");
    pthread_spin_lock(&spinlock);
    SET(shared->waker_is_ready);
    // On x86-64, a thread that waits has taken the word below zero.
    while (LOAD(*(int *)&spinlock) >= 0)
        usleep(1000);
    usleep(10000);
    pthread_spin_unlock(&spinlock);
    return unused;
}

static void *wait_for_ever(void *unused)
{
    prctl(PR_SET_NAME, "stuck");
    shared->waiter = gettid();
    SET(shared->is_about_to_wait);
    take();
    return unused;
}

static long rounds;
static sem_t turns[2];

static void *rally(void *side)
{
    for (long i = 0; i < rounds; i++) {
        sem_wait(&turns[side != NULL]);
        sem_post(&turns[side == NULL]);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    shared = mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t of_mutex;
    pthread_condattr_t of_condition;
    pthread_mutexattr_init(&of_mutex);
    pthread_condattr_init(&of_condition);
    pthread_mutexattr_setpshared(&of_mutex, PTHREAD_PROCESS_SHARED);
    pthread_condattr_setpshared(&of_condition, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->mutex, &of_mutex);
    pthread_cond_init(&shared->condition, &of_condition);
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_spin_init(&spinlock, 0);
    sem_init(&shared->semaphore, 1, 0);
    sem_init(&semaphore, 0, 0);
    snprintf(semaphore_name, sizeof semaphore_name, "/wakers-%d", getpid());

    const char *mode = count > 1 ? arguments[1] : "";
    pthread_t other;
    if (!strcmp(mode, "scenes")) {
        play_all();
    } else if (!strcmp(mode, "spin")) {
        pthread_create(&other, NULL, hold_spinlock, NULL);
        while (!LOAD(shared->waker_is_ready))
            sched_yield();
        pthread_spin_lock(&spinlock);
        pthread_join(other, NULL);
    } else if (!strcmp(mode, "unfinished")) {
        pthread_create(&other, NULL, wait_for_ever, NULL);
        let_wait();
        while (access("stop", F_OK))
            usleep(10000);
    } else if (!strcmp(mode, "spawn")) {
        CHECK(!posix_spawnp(&waker_pid, "true", NULL, NULL, (char *[]){"true", NULL}, environ));
        reap();
    } else if (!strcmp(mode, "rally")) {
        rounds = atol(arguments[2]);
        sem_init(&turns[0], 0, 1);
        sem_init(&turns[1], 0, 0);
        pthread_create(&other, NULL, rally, &other);
        rally(NULL);
        pthread_join(other, NULL);
    }
    return 0;
}

// Gets stuck for ever in the way that its argument names. Its threads name themselves.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

pthread_mutex_t mesh_lock = PTHREAD_MUTEX_INITIALIZER, cell_lock = PTHREAD_MUTEX_INITIALIZER,
                nested_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                orphan_lock = PTHREAD_MUTEX_INITIALIZER, own_lock = PTHREAD_MUTEX_INITIALIZER,
                queue_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER, index_lock = PTHREAD_RWLOCK_INITIALIZER,
                 upgraded_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
pthread_barrier_t pair, round_end;
static sem_t ready;
static int ends[2];
static pthread_mutex_t *shared_lock;

static void await_ready(void)
{
    while (sem_wait(&ready)) {
    }
}

static pthread_t start(void *(*run)(void *), const char *name)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, (void *)name);
    await_ready();
    return thread;
}

static void begin(const char *name)
{
    pthread_setname_np(pthread_self(), name);
    sem_post(&ready);
}

KEPT static void *rest(void)
{
    for (;;)
        pause();
}

#define THREAD(function, before, after)    \
    KEPT static void *function(void *name) \
    {                                      \
        before;                            \
        begin(name);                       \
        after;                             \
        return rest();                     \
    }

static void cross(pthread_mutex_t *wanted)
{
    pthread_barrier_wait(&pair);
    pthread_mutex_lock(wanted);
}

static void lock_for_an_hour(pthread_mutex_t *lock)
{
    pthread_mutex_timedlock(lock, &(struct timespec){.tv_sec = time(NULL) + 3600});
}

KEPT static void *leave_locked(void *name)
{
    pthread_mutex_lock(&orphan_lock);
    begin(name);
    return NULL;
}

// clang-format off
THREAD(refine, pthread_mutex_lock(&mesh_lock), cross(&cell_lock))
THREAD(coarsen, pthread_mutex_lock(&cell_lock), cross(&mesh_lock))
THREAD(nest, pthread_mutex_lock(&nested_lock); pthread_mutex_lock(&nested_lock), pthread_mutex_unlock(&nested_lock))
THREAD(be_patient, , lock_for_an_hour(&nested_lock))
THREAD(inherit, , pthread_mutex_lock(&orphan_lock))
THREAD(relock, pthread_mutex_lock(&own_lock), pthread_mutex_lock(&own_lock))
THREAD(read_table, pthread_rwlock_rdlock(&table_lock), )
THREAD(write_table, , pthread_rwlock_wrlock(&table_lock))
THREAD(write_index, pthread_rwlock_wrlock(&index_lock), )
THREAD(read_index, , pthread_rwlock_rdlock(&index_lock))
THREAD(upgrade, pthread_rwlock_rdlock(&upgraded_lock), pthread_rwlock_wrlock(&upgraded_lock))
THREAD(consume, pthread_mutex_lock(&queue_lock), pthread_cond_wait(&queue_filled, &queue_lock))
THREAD(produce, pthread_mutex_lock(&queue_lock), pthread_cond_signal(&queue_filled))
THREAD(arrive, , pthread_barrier_wait(&round_end))
THREAD(share, , pthread_mutex_lock(shared_lock))
THREAD(spin, , for (volatile int forever = 1; forever;) {})
THREAD(drain, , (void)!read(ends[0], &(char){0}, 1))
THREAD(lock_file, , flock(open("locked", O_RDWR), LOCK_EX))
THREAD(read_fifo, , (void)!read(open("fifo", O_RDONLY), &(char){0}, 1))
// clang-format on

static void stick_on_locks(void)
{
    pthread_barrier_init(&pair, NULL, 2);
    pthread_t refiner = start(refine, "refiner");
    start(coarsen, "coarsener");
    start(nest, "nester");
    start(be_patient, "patient");
    pthread_join(start(leave_locked, "leaver"), NULL);
    start(inherit, "heir");
    start(relock, "relocker");
    // A thread that has only written is not taken for a reader.
    pthread_rwlock_wrlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
    start(read_table, "reader 1");
    start(read_table, "reader 2");
    start(write_table, "table writer");
    start(write_index, "index writer");
    start(read_index, "index reader");
    start(upgrade, "upgrader");
    start(consume, "consumer");
    start(produce, "producer");
    pthread_join(refiner, NULL);
}

static void stick_at_barrier(void)
{
    pthread_barrier_init(&round_end, NULL, 3);
    pthread_t first = start(arrive, "early 1");
    start(arrive, "early 2");
    start(spin, "late");
    pthread_join(first, NULL);
}

// The child fills one pipe, leaves another empty, and holds a file's lock and a shared mutex.
static void stick_across_processes(void)
{
    int full[2], locked[2];
    pthread_mutex_t *shared = mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(shared, &attributes);
    if (pipe(ends) || pipe(full) || pipe(locked) || mkfifo("fifo", 0600))
        exit(1);
    pid_t child = fork();
    if (!child) {
        pthread_setname_np(pthread_self(), "child");
        close(full[0]);
        flock(open("locked", O_RDWR | O_CREAT, 0600), LOCK_EX);
        pthread_mutex_lock(shared);
        (void)!write(locked[1], "", 1);
        open("fifo", O_WRONLY);
        for (;;)
            (void)!write(full[1], (char[4096]){0}, 4096);
    }
    close(ends[1]);
    close(full[1]);
    (void)!read(locked[0], &(char){0}, 1);
    start(drain, "drainer");
    start(lock_file, "file locker");
    start(read_fifo, "fifo reader");
    shared_lock = shared;
    start(share, "sharer");
    waitpid(child, NULL, 0);
}

// It takes its time to exit, as a program that saves its state does.
KEPT static void save_and_exit(int number)
{
    poll(NULL, 0, 1200);
    _exit(number == SIGTERM ? 0 : 1);
}

int main(int count, char **words)
{
    sem_init(&ready, 0, 0);
    if (count > 2)
        signal(SIGTERM, save_and_exit);
    if (strcmp(words[1], "locks") == 0)
        stick_on_locks();
    else if (strcmp(words[1], "barrier") == 0)
        stick_at_barrier();
    else
        stick_across_processes();
    return 1;
}

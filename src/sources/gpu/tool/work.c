#include "sources/gpu/tool/work.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/spinlock.h"
#include "bare/hash.h"
#include "bare/sys.h"

#define MAX_QUEUES 4096u
#define EVENT_SLOTS 65536u
#define CLOCK_READINGS 5

struct queue {
    uint64_t key, last_id, dependency;
    uint32_t first, end; // of a ring that keeps the latest
    uint64_t open[MAX_AWAITED];
};

static uint32_t spinlock;
static struct queue *queues[MAX_QUEUES];
static size_t queue_count;
static uint64_t last_id;

// A newer event takes an older one's slot, which then has no link.
static struct {
    uint64_t event, id;
} events[EVENT_SLOTS];

uint64_t host_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return timespec_to_ns(now);
}

static void begin_process(void)
{
    last_id = hash_word(hash_word(host_now_ns()) ^ (uint64_t)getpid()) >> 2;
    spinlock = 0;
}

__attribute__((constructor)) static void start(void)
{
    begin_process();
    pthread_atfork(NULL, NULL, begin_process);
}

uint64_t work_new_id(void)
{
    return FETCH_ADD(last_id, 1) + 1;
}

// Returns with the spinlock taken, even if it gives NULL.
static struct queue *queue_claim(uint64_t key, bool makes)
{
    spinlock_acquire(&spinlock);
    for (size_t i = 0; i < queue_count; i++)
        if (queues[i]->key == key)
            return queues[i];
    struct queue *queue = makes && queue_count < MAX_QUEUES ? sys_map(sizeof *queue) : NULL;
    if (queue)
        (queues[queue_count++] = queue)->key = key;
    return queue;
}

void queue_add_work(uint64_t key, uint64_t id)
{
    struct queue *queue = queue_claim(key, true);
    if (queue) {
        queue->first += queue->end - queue->first == MAX_AWAITED;
        queue->open[queue->end++ % MAX_AWAITED] = queue->last_id = id;
    }
    spinlock_release(&spinlock);
}

uint64_t queue_last_work(uint64_t key)
{
    const struct queue *queue = queue_claim(key, false);
    uint64_t id = queue ? queue->last_id : 0;
    spinlock_release(&spinlock);
    return id;
}

void queue_take_work(uint64_t key, const char *api, struct argument_list *awaited)
{
    spinlock_acquire(&spinlock);
    for (struct queue **queue = queues; queue < queues + queue_count; queue++)
        while ((key == EVERY_QUEUE || (*queue)->key == key) && (*queue)->first != (*queue)->end) {
            uint64_t id = (*queue)->open[--(*queue)->end % MAX_AWAITED];
            ADD(awaited, api, ARGUMENT_AWAITS, id);
        }
    spinlock_release(&spinlock);
}

void queue_set_dependency(uint64_t key, uint64_t id)
{
    struct queue *queue = queue_claim(key, true);
    if (queue)
        queue->dependency = id;
    spinlock_release(&spinlock);
}

uint64_t queue_take_dependency(uint64_t key)
{
    struct queue *queue = queue_claim(key, false);
    uint64_t id = queue ? EXCHANGE(queue->dependency, 0) : 0;
    spinlock_release(&spinlock);
    return id;
}

void queue_forget(uint64_t key)
{
    spinlock_acquire(&spinlock);
    for (size_t i = 0; i < queue_count; i++) {
        if (queues[i]->key != key)
            continue;
        sys_unmap(queues[i], sizeof **queues);
        queues[i] = queues[--queue_count];
    }
    spinlock_release(&spinlock);
}

void event_set_work(uint64_t event, uint64_t id)
{
    size_t slot = event / 16 % EVENT_SLOTS;
    STORE(events[slot].id, id);
    STORE(events[slot].event, event);
}

uint64_t event_work(uint64_t event)
{
    size_t slot = event / 16 % EVENT_SLOTS;
    return LOAD(events[slot].event) == event ? LOAD(events[slot].id) : 0;
}

void operation_report(struct source_operation operation, const struct launch *launch,
                      uint64_t start_ns, struct source_arguments arguments)
{
    operation.id = launch ? launch->id : 0;
    operation.launcher_tid = launch ? launch->tid : 0;
    operation.launch_ticks = launch ? launch->ticks : kymo_source_ticks();
    operation.delay_ns = launch ? (int64_t)MAX(excess(start_ns, launch->ns), 1)
                                : (int64_t)(start_ns - host_now_ns());
    if (!launch || launch->id)
        kymo_source_operation(&operation, arguments);
}

void add_shape(struct few_arguments *arguments, const uint64_t groups[3],
               const uint64_t group_size[3])
{
    static const char *const names[] = {ARG_SHAPE};
    for (size_t i = 0; i < 3; i++) {
        ADD(arguments, names[i], ARGUMENT_UINT, groups[i]);
        ADD(arguments, names[3 + i], ARGUMENT_UINT, group_size[i]);
    }
}

int64_t clock_offset_ns(int (*read_clock)(uint64_t *ns))
{
    uint64_t tightest_ns = UINT64_MAX;
    int64_t offset_ns = 0;
    for (int i = 0; i < CLOCK_READINGS; i++) {
        uint64_t theirs = 0, before = host_now_ns();
        int status = read_clock(&theirs);
        uint64_t after = host_now_ns();
        if (status == 0 && theirs && after - before < tightest_ns) {
            tightest_ns = after - before;
            offset_ns = (int64_t)(before - theirs);
        }
    }
    return offset_ns;
}

static void finish_if_ours(UNUSED int status, void *finish)
{
    static pid_t owner;
    if (!finish)
        owner = getpid();
    else if (owner == getpid())
        ((void (*)(void))finish)();
}

void at_own_exit(void (*finish)(void))
{
    finish_if_ours(0, NULL);
    on_exit(finish_if_ours, (void *)finish);
}

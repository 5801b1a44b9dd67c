#include "sources/gpu/tool/queues.h"

#include <pthread.h>

#include "agent/spinlock.h"
#include "bare/hash.h"

// Streams are leaked, and those of threads are never destroyed: the longest unused one makes room.
#define MAX_QUEUES 1024u
#define EVENT_SLOTS 65536u
// An event that was recorded in a capture has the capture's number. No work's id has this bit.
#define OF_CAPTURE (UINT64_C(1) << 63)

struct queue {
    uint64_t key, context, used;
    enum queue_order order;
    uint64_t last_id, dependency;
    uint64_t followed_id; // the latest work that it was made to depend on by its order
    uint64_t capture, captured_kernels;
    bool leads_capture;
    uint32_t first, end; // of a ring that keeps the latest
    uint64_t open[MAX_AWAITED];
};

static uint32_t spinlock;
static struct queue *queues[MAX_QUEUES];
static uint16_t recent[4 * MAX_QUEUES]; // guesses at a key's place
static size_t queue_count, blocking_count;
static uint64_t uses, captures, open_captures;

// A newer event takes an older one's slot, which then has no link.
static struct {
    uint64_t event, id;
} events[EVENT_SLOTS];

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the name
#define EACH_QUEUE(name)                                                                           \
    for (struct queue **place_ = queues, *name; place_ < queues + queue_count && (name = *place_); \
         place_++)
// NOLINTEND(bugprone-macro-parentheses)

static void unlock(void)
{
    spinlock = 0;
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(NULL, NULL, unlock);
}

// Returns with the spinlock taken, even if it gives NULL.
static struct queue *queue_claim(uint64_t key)
{
    uint16_t *guess = &recent[hash_word(key) % COUNT_OF(recent)];
    spinlock_acquire(&spinlock);
    if (*guess >= queue_count || queues[*guess]->key != key)
        for (*guess = 0; *guess < queue_count && queues[*guess]->key != key;)
            ++*guess;
    if (*guess == queue_count)
        return NULL;
    queues[*guess]->used = ++uses;
    return queues[*guess];
}

// Its memory stays behind the last queue, for the next one.
static void queue_drop(struct queue *queue)
{
    blocking_count -= queue->order == QUEUE_BLOCKING;
    for (size_t i = 0; i < queue_count; i++)
        if (queues[i] == queue)
            queues[i] = queues[queue_count - 1];
    queues[--queue_count] = queue;
}

static struct queue *queue_make(uint64_t key, uint64_t context, enum queue_order order)
{
    if (queue_count == MAX_QUEUES) {
        struct queue *oldest = queues[0];
        EACH_QUEUE (queue)
            oldest = queue->used < oldest->used ? queue : oldest;
        queue_drop(oldest);
    }
    struct queue **place = &queues[queue_count];
    if (!*place && !(*place = sys_map(sizeof **place)))
        return NULL;
    __builtin_memset(*place, 0, offsetof(struct queue, open));
    (*place)->key = key;
    (*place)->context = context;
    (*place)->order = order;
    (*place)->used = ++uses;
    blocking_count += order == QUEUE_BLOCKING;
    return queues[queue_count++];
}

void queue_describe(uint64_t key, uint64_t context, enum queue_order order, bool is_new)
{
    struct queue *queue = queue_claim(key);
    if (queue && is_new)
        queue_drop(queue);
    if (!queue || is_new)
        queue_make(key, context, order);
    spinlock_release(&spinlock);
}

void queue_forget(uint64_t key)
{
    struct queue *queue = queue_claim(key);
    if (queue)
        queue_drop(queue);
    spinlock_release(&spinlock);
}

static bool follows(const struct queue *queue, const struct queue *other)
{
    return queue->context == other->context && queue->order != QUEUE_INDEPENDENT &&
           other->order != QUEUE_INDEPENDENT && queue->order != other->order;
}

// Ids grow, so of several dependencies the one that was launched last is kept.
static void follow_others(struct queue *queue)
{
    if (queue->order == QUEUE_INDEPENDENT || !blocking_count)
        return;
    uint64_t latest = 0;
    EACH_QUEUE (other)
        if (follows(queue, other) && other->first != other->end)
            latest = MAX(latest, other->last_id);
    if (latest > queue->followed_id) {
        queue->followed_id = latest;
        queue->dependency = MAX(queue->dependency, latest);
    }
}

uint64_t queue_take_dependency(uint64_t key)
{
    struct queue *queue = queue_claim(key);
    if (queue)
        follow_others(queue);
    uint64_t id = queue ? EXCHANGE(queue->dependency, 0) : 0;
    spinlock_release(&spinlock);
    return id;
}

void queue_add_work(uint64_t key, uint64_t id)
{
    struct queue *queue = queue_claim(key);
    if (queue || (queue = queue_make(key, 0, QUEUE_INDEPENDENT))) {
        queue->first += queue->end - queue->first == MAX_AWAITED;
        queue->open[queue->end++ % MAX_AWAITED] = queue->last_id = id;
    }
    spinlock_release(&spinlock);
}

uint64_t queue_last_work(uint64_t key)
{
    const struct queue *queue = queue_claim(key);
    uint64_t id = queue ? queue->last_id : 0;
    spinlock_release(&spinlock);
    return id;
}

static void take_latest(struct queue *queue, uint32_t most, const char *api,
                        struct argument_list *awaited)
{
    for (; most && queue->first != queue->end; most--) {
        uint64_t id = queue->open[--queue->end % MAX_AWAITED];
        ADD(awaited, api, ARGUMENT_AWAITS, id);
    }
}

// The list may not hold all, and it is some queue's last work that ends the wait.
static void take_from(const struct queue *own, uint64_t context, const char *api,
                      struct argument_list *awaited)
{
    static const uint32_t rounds[] = {1, MAX_AWAITED};
    for (size_t i = 0; i < COUNT_OF(rounds); i++)
        EACH_QUEUE (queue)
            if (own ? queue == own || follows(own, queue) : queue->context == context)
                take_latest(queue, rounds[i], api, awaited);
}

void queue_take_work(uint64_t key, const char *api, struct argument_list *awaited)
{
    struct queue *queue = queue_claim(key);
    if (queue && queue->dependency)
        ADD(awaited, api, ARGUMENT_AWAITS, EXCHANGE(queue->dependency, 0));
    if (queue && queue->order == QUEUE_LEGACY && blocking_count)
        take_from(queue, 0, api, awaited);
    else if (queue)
        take_latest(queue, MAX_AWAITED, api, awaited);
    spinlock_release(&spinlock);
}

void context_take_work(uint64_t context, const char *api, struct argument_list *awaited)
{
    spinlock_acquire(&spinlock);
    take_from(NULL, context, api, awaited);
    spinlock_release(&spinlock);
}

// Both runtimes refuse to capture the legacy stream, and not every tracer tells of that.
void queue_begin_capture(uint64_t key)
{
    struct queue *queue = queue_claim(key);
    if (queue && queue->order != QUEUE_LEGACY && !queue->capture) {
        queue->capture = ++captures;
        queue->captured_kernels = 0;
        queue->leads_capture = true;
        STORE(open_captures, open_captures + 1);
    }
    spinlock_release(&spinlock);
}

uint64_t queue_capture(uint64_t key, unsigned kernels)
{
    if (!LOAD(open_captures))
        return 0;
    struct queue *queue = queue_claim(key);
    uint64_t capture = queue ? queue->capture : 0;
    if (capture)
        queue->captured_kernels += kernels;
    spinlock_release(&spinlock);
    return capture;
}

uint64_t queue_end_capture(uint64_t key)
{
    struct queue *leader = queue_claim(key);
    uint64_t capture = leader && leader->leads_capture ? leader->capture : 0, kernels = 0;
    EACH_QUEUE (queue) {
        if (!capture || queue->capture != capture)
            continue;
        kernels += EXCHANGE(queue->captured_kernels, 0);
        queue->capture = queue->leads_capture = 0;
    }
    STORE(open_captures, open_captures - (capture != 0));
    spinlock_release(&spinlock);
    return kernels;
}

// Events that were allocated one after another never share a slot.
static size_t event_slot(uint64_t event)
{
    return (event / 16 ^ event << 12) % EVENT_SLOTS;
}

static uint64_t event_value(uint64_t event)
{
    size_t slot = event_slot(event);
    return LOAD(events[slot].event) == event ? LOAD(events[slot].id) : 0;
}

void queue_record_event(uint64_t key, uint64_t event)
{
    struct queue *queue = queue_claim(key);
    if (queue && !queue->capture)
        follow_others(queue);
    event_set_work(event, !queue           ? 0
                          : queue->capture ? queue->capture | OF_CAPTURE
                                           : MAX(queue->last_id, queue->dependency));
    spinlock_release(&spinlock);
}

void queue_await_event(uint64_t key, uint64_t event)
{
    uint64_t value = event_value(event);
    struct queue *queue = queue_claim(key);
    if (queue && value & OF_CAPTURE) {
        EACH_QUEUE (leader)
            if (leader->leads_capture && (leader->capture | OF_CAPTURE) == value && !queue->capture)
                queue->capture = leader->capture;
    } else if (queue && !queue->capture && value != queue->last_id) {
        queue->dependency = MAX(queue->dependency, value);
    }
    spinlock_release(&spinlock);
}

void event_set_work(uint64_t event, uint64_t id)
{
    size_t slot = event_slot(event);
    STORE(events[slot].id, id);
    STORE(events[slot].event, event);
}

uint64_t event_work(uint64_t event)
{
    uint64_t value = event_value(event);
    return value & OF_CAPTURE ? 0 : value;
}

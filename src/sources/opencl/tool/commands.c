#include "sources/opencl/tool/commands.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sources/opencl/tool/devices.h"

// A program that never waits has its commands collected this often, which bounds their memory.
#define LAUNCHES_PER_COLLECTION 64
#define LAUNCH_COLLECTION_NS (50 * NS_PER_MS)
// How long the exit waits for commands that are still running.
#define EXIT_TIMEOUT_NS NS_PER_S

struct device_clock {
    struct device_clock *next;
    long handle;
    bool is_aligned;
    int64_t offset_ns;
};

// It is kept until the program has released it and its commands are done.
struct known_queue {
    struct known_queue *next;
    long handle;
    int references;
    const struct device *device;
    struct device_clock *clock;
    struct queue_facts facts;
    struct command *first, **end;
    char name[24];
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct known_queue *queues;
static struct device_clock *clocks;
static uint64_t collected_ns, launches;

static void forget_all(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    queues = NULL;
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(NULL, NULL, forget_all);
}

static struct known_queue *queue_at(long handle)
{
    struct known_queue *queue = queues;
    while (queue && (queue->handle != handle || !queue->references))
        queue = queue->next;
    return queue;
}

static struct device_clock *clock_for(long handle)
{
    struct device_clock *clock = clocks;
    while (clock && clock->handle != handle)
        clock = clock->next;
    if (!clock && (clock = malloc(sizeof *clock))) {
        *clock = (struct device_clock){.next = clocks, .handle = handle};
        clocks = clock;
    }
    return clock;
}

void commands_add_queue(long handle, long device, const struct queue_facts *facts)
{
    static unsigned made;
    struct known_queue *queue = calloc(1, sizeof *queue);
    const struct device *known = device_of_handle(device);
    pthread_mutex_lock(&lock);
    if (queue && (queue->clock = clock_for(device))) {
        *queue = (struct known_queue){.next = queues,
                                      .handle = handle,
                                      .references = 1,
                                      .device = known,
                                      .clock = queue->clock,
                                      .facts = *facts,
                                      .first = NULL,
                                      .end = &queue->first};
        snprintf(queue->name, sizeof queue->name, "queue %u", ++made);
        queues = queue;
    } else {
        free(queue);
    }
    pthread_mutex_unlock(&lock);
}

bool commands_find_queue(long handle, struct queue_facts *facts)
{
    pthread_mutex_lock(&lock);
    const struct known_queue *queue = queue_at(handle);
    if (queue)
        *facts = queue->facts;
    pthread_mutex_unlock(&lock);
    return queue;
}

void commands_count_reference(long handle, int change)
{
    pthread_mutex_lock(&lock);
    struct known_queue *queue = queue_at(handle);
    if (queue && !(queue->references += change))
        queue_forget((uint64_t)handle);
    pthread_mutex_unlock(&lock);
}

// A command was queued between the start and the end of its call. The offset moves only as far as
// that demands, which also follows drift.
static uint64_t host_ns(struct device_clock *clock, const struct command *command,
                        uint64_t queued_ns, uint64_t ns)
{
    int64_t least = (int64_t)(command->launch.ns - queued_ns),
            most = (int64_t)(command->returned_ns - queued_ns);
    clock->offset_ns =
        EXCHANGE(clock->is_aligned, true) ? MIN(MAX(clock->offset_ns, least), most) : least;
    return ns + (uint64_t)clock->offset_ns;
}

static void report(const struct known_queue *queue, const struct command *command)
{
    uint64_t queued_ns = 0, start_ns = 0, end_ns = 0;
    if (!ASK(GetEventProfilingInfo, command->event, PROFILING_QUEUED, queued_ns) ||
        !ASK(GetEventProfilingInfo, command->event, PROFILING_START, start_ns) ||
        !ASK(GetEventProfilingInfo, command->event, PROFILING_END, end_ns)) {
        kymo_source_lose(FAILURE_DEVICE_UNTIMED, 1);
        return;
    }
    struct few_arguments arguments;
    arguments.count = 0;
    if (command->bytes)
        ADD(&arguments, ARG_BYTES, ARGUMENT_AMOUNT, command->bytes);
    if (command->groups[0])
        add_shape(&arguments, command->groups, command->group_size);
    for (size_t i = 0; i < command->dependency_count; i++)
        ADD(&arguments, API_NAME, ARGUMENT_AWAITS, command->dependencies[i]);
    operation_report((struct source_operation){.kind = command->kind,
                                               .name = command->name,
                                               .api = API_NAME,
                                               .device = queue->device->name,
                                               .device_id = queue->device->id,
                                               .flags = command->flags,
                                               .queue = queue->name,
                                               .duration_ns = excess(end_ns, start_ns)},
                     &command->launch, host_ns(queue->clock, command, queued_ns, start_ns),
                     ARGUMENTS(&arguments));
}

// A command that failed has no times, and is not counted as lost.
static void collect_queue(struct known_queue *queue)
{
    for (struct command **place = &queue->first, *command; (command = *place);) {
        int status = 0;
        (void)ASK(GetEventInfo, command->event, EVENT_STATUS, status);
        if (status > 0 && !(queue->facts.flags & QUEUE_OUT_OF_ORDER))
            return;
        if (status > 0) {
            place = &command->next;
            continue;
        }
        if (!(*place = command->next))
            queue->end = place;
        if (status == 0)
            report(queue, command);
        kymo_source_expect(-1);
        NEXT(ReleaseEvent, command->event);
        free(command);
    }
}

// Gives whether commands are left. A driver may call the program back, which may re-enter this.
static bool collect(void)
{
    static bool is_collecting;
    bool any_left = false;
    pthread_mutex_lock(&lock);
    if (!EXCHANGE(is_collecting, true)) {
        for (struct known_queue **place = &queues, *queue; (queue = *place);) {
            collect_queue(queue);
            any_left |= queue->first != NULL;
            if (queue->references || queue->first) {
                place = &queue->next;
            } else {
                *place = queue->next;
                free(queue);
            }
        }
        is_collecting = false;
    }
    launches = 0;
    collected_ns = host_now_ns();
    pthread_mutex_unlock(&lock);
    return any_left;
}

void commands_collect(void)
{
    collect();
}

// Not clFinish: a command may wait for an event that never comes.
static void finish(void)
{
    pthread_mutex_lock(&lock);
    for (const struct known_queue *queue = queues; queue; queue = queue->next)
        if (queue->first && queue->references)
            NEXT(Flush, queue->handle);
    pthread_mutex_unlock(&lock);
    for (uint64_t deadline_ns = host_now_ns() + EXIT_TIMEOUT_NS;
         collect() && host_now_ns() < deadline_ns;)
        usleep(1000);
}

void commands_add(long handle, struct command *command)
{
    static bool has_begun;
    pthread_mutex_lock(&lock);
    struct known_queue *queue = queue_at(handle);
    if (queue) {
        *queue->end = command;
        queue->end = &command->next;
        kymo_source_expect(1);
    }
    bool is_due = ++launches >= LAUNCHES_PER_COLLECTION ||
                  command->returned_ns > collected_ns + LAUNCH_COLLECTION_NS;
    pthread_mutex_unlock(&lock);
    if (!queue) {
        NEXT(ReleaseEvent, command->event);
        free(command);
    }
    if (!EXCHANGE(has_begun, true))
        at_own_exit(finish);
    if (is_due)
        collect();
}

bool commands_hold(long event)
{
    bool holds = false;
    pthread_mutex_lock(&lock);
    for (const struct known_queue *queue = queues; queue; queue = queue->next)
        for (const struct command *command = queue->first; command && !holds;
             command = command->next)
            holds = command->event == event;
    pthread_mutex_unlock(&lock);
    return holds;
}

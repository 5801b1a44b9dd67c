// libkymo-opencl.so: a layer of the ICD loader. It turns profiling on for every queue and asks for
// an event for every command, and hides both from the program.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/api/runtime_api.h"
#include "sources/gpu/tool/memory.h"
#include "sources/opencl/tool/commands.h"
#include "sources/opencl/tool/devices.h"

enum { LAYER_API_VERSION = 0x4240, LAYER_VERSION_100 = 100 };

void *const *target;

struct call {
    unsigned number;
    const char *name, *roles, *work;
    long *words;
};

static const struct source_arguments no_arguments;

static long pass(const struct call *call)
{
    struct source_call slice = kymo_source_begin(NAME_OPENCL, call->name, false, no_arguments);
    long result = next_call(call->number, call->words);
    kymo_source_end(slice, no_arguments);
    return result;
}

static source_tally site_if_recording(const struct call *call)
{
    return kymo_source_is_recording() ? kymo_source_site(call->number) : 0;
}

static long *word_for(const struct call *call, char role)
{
    const char *at = strchr(call->roles, role);
    return at ? &call->words[at - call->roles] : NULL;
}

static uint64_t count_bytes(const struct call *call)
{
    const size_t *region = word_for(call, 'r') ? (const size_t *)*word_for(call, 'r') : NULL;
    size_t unit = 1;
    if (region && word_for(call, 'i'))
        (void)ASK(GetImageInfo, *word_for(call, 'i'), IMAGE_ELEMENT_SIZE, unit);
    return region                ? region[0] * region[1] * region[2] * unit
           : word_for(call, 'z') ? (uint64_t)*word_for(call, 'z')
                                 : 0;
}

// Where the driver chooses the size of the groups, each item counts as one.
static void read_shape(const struct call *call, struct command *command)
{
    const size_t *global = (const size_t *)*word_for(call, 'g'),
                 *local = (const size_t *)*word_for(call, 'l');
    for (unsigned i = 0; global && i < 3; i++) {
        bool is_used = i < (unsigned)*word_for(call, 'd');
        command->group_size[i] = is_used && local && local[i] ? local[i] : 1;
        command->groups[i] =
            is_used ? (global[i] + command->group_size[i] - 1) / command->group_size[i] : 1;
    }
}

static struct command *command_new(const struct call *call)
{
    char kernel[512] = "kernel";
    if (!call->work)
        (void)ASK(GetKernelInfo, *word_for(call, 'k'), KERNEL_FUNCTION_NAME, kernel);
    const char *name = call->work ? call->work : kernel;
    size_t size = strlen(name) + 1;
    struct command *command = malloc(sizeof *command + size);
    if (!command)
        return NULL;
    *command = (struct command){.kind = !call->work || word_for(call, 'K') ? OPERATION_KERNEL
                                                                           : OPERATION_COPY,
                                .bytes = count_bytes(call)};
    memcpy(command->name, name, size);
    if (word_for(call, 'g'))
        read_shape(call, command);
    const long *list = word_for(call, 'n');
    for (unsigned i = 0; i < (unsigned)list[0] && command->dependency_count < MAX_DEPENDENCIES; i++)
        command->dependency_count += (command->dependencies[command->dependency_count] =
                                          event_work(((const uint64_t *)list[1])[i])) != 0;
    return command;
}

static void add_awaited(long queue, uint64_t id, struct argument_list *awaited)
{
    struct queue_facts facts;
    if (commands_find_queue(queue, &facts) && facts.flags & QUEUE_OUT_OF_ORDER)
        ADD(awaited, API_NAME, ARGUMENT_AWAITS, id);
    else
        queue_take_work((uint64_t)queue, API_NAME, awaited);
}

static long enqueue(const struct call *call)
{
    long queue = call->words[0], own_event = 0, *event = word_for(call, 'n') + 2,
         *error = word_for(call, 'E');
    int own_error = 0;
    bool blocks = word_for(call, 'b') && (unsigned)*word_for(call, 'b');
    *event = *event ? *event : (long)&own_event;
    if (error && !*error)
        *error = (long)&own_error;
    struct launch launch = {.id = work_new_id(), .site = site_if_recording(call)};
    struct source_call slice = kymo_source_begin(
        NAME_OPENCL, call->name, true,
        (struct source_arguments){.items = &(struct source_argument){.name = API_NAME,
                                                                     .type = ARGUMENT_SUBMITS,
                                                                     .value = launch.id},
                                  .count = 1});
    launch = (struct launch){.id = slice.name ? launch.id : 0,
                             .ticks = slice.start_ticks,
                             .ns = host_now_ns(),
                             .site = launch.site,
                             .tid = slice.tid};
    long result = next_call(call->number, call->words);

    int status = error ? *(const int *)*error : (int)result, saved_errno = errno;
    struct argument_list ending;
    ending.count = 0;
    struct command *command = status || !launch.id ? NULL : command_new(call);
    if (status)
        ADD(&ending, "error", ARGUMENT_INT, status);
    else
        event_set_work(*(const uint64_t *)*event, launch.id);
    if (command) {
        command->event = *(const long *)*event;
        command->launch = launch;
        command->flags = blocks ? OPERATION_BLOCKS : 0;
        command->returned_ns = host_now_ns();
        if (!own_event)
            NEXT(RetainEvent, command->event);
        queue_add_work((uint64_t)queue, launch.id);
    } else if (own_event) {
        NEXT(ReleaseEvent, own_event);
    }
    if (command && blocks)
        add_awaited(queue, launch.id, &ending);
    kymo_source_end(slice, ARGUMENTS(&ending));
    if (command)
        commands_add(queue, command);
    if (blocks)
        commands_collect();
    errno = saved_errno;
    return result;
}

static long await(const struct call *call, const struct argument_list *awaited)
{
    struct source_argument site = {.name = ARG_SITE,
                                   .type = ARGUMENT_SITE,
                                   .value =
                                       awaited->count ? (arena_ref)site_if_recording(call) : 0};
    struct source_call slice =
        kymo_source_begin(NAME_OPENCL, call->name, awaited->count,
                          (struct source_arguments){.items = &site, .count = site.value != 0});
    long result = next_call(call->number, call->words);
    kymo_source_end(slice, ARGUMENTS(awaited));
    commands_collect();
    return result;
}

static long finish(const struct call *call)
{
    struct argument_list awaited;
    awaited.count = 0;
    queue_take_work((uint64_t)call->words[0], API_NAME, &awaited);
    return await(call, &awaited);
}

static long wait_for_events(const struct call *call)
{
    const uint64_t *events = (const uint64_t *)call->words[1];
    struct argument_list awaited;
    awaited.count = 0;
    for (unsigned i = 0; events && i < (unsigned)call->words[0]; i++)
        if (event_work(events[i]))
            ADD(&awaited, API_NAME, ARGUMENT_AWAITS, event_work(events[i]));
    return await(call, &awaited);
}

// A marker's event stands for the work before it.
static long mark_with(const struct call *call, const uint64_t *event)
{
    long result = pass(call);
    if ((int)result == 0 && event)
        event_set_work(*event, queue_last_work((uint64_t)call->words[0]));
    return result;
}

static long mark(const struct call *call)
{
    return mark_with(call, (const uint64_t *)call->words[1]);
}

static long mark_after(const struct call *call)
{
    return mark_with(call, (const uint64_t *)call->words[3]);
}

static long create_event(const struct call *call)
{
    long event = pass(call);
    event_set_work((uint64_t)event, 0);
    return event;
}

// If the driver refuses profiling, the program gets what it asked for.
static long create_profiled(const struct call *call, long profiled, const struct queue_facts *facts)
{
    long asked = EXCHANGE(call->words[2], profiled), queue = pass(call);
    if (queue)
        commands_add_queue(queue, call->words[1], facts);
    call->words[2] = asked;
    return queue ? queue : next_call(call->number, call->words);
}

static long create_queue(const struct call *call)
{
    return create_profiled(call, call->words[2] | QUEUE_PROFILING,
                           &(struct queue_facts){.flags = (uint64_t)call->words[2]});
}

static long create_queue_with(const struct call *call)
{
    const uint64_t *given = (const uint64_t *)call->words[2];
    struct queue_facts facts = {0};
    uint64_t profiled[MAX_PROPERTIES + 2] = {0};
    size_t count = 0, others = 0;
    for (; given && given[count]; count += 2) {
        if (count + 3 > MAX_PROPERTIES)
            return pass(call);
        if (given[count] == QUEUE_PROPERTIES) {
            facts.flags = given[count + 1];
        } else {
            memcpy(&profiled[2 + others], &given[count], 2 * sizeof *given);
            others += 2;
        }
    }
    if (given)
        memcpy(facts.properties, given, (facts.property_count = count + 1) * sizeof *given);
    profiled[0] = QUEUE_PROPERTIES;
    profiled[1] = facts.flags | QUEUE_PROFILING;
    return facts.flags & QUEUE_ON_DEVICE ? pass(call)
                                         : create_profiled(call, (long)profiled, &facts);
}

static long retain_queue(const struct call *call)
{
    commands_count_reference(call->words[0], 1);
    return pass(call);
}

static long release_queue(const struct call *call)
{
    commands_count_reference(call->words[0], -1);
    commands_collect();
    return pass(call);
}

static long create_memory(const struct call *call)
{
    long object = pass(call);
    int saved_errno = errno;
    devices_add_object(object);
    errno = saved_errno;
    return object;
}

static long retain_memory(const struct call *call)
{
    memory_retain((uint64_t)call->words[0]);
    return pass(call);
}

// Before the call ends, another thread may be given the same address.
static long release_memory(const struct call *call)
{
    memory_release((uint64_t)call->words[0]);
    return pass(call);
}

static long allocate_shared(const struct call *call)
{
    long address = pass(call);
    devices_add_shared_memory(call->words[0], (uint64_t)address, (uint64_t)call->words[2]);
    return address;
}

static long free_shared(const struct call *call)
{
    memory_release((uint64_t)call->words[1]);
    return pass(call);
}

// With a callback, it is that which frees them.
static long free_shared_later(const struct call *call)
{
    const uint64_t *addresses = (const uint64_t *)call->words[2];
    for (unsigned i = 0; addresses && !call->words[3] && i < (unsigned)call->words[1]; i++)
        memory_release(addresses[i]);
    return pass(call);
}

static int give_info(const long *words, const void *value, size_t size)
{
    if (words[3] && (size_t)words[2] < size)
        return INVALID_VALUE;
    if (words[3])
        memcpy((void *)words[3], value, size);
    if (words[4])
        *(size_t *)words[4] = size;
    return 0;
}

static long describe_queue(const struct call *call)
{
    struct queue_facts facts;
    unsigned what = (unsigned)call->words[1];
    if ((what != QUEUE_PROPERTIES && what != QUEUE_PROPERTIES_ARRAY) ||
        !commands_find_queue(call->words[0], &facts) ||
        (int)NEXT(GetCommandQueueInfo, call->words[0], what, 0, 0, (long)&(size_t){0}) != 0)
        return pass(call);
    return what == QUEUE_PROPERTIES ? give_info(call->words, &facts.flags, sizeof facts.flags)
                                    : give_info(call->words, facts.properties,
                                                facts.property_count * sizeof *facts.properties);
}

static long describe_event(const struct call *call)
{
    long result = pass(call);
    int *answer = (int)result == 0 ? (int *)call->words[3] : NULL;
    if (answer && (unsigned)call->words[1] == EVENT_REFERENCE_COUNT)
        *answer -= commands_hold(call->words[0]);
    if (answer && (unsigned)call->words[1] == EVENT_STATUS && *answer == 0)
        commands_collect();
    return result;
}

static long time_event(const struct call *call)
{
    long queue = 0;
    struct queue_facts facts;
    bool is_ours = ASK(GetEventInfo, call->words[0], EVENT_COMMAND_QUEUE, queue) &&
                   commands_find_queue(queue, &facts) && !(facts.flags & QUEUE_PROFILING);
    return is_ours ? PROFILING_INFO_NOT_AVAILABLE : pass(call);
}

// Words beyond a function's own arguments are junk that is passed on and never looked at.
#define ENTRY(name, handler, ...)                                                                  \
    static long on_##name(long a, long b, long c, long d, long e, long f, long g, long h, long i,  \
                          long j, long k, long l, long m, long n)                                  \
    {                                                                                              \
        return handler(&(struct call){.words = (long[]){a, b, c, d, e, f, g, h, i, j, k, l, m, n}, \
                                      .number = CL_##name,                                         \
                                      "cl" #name,                                                  \
                                      __VA_ARGS__});                                               \
    }
OPENCL_FUNCTIONS(ENTRY)

EXPORTED int clGetLayerInfo(unsigned what, size_t size, void *value, size_t *size_given);
int clGetLayerInfo(unsigned what, size_t size, void *value, size_t *size_given)
{
    return what == LAYER_API_VERSION
               ? give_info((const long[]){0, 0, (long)size, (long)value, (long)size_given},
                           &(unsigned){LAYER_VERSION_100}, sizeof(unsigned))
               : INVALID_VALUE;
}

EXPORTED int clInitLayer(unsigned count, void *const *below, unsigned *own_count,
                         void *const **own);
int clInitLayer(unsigned count, void *const *below, unsigned *own_count, void *const **own)
{
#define TABLE_ENTRY(name, ...) (void *)on_##name,
    static void *table[] = {OPENCL_FUNCTIONS(TABLE_ENTRY)};
    // Two loaders in one process would share this library.
    if (count <= CL_Finish || !below || target)
        return INVALID_VALUE;
    target = below;
    for (unsigned i = 0; i < FUNCTION_COUNT; i++)
        table[i] = i < count && below[i] ? table[i] : NULL;
    *own_count = MIN(count, FUNCTION_COUNT);
    *own = table;
    kymo_source_runtime_traced(RUNTIME_OPENCL);
    return 0;
}

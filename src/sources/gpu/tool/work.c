#include "sources/gpu/tool/work.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "bare/hash.h"
#include "bare/sys.h"
#include "sources/gpu/tool/device.h"

#define CLOCK_READINGS 5

static uint64_t last_id;

uint64_t host_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return timespec_to_ns(now);
}

static void begin_process(void)
{
    last_id = hash_word(hash_word(host_now_ns()) ^ (uint64_t)getpid()) >> 2;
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

void operation_report(struct source_operation operation, const struct launch *launch,
                      uint64_t start_ns, struct source_arguments arguments)
{
    operation.id = launch ? launch->id : 0;
    operation.launcher_tid = launch ? launch->tid : 0;
    operation.launch_ticks = launch ? launch->ticks : kymo_source_ticks();
    operation.delay_ns = launch ? (int64_t)MAX(excess(start_ns, launch->ns), 1)
                                : (int64_t)(start_ns - host_now_ns());
    operation.site = launch ? launch->site : 0;
    if (launch && !launch->id)
        return;
    operation.queue = device_track(&operation, start_ns);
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

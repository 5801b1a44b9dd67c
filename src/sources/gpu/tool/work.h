// What all GPU back ends share: which work each call launches, and which it waits for.
//
// A launch gets an id that is unique across processes. A queue remembers the ids that nobody has
// waited for yet; an event stands for the work before it.
#pragma once
#include "agent/api/device_api.h"

#define MAX_AWAITED 1024u
#define EVERY_QUEUE UINT64_MAX

struct argument_list {
    size_t count;
    struct source_argument items[MAX_AWAITED + 16];
};

struct few_arguments {
    size_t count;
    struct source_argument items[32];
};

#define ADD(list, its_name, its_type, its_value)                                                   \
    ((list)->count < COUNT_OF((list)->items)                                                       \
         ? (void)((list)->items[(list)->count++] =                                                 \
                      (struct source_argument){                                                    \
                          .name = (its_name), .type = (its_type), .value = (uint64_t)(its_value)}) \
         : (void)0)
#define ARGUMENTS(list) ((struct source_arguments){.items = (list)->items, .count = (list)->count})

struct launch {
    uint64_t id; // 0 if it is not recorded
    uint64_t ticks, ns;
    int32_t tid;
};

uint64_t host_now_ns(void);
uint64_t work_new_id(void);

void queue_add_work(uint64_t queue, uint64_t id);
// 0 if it has had none.
uint64_t queue_last_work(uint64_t queue);
// Moves what is still open on it to the arguments of a call that has waited.
void queue_take_work(uint64_t queue, const char *api, struct argument_list *awaited);
// Work that its next launch depends on.
void queue_set_dependency(uint64_t queue, uint64_t id);
uint64_t queue_take_dependency(uint64_t queue);
void queue_forget(uint64_t queue);

void event_set_work(uint64_t event, uint64_t id);
uint64_t event_work(uint64_t event);

// `start_ns` is by the host's clock. No operation begins before its launch.
void operation_report(struct source_operation operation, const struct launch *launch,
                      uint64_t start_ns, struct source_arguments arguments);
void add_shape(struct few_arguments *arguments, const uint64_t groups[3],
               const uint64_t group_size[3]);

// What to add to a vendor's clock, from the tightest of a few readings. 0 if it is not running.
int64_t clock_offset_ns(int (*read_clock)(uint64_t *ns));

// Runs before the exit handlers that are there by now, and not in a forked child.
void at_own_exit(void (*finish)(void));

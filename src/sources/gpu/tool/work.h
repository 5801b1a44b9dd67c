// What all GPU back ends share: launches, each with an id that is unique across processes, and the
// reports of their work.
#pragma once
#include "agent/api/device_api.h"

#define MAX_AWAITED 1024u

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
    source_tally site;
    int32_t tid;
};

uint64_t host_now_ns(void);
uint64_t work_new_id(void);

// `start_ns` is by the host's clock. No operation begins before its launch.
void operation_report(struct source_operation operation, const struct launch *launch,
                      uint64_t start_ns, struct source_arguments arguments);
void add_shape(struct few_arguments *arguments, const uint64_t groups[3],
               const uint64_t group_size[3]);

// What to add to a vendor's clock, from the tightest of a few readings. 0 if it is not running.
int64_t clock_offset_ns(int (*read_clock)(uint64_t *ns));

// Runs before the exit handlers that are there by now, and not in a forked child.
void at_own_exit(void (*finish)(void));

// The program's queues, and the commands on them whose times have not been read yet.
//
// Times are read when the program has waited, and now and then as it launches. That needs no
// callback, so no thread of the driver runs our code.
#pragma once
#include "sources/opencl/tool/opencl.h"

#define MAX_PROPERTIES 16
#define MAX_DEPENDENCIES 8

// A queue's properties as the program gave them.
struct queue_facts {
    uint64_t flags;
    size_t property_count; // with the final 0
    uint64_t properties[MAX_PROPERTIES];
};

struct command {
    struct command *next;
    long event;
    struct launch launch;
    uint64_t returned_ns;
    enum operation_kind kind;
    unsigned flags; // enum operation_flags
    uint64_t bytes, groups[3], group_size[3];
    size_t dependency_count;
    uint64_t dependencies[MAX_DEPENDENCIES];
    char name[];
};

void commands_add_queue(long queue, long device, const struct queue_facts *facts);
// False if the queue was never added.
bool commands_find_queue(long queue, struct queue_facts *facts);
void commands_count_reference(long queue, int change);

// Takes over the command, which malloc made, and a reference to its event.
void commands_add(long queue, struct command *command);
bool commands_hold(long event);
// Reports those that are done.
void commands_collect(void);

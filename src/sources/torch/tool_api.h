// What libkymo-torch.so does for the hooks: all that needs Python's objects.
#pragma once
#include "bare/compiler.h"

struct group_facts {
    int size;          // given
    int *world_ranks;  // given, with room for all members
    char name[64];     // as PyTorch's flight recorder has it
    uint64_t job_hash; // tells apart the jobs of one run
    bool is_world;
};

// Call it while a back end is being made. False unless torch.distributed is making it.
typedef bool describe_group_function(struct group_facts *facts);

// Starts to follow the calls of modules. False if it is too early for that.
typedef bool follow_layers_function(uint64_t (*next_node)(void), uint64_t (*thread_number)(void));
// Labels the thread's stacks with the layers that made an autograd node, and gives their number.
typedef unsigned enter_node_function(uint64_t node_number, uint64_t thread_number,
                                     const void *stack_address);

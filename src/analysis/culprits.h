// Finds the innermost function of the user's own code that is responsible for something, rather
// than the library that did it.
#pragma once
#include "analysis/profile.h"
#include "capture/nesting.h"

// Functions are those of the profile. 0 if the stack is empty.
uint32_t culprit_of_stack(const struct weighted_stack *stack, const struct profile *profile);

// The same for a native stack alone.
uint32_t culprit_of_site(const struct profile *profile, const struct profile_part *part,
                         uint64_t stack);

// Puts the open Python functions in the place of the interpreter's frames. Gives how many of the
// stack's own frames are left at the end.
size_t stack_with_python(const struct profile *profile, const struct weighted_stack *stack,
                         id_vec *functions);

// Replays a capture, knowing for each event which traced calls are open.
struct culprit_replay {
    const struct profile *profile;
    const struct profile_part *part;
    void (*take)(struct culprit_replay *replay, const struct event *event);
    void *context;
    struct nesting nesting;
    id_vec functions;
};

void culprit_replay_run(struct culprit_replay *replay);
// `stack` may be 0.
uint32_t culprit_at(struct culprit_replay *replay, uint32_t track, uint64_t stack);

// Attribution: finds the innermost function of the user's own code that is responsible for
// something, rather than the library that did it.
#pragma once
#include "analysis/summaries/profile.h"
#include "capture/nesting.h"

// Where the user can change something about a stack. Functions are those of the profile.
struct user_place {
    // The innermost of the user's own. Failing that, the innermost that has a name and is more
    // than a runtime's. 0 if the stack is empty.
    uint32_t function;
    uint32_t callee;  // what it has called outside that code, such as sin or dgemm; or 0
    const char *file; // where in the function; NULL if unknown
    uint64_t line;
};

// `node` is the innermost open traced call, or 0.
struct user_place user_place_of_stack(const struct profile *profile,
                                      const struct profile_part *part, uint64_t stack,
                                      uint32_t node);

// The same without the `skipped` innermost frames, and without traced calls.
struct user_place user_place_outside(const struct profile *profile, const struct profile_part *part,
                                     uint64_t stack, size_t skipped);

// Only the place's function. 0 if the stack is empty.
uint32_t user_function_of_stack(const struct weighted_stack *stack, const struct profile *profile);

// The same for a native stack alone.
uint32_t user_function_of_site(const struct profile *profile, const struct profile_part *part,
                               uint64_t stack);

// For a stack without Python frames: puts the traced Python functions in the place of the
// interpreter's frames. Gives how many of the stack's own frames are left at the end.
size_t stack_with_python(const struct profile *profile, const struct weighted_stack *stack,
                         id_vec *functions);

// Replays a capture, knowing for each event which traced calls are open.
struct attribution_replay {
    const struct profile *profile;
    const struct profile_part *part;
    void (*take)(struct attribution_replay *replay, const struct event *event);
    void *context;
    struct nesting nesting;
};

void attribution_replay_run(struct attribution_replay *replay);
// `stack` may be 0.
uint32_t user_function_at(struct attribution_replay *replay, uint32_t track, uint64_t stack);

// Charges the work of devices to the stacks that launched it.
#pragma once
#include "analysis/summaries/attribution.h"
#include "analysis/summaries/flame.h"

// The kernels or copies of one name that one stack launched on one queue.
struct launched_work {
    const struct profile_part *part;
    const struct work_total *work;
    struct user_place place;
    id_vec frames; // of the part's catalog, outermost first, and without the GPU runtime's
    // Of the profile: those of the frames, and then the kernel or copy.
    id_vec functions;
};

void profile_each_launch(const struct profile *profile,
                         void (*take)(void *context, const struct launched_work *), void *context);
bool profile_has_launches(const struct profile *profile);
// Adds the devices' time to its first measure.
void flame_add_launches(struct flame *flame, const struct profile *profile);

// Where the user's code called a GPU runtime. `frames` is replaced as in struct launched_work.
struct user_place runtime_call_place(const struct profile *profile, const struct profile_part *part,
                                     uint64_t stack, id_vec *frames);
// Such as "step (train.py:12)". The caller frees it.
char *place_text(const struct profile *profile, struct user_place place);
// The names, joined by semicolons. The caller frees it.
char *frames_text(const struct profile *profile, const struct profile_part *part,
                  const id_vec *frames);

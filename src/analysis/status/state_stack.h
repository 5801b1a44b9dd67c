// The frames of a thread's stack that are worth showing and comparing.
//
// Where a runtime polls or sleeps differs from one look to the next, so a stack ends with its
// outermost function of MPI, or else with the call into OpenMP's runtime or libc that it is in.
#pragma once
#include "analysis/summaries/known_function.h"
#include "capture/snapshot/snapshot.h"

struct shown_frame {
    const char *name, *module;
    const char *file; // NULL if it is not known
    uint64_t line;
    enum relevance relevance;
};

typedef VEC(struct shown_frame) shown_frame_vec;

// Replaces `frames`; the outermost comes first. Their texts last as long as the snapshot.
void state_frames(const struct snapshot *snapshot, const struct thread_state *thread,
                  shown_frame_vec *frames);
// The innermost of the user's own, or else of those that tell most. NULL if there are none.
const struct shown_frame *frames_site(const shown_frame_vec *frames);
// "load_shard (loader.py:88)". The caller frees it.
char *frame_text(const struct shown_frame *frame);

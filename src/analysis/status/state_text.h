// A thread's state in words. The caller frees every text that is not constant.
#pragma once
#include "base/buffer.h"
#include "capture/snapshot/snapshot.h"

// running, spinning, waiting (asleep until another thread acts), sleeping, disk, stopped or ended.
const char *state_word(const struct thread_state *thread);
// "read() of /data/x", or "" outside a call.
char *state_call_text(const struct thread_state *thread);
// "thread 12 (prefetch)", "any of rank 3, process 40 (cat)", or "".
char *state_waits_for_text(const struct snapshot *snapshot, const struct thread_state *thread);

// Appends sorted numbers as "0-36,38-1023".
void ranges_print(struct buffer *text, const number_vec *numbers);

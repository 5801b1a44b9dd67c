// Begins and ends processes and their images, and has each part of the recorder let go of them.
#pragma once
#include "recorder/process/process.h"

struct drain;
struct endings;
struct external_sampler;
struct jit;
struct process_metrics;
struct recording;
struct requests;
struct tallies;

struct lifecycle *lifecycle_new(struct sink *out, const struct recording *recording,
                                struct processes *processes, struct jit *jit,
                                struct tallies *tallies, struct process_metrics *metrics,
                                struct requests *requests, struct drain *drain,
                                struct external_sampler *external, struct endings *endings);
void lifecycle_free(struct lifecycle *lifecycle);

// Ends the process's present image, and gives it a new one with the arena in `arena_fd`.
bool process_begin_image(struct lifecycle *lifecycle, struct process *process,
                         const struct handshake *handshake, int arena_fd, uint64_t arena_bytes);
// Reads what is left of the process, and closes its track.
void process_end(struct lifecycle *lifecycle, struct process *process);
// Ends the processes that are gone, or with `all` every one, and frees them.
void processes_reap(struct lifecycle *lifecycle, bool all);
// Takes the samples of programs that have no agent; see external_sampler.h.
void processes_sample_externally(struct lifecycle *lifecycle);

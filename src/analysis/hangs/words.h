// Threads, ranks and waits as a verdict names them. Each function appends to `text`.
#pragma once
#include "analysis/hangs/graph.h"

// "2,398"
void words_number(struct buffer *text, uint64_t number);
// "rank 37", or "loader (pid 12)"
void words_process(struct buffer *text, const struct job_process *process);
// "ranks 3,7-9"; of very many, the first ones.
void words_processes(struct buffer *text, const struct job *job, const id_vec *processes);
// "rank 37", "the main thread", or after another thread of its process "its thread 'prefetch'".
// `after` may be 0.
void words_thread(struct buffer *text, const struct job *job, uint32_t thread, uint32_t after);
// "MPI_Allreduce no. 2,398", and its group unless that is the whole job.
void words_collective(struct buffer *text, const struct job *job, uint32_t thread,
                      const struct rank_wait *wait);
// What follows "waits": "for cache_lock, which its thread 'prefetch' holds". `next` is the thread
// or dead end that the graph leads to.
void words_wait(struct buffer *text, const struct wait_graph *graph, uint32_t thread,
                uint32_t next);
// What follows the name of a process that will not come: "has exited".
void words_gone(struct buffer *text, const struct job_process *process);

// Its frame's name is NULL if the thread has no stack.
struct shown_frame site_of_thread(const struct job *job, uint32_t thread);
// " in load_shard (loader.py:88)", or nothing.
void words_site(struct buffer *text, const struct job *job, uint32_t thread);

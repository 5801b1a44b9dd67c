// Handles what agents tell and ask the recorder: modules, children, execs and flushes.
#pragma once
#include "recorder/process/process.h"

struct blocks;
struct endings;
struct module_table;
struct plans;
struct tallies;
struct wire_names;

struct requests *requests_new(struct sink *out, struct processes *processes,
                              struct module_table *modules, struct plans *plans,
                              struct wire_names *names, struct tallies *tallies,
                              struct blocks *blocks, struct endings *endings);
void requests_free(struct requests *requests);

void requests_take(struct requests *requests, struct process *process);
// Answers the processes whose modules have been planned since they asked.
void requests_answer_planned(struct requests *requests);

// Whether an agent waits for the capture to be flushed.
bool requests_want_flush(const struct requests *requests);
void requests_answer_flushes(struct requests *requests);

// Whether the first process of a standalone run is about to exit, and waits for the result.
bool requests_want_finish(const struct requests *requests);
// Takes over that process's arena, which has to stay mapped until the answer.
void requests_keep_arena(struct requests *requests, const struct arena_view *arena);
void requests_answer_finish(struct requests *requests);

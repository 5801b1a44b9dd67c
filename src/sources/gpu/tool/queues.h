// Which work a call waits for, and which work depends on other work.
//
// A queue remembers the ids of the launches that nobody has waited for yet; an event stands for
// the work before it. Both are known by a key, which is usually the runtime's handle.
#pragma once
#include "sources/gpu/tool/work.h"

// In CUDA and HIP, the legacy stream and the blocking streams of a context wait for each other.
enum queue_order { QUEUE_INDEPENDENT, QUEUE_BLOCKING, QUEUE_LEGACY };

// Whatever had that key is forgotten, if the queue `is_new`; else a known queue stays as it is.
void queue_describe(uint64_t queue, uint64_t context, enum queue_order order, bool is_new);
void queue_forget(uint64_t queue);

// Gives the work of another queue that this work depends on, or 0.
uint64_t queue_take_dependency(uint64_t queue);
void queue_add_work(uint64_t queue, uint64_t id);
// 0 if it has had none.
uint64_t queue_last_work(uint64_t queue);
// These move what is still open to the arguments of a call that has waited.
void queue_take_work(uint64_t queue, const char *api, struct argument_list *awaited);
void context_take_work(uint64_t context, const char *api, struct argument_list *awaited);

// While a queue is captured into a graph, its launches do not run. Others join it by its events.
void queue_begin_capture(uint64_t queue);
// The number of the capture that it is in, or 0. The graph gets that many more kernels.
uint64_t queue_capture(uint64_t queue, unsigned kernels);
// Gives the number of kernels.
uint64_t queue_end_capture(uint64_t queue);

void queue_record_event(uint64_t queue, uint64_t event);
void queue_await_event(uint64_t queue, uint64_t event);
void event_set_work(uint64_t event, uint64_t id);
uint64_t event_work(uint64_t event);

// What an interpreter does on a thread besides running the program's calls. Captures hold these
// numbers, so the list only grows at its end.
#pragma once

// The frame that samples have while the collector runs.
#define COLLECTOR_FRAME_NAME "garbage collection"

enum python_event_kind {
    PYTHON_COLLECTION, // a pause for the garbage collector
    PYTHON_CALLBACK,   // an event loop runs a callback, or one step of a task
    PYTHON_EVENT_KINDS,
};

// Records a program and its descendants into one capture, until the last of them has ended.
#pragma once
#include "recorder/core/recording.h"

// Meant for a process of its own: it takes over signals and resource limits.
void recorder_run(const struct recording *recording);

// Asks the recorder at that socket to write out all that it has, and waits for it.
void recorder_request_flush(const char *socket_name);
// Tells the recorder that the program is being asked to end, and does not wait for it.
void recorder_tell_cancel(const struct endpoint *endpoint);
// Whether the process is one of the run, or was until a moment ago.
bool recorder_has_followed(const struct endpoint *endpoint, int pid);

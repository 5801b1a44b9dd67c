#include "agent/events/recording.h"

#include "agent/events/spans.h"

void recording_switch(bool on, bool whole_process)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    notify_slice_boundary(thread);
    *(whole_process ? &agent.stopped : &thread->stopped) = !on;
    notify_slice_boundary(thread);
    if (whole_process)
        STORE(arena_header(&agent.session->arena)->stopped_since_ticks, on ? 0 : ticks_now());
    record_emit(thread, RECORD_SWITCH, (on ? SWITCH_ON : 0) | (whole_process ? SWITCH_PROCESS : 0),
                NULL, 0);
}

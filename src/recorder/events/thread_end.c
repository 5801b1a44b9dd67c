#include "recorder/events/thread_end.h"

#include "bare/sys.h"
#include "recorder/events/late_regions.h"
#include "recorder/events/off_cpu.h"
#include "recorder/events/waits.h"
#include "recorder/metrics/process_metrics.h"

void thread_end(struct sink *out, struct process *process, struct traced_thread *thread,
                uint64_t end_ns)
{
    late_regions_end_thread(out, thread);
    waits_end_thread(out, process, thread);
    off_cpu_end_thread(out, process, thread, end_ns);
    end_ns = MAX(thread->has_exited ? 0 : end_ns, thread->last_ns);
    thread_emit(out, thread, 0, &(struct event){.kind = EVENT_CLOSE, .ns = end_ns});
    track_edit(out->catalog, thread->track)->end_ns = end_ns;
    if (track_is_shared(out, thread->track)) {
        map_remove(&out->thread_tracks, waker_id(process->pid, thread->tid));
        map_remove(&out->thread_tracks, waker_id(0, thread->tid));
        if (thread->track != process->main_thread_track)
            shared_tracks_release(&out->shared, out->catalog, thread->track);
    }
    for (int lane = 0; lane < THREAD_STREAMS; lane++)
        stream_release(thread->streams[lane]);
    map_remove(&process->space.threads_by_serial, thread->serial);
    metrics_end_thread(thread);
    free(thread);
}

void threads_reap(struct sink *out, struct process *process)
{
    size_t kept = 0;
    VEC_EACH (thread, process->space.threads) {
        // A thread that has called exit() is between two blocks for a moment, but still there.
        if ((*thread)->has_exited && !(*thread)->open_blocks &&
            (*thread)->track != process->main_thread_track &&
            SYS(tgkill, process->pid, (*thread)->tid, 0) != 0)
            thread_end(out, process, *thread, 0);
        else
            process->space.threads.items[kept++] = *thread;
    }
    process->space.threads.count = kept;
}

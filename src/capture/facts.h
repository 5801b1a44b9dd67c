// The names of the facts in a capture's catalog.
#pragma once

// Numbers.
#define FACT_START_NS "start_ns"         // by CLOCK_MONOTONIC, like all times in a capture
#define FACT_CALENDAR_NS "calendar_ns"   // the same moment by CLOCK_REALTIME
#define FACT_KEPT_FROM_NS "kept_from_ns" // a flight recorder dropped what came before
#define FACT_EVENTS "events"
#define FACT_LOST_EVENTS "lost_events"
#define FACT_PROBE_EVENTS "probe_events"
#define FACT_PROBE_COST_PS "probe_cost_ps" // of one event; a call has two
#define FACT_RECORDER_CPU_NS "recorder_cpu_ns"
#define FACT_SAMPLING_NS "sampling_ns" // what the program spent taking samples
#define FACT_STARTING_NS "starting_ns" // what the agent took to start in all processes
#define FACT_OWN_CODE_NS "own_code_ns" // in hooks and probes, by samples
#define FACT_RESULTS_NS "results_ns"   // what the summary and the exports are expected to take
#define FACT_MEASURED_RESULTS_NS "measured_results_ns" // what they took, for the whole run
#define FACT_SAMPLING_HZ "sampling_hz"
#define FACT_FUNCTIONS_FOUND "functions_found"
#define FACT_FUNCTIONS_PATCHED "functions_patched"
#define FACT_HOOKS_MISSED "hooks_missed"
#define FACT_THREADS_UNSAMPLED "threads_unsampled"
#define FACT_PROCESSES_UNSEEN "processes_unseen"
#define FACT_SUMMARY_ONLY "summary_only"
#define FACT_ATTACHED "attached" // the program ran before it was recorded
#define FACT_METERED "metered"   // counters or metrics were read
#define FACT_IO "io"         // all I/O was recorded, so it can be compared with the kernel's count
#define FACT_PYTHON "python" // its calls were asked for
#define FACT_CORES "cores"   // that any thread was allowed to run on
#define FACT_REDUCED "reduced"                 // its events are summed up in its catalog too
#define FACT_EVER_STOPPED "ever_stopped"       // 0, or one of the two below
#define FACT_WRITING_ENDED "writing_ended"     // early, at --max-size
#define FACT_CAUSAL_IN_SCOPE "causal_in_scope" // some sample was
#define FACT_FELL_BACK "fell_back"             // to end-to-end experiments
// End-to-end experiments, in this run and the earlier ones in its folder.
#define FACT_WHOLE_EXPERIMENTS "whole_experiments"
#define FACT_WHOLE_BASELINES "whole_baselines"
#define FACT_WHOLE_BASELINES_NS "whole_baselines_ns"

// Recording was off at some time. Calls that were open when it started again are known, or are not.
enum { STOPPED_WITHOUT_CALLS = 1, STOPPED_WITH_CALLS };

// Texts.
#define FACT_CAUSAL "causal" // what experiments select: function or line
#define FACT_COMMAND "command"
#define FACT_HOST "host"
#define FACT_VERSION "version"
#define FACT_SETTINGS "settings"
#define FACT_TRIGGER "trigger"
#define FACT_CLOCK "clock"
#define FACT_SOCKET "socket" // where its recorder listens

// The one counter that neither adds up nor can fall.
#define COUNTER_PEAK_MEMORY "process.peak_memory"
// How long a thread has been able to run, but had no core.
#define COUNTER_READY_TIME "thread.ready_time"

// The innermost frame of samples that fell in kymo's own code.
#define OWN_FRAME_NAME "[kymo]"
// For a Python interpreter's own frames: outside any Python function, and where they call libc for
// memory.
#define INTERPRETER_FRAME_NAME "[interpreter]"
#define ALLOCATION_FRAME_NAME "[memory allocator]"
// The innermost frame of time that a thread was blocked. An opened run has this string.
#define BLOCKED_FRAME_NAME "[blocked]"
#define NOTE_NOTHING_SELECTED \
    "nothing was traced: no function matches the selection (--dry-run lists them)"
#define NOTE_NO_PREDICTIONS "there are no predictions"

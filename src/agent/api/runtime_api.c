#include "agent/api/runtime_api.h"

#include "agent/session.h"
#include "agent/state.h"

// A back end outlasts a session, and a note does not.
static bool is_traced[GPU_RUNTIMES];

struct runtime_notes {
    bool is_noted[GPU_RUNTIMES];
};

PROCESS_FIELD(struct runtime_notes, runtime_notes);

void kymo_source_runtime_traced(enum gpu_runtime runtime)
{
    STORE(is_traced[runtime], true);
}

void kymo_source_runtime_untraced(enum gpu_runtime runtime, const char *reason, const char *detail)
{
    static const char *const names[] = {"CUDA", "ROCm", "OpenCL"};
    if (LOAD(is_traced[runtime]) || !thread_current() || LOAD(runtime_notes()->is_noted[runtime]) ||
        EXCHANGE(runtime_notes()->is_noted[runtime], true))
        return;
    char sentence[384], *limit = sentence + sizeof sentence;
    char *at = text_append(sentence, limit, names[runtime]);
    text_append(text_append(at, limit, " was not traced: "), limit, reason);
    session_note(sentence, detail);
}

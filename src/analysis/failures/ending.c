#include "analysis/failures/ending.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

// glibc has sigabbrev_np only from 2.32 on.
#define NAMED(name) [name] = #name
static const char *const names[] = {
    NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT),   NAMED(SIGILL),  NAMED(SIGTRAP),
    NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),    NAMED(SIGKILL), NAMED(SIGUSR1),
    NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE),   NAMED(SIGALRM), NAMED(SIGTERM),
    NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGVTALRM), NAMED(SIGPROF), NAMED(SIGSYS)};

struct short_text signal_name(uint64_t number)
{
    struct short_text name;
    if (number < COUNT_OF(names) && names[number])
        snprintf(name.text, sizeof name.text, "%s", names[number]);
    else
        snprintf(name.text, sizeof name.text, "signal %" PRIu64, number);
    return name;
}

struct short_text ending_text(const struct track_item *process)
{
    struct short_text text = {""};
    if (process->ending == ENDING_EXITED)
        snprintf(text.text, sizeof text.text, "exit %" PRIu64, process->status);
    return process->ending == ENDING_SIGNALED        ? signal_name(process->status)
           : process->ending == ENDING_OUT_OF_MEMORY ? (struct short_text){"out of memory"}
           : process->ending == ENDING_LEFT_RUNNING  ? (struct short_text){"still running"}
                                                     : text;
}

bool fault_was_fatal(const struct catalog *catalog, const struct fault_item *fault)
{
    const struct track_item *process = track_at(catalog, fault->track);
    // After a handler with SA_RESETHAND the fault happens again, and the agent does not see that.
    if (process->ending == ENDING_SIGNALED)
        return fault->is_fatal || fault->signal == process->status;
    return fault->is_fatal && process->ending == ENDING_EXITED && process->status;
}

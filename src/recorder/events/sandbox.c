#include "recorder/events/sandbox.h"

#include <sys/syscall.h>

#include "base/buffer.h"
#include "capture/facts.h"

#define OPENING \
    "a seccomp filter forbids some of kymo's system calls. Missing inside that sandbox: "
#define CALLS(...)      \
    {                   \
        __VA_ARGS__, -1 \
    }

// The agent does without the calls that are not listed.
static const struct {
    const char *missing;
    int calls[20];
} losses[] = {
    {"samples",
     CALLS(SYS_rt_sigreturn, SYS_rt_sigaction, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo)},
    {"samples of new threads", CALLS(SYS_timer_create, SYS_timer_settime, SYS_timer_delete)},
    {"new threads", CALLS(SYS_tgkill, SYS_gettid)},
    {"children and the programs that it runs",
     CALLS(SYS_socket, SYS_connect, SYS_getsockopt, SYS_sendto, SYS_recvmsg, SYS_faccessat,
           SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_pread64)},
    {"blocked time", CALLS(SYS_clock_gettime)},
    {"CPU time and faults since the last reading of the metrics", CALLS(SYS_getrusage)},
    {"paths or offsets of files", CALLS(SYS_readlinkat, SYS_fstat, SYS_getcwd, SYS_lseek)},
    {"the kernel's own counts of I/O", CALLS(SYS_openat, SYS_read)},
    {"counters", CALLS(SYS_perf_event_open, SYS_ioctl)},
    {"hooks and probes in new libraries", CALLS(SYS_mprotect)},
    {"what needed more memory", CALLS(SYS_mmap, SYS_mremap)},
};

static bool any_was_refused(const struct refused_calls *refused, const int *calls)
{
    for (; *calls >= 0; calls++)
        if (LOAD(refused->words[*calls / 64]) >> *calls % 64 & 1)
            return true;
    return false;
}

void sandbox_note_losses(struct catalog *catalog, const struct refused_calls *refused,
                         uint32_t *note)
{
    SCOPED_BUFFER(sentence);
    for (unsigned i = 0; i < COUNT_OF(losses); i++) {
        if (!any_was_refused(refused, losses[i].calls))
            continue;
        buffer_print(&sentence, "%s%s", sentence.count ? "; " : OPENING, losses[i].missing);
        if (losses[i].calls[0] == SYS_rt_sigreturn || losses[i].calls[0] == SYS_timer_create)
            fact_set(catalog, FACT_THREADS_UNSAMPLED, 1);
    }
    if (!sentence.count)
        return;
    if (!*note)
        *note = note_add(catalog, (struct note_item){.count = 1});
    uint32_t text = catalog_string(catalog, buffer_text(&sentence));
    if (note_at(catalog, *note)->text != text)
        note_edit(catalog, *note)->text = text;
}

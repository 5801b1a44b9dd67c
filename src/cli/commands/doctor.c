#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/elf/debug_file.h"
#include "capture/reader.h"
#include "cli/commands.h"
#include "recorder/agent_options.h"
#include "recorder/metrics/counters.h"

#define PROBES_PER_CALL 2
#define PS_PER_NS 1000

enum health { WORKS, LIMITED, BROKEN };

PRINTF_LIKE(3)
static enum health print_check(enum health health, const char *subject, const char *format, ...)
{
    static const char *const marks[] = {"ok", "limited", "BROKEN"};
    va_list arguments;
    va_start(arguments, format);
    printf("%-8s %-16s ", marks[health], subject);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
    return health;
}

static long sysctl_number(const char *name, long absent)
{
    SCOPED_BUFFER(scratch);
    const char *text = file_text(&scratch, "/proc/sys/kernel/%s", name);
    return text ? strtol(text, NULL, 10) : absent;
}

static enum health check_system(void)
{
    struct utsname system;
    uname(&system);
    bool recent =
        strverscmp(system.release, "4.18") >= 0 && strverscmp(gnu_get_libc_version(), "2.28") >= 0;
    return print_check(recent ? WORKS : BROKEN, "system", "Linux %s, glibc %s%s", system.release,
                       gnu_get_libc_version(),
                       recent ? "" : "; kymo needs Linux 4.18 and glibc 2.28");
}

// Records a shell, with probes, and reads the capture back.
static enum health check_recording(void)
{
    const char *base = getenv("TMPDIR");
    SCOPED_MEMORY char *folder =
                           text_format("%s/kymo-doctor-XXXXXX", base && *base ? base : "/tmp"),
                       *self = realpath("/proc/self/exe", NULL);
    if (!self || !mkdtemp(folder))
        return print_check(BROKEN, "recording", "cannot make %s to try it in; set TMPDIR", folder);
    char *const traced[] = {self,
                            "run",
                            "-q",
                            "--instrument",
                            "--cache-folder=none",
                            "--export=none",
                            "-o",
                            folder,
                            "--",
                            "/bin/sh",
                            "-c",
                            ":",
                            NULL};
    pid_t pid;
    if (posix_spawn(&pid, self, NULL, NULL, traced, (char *[]){NULL}) == 0)
        waitpid(pid, NULL, 0);
    SCOPED(run_close) capture_vec run = {0};
    struct error *error = run_open(&run, folder);
    const struct catalog *catalog = error ? NULL : &run.items[0].catalog;
    enum health health;
    if (catalog && fact_value(catalog, FACT_PROBE_EVENTS))
        health = print_check(WORKS, "recording", "a trial run worked; a traced call costs %.0f ns",
                             PROBES_PER_CALL * (double)fact_value(catalog, FACT_PROBE_COST_PS) /
                                 PS_PER_NS);
    else
        health = print_check(
            BROKEN, "recording", "a trial run failed: %s",
            !catalog ? "see above"
                     : catalog_text(catalog, note_at(catalog, note_count(catalog) > 1)->text));
    error_free(error);
    VEC_EACH (capture, run)
        unlink(capture->path);
    rmdir(folder);
    return health;
}

static enum health check_clock(void)
{
    if (timebase_kernel_trusts_cycles())
        return print_check(WORKS, "clock", "the kernel trusts the TSC");
    return print_check(
        LIMITED, "clock",
        "the kernel does not use the TSC, so probes read CLOCK_MONOTONIC and cost more; "
        "--clock tsc overrides that");
}

static enum health check_sampling(void)
{
    int error = perf_trigger_error();
    uint64_t tick_hz = NS_PER_S / kernel_tick_ns();
    if (!error)
        return print_check(WORKS, "sampling",
                           "timers up to %" PRIu64 " Hz, perf events up to 10000 Hz", tick_hz);
    return print_check(LIMITED, "sampling",
                       "timers up to %" PRIu64 " Hz only: perf_event_open failed (%s); %s", tick_hz,
                       strerror(error),
                       sysctl_number("perf_event_paranoid", 0) > 2
                           ? "for more, sudo sysctl kernel.perf_event_paranoid=2"
                           : "in a container, allow it in the seccomp profile");
}

static enum health check_counters(void)
{
    const char *problem = counters_hardware_problem();
    return problem ? print_check(LIMITED, "counters", "none of the hardware: %s", problem)
                   : print_check(WORKS, "counters", "kymo avail --list-counters lists them");
}

static enum health check_ptrace(void)
{
    fflush(stdout);
    pid_t pid = fork();
    if (!pid)
        _exit(pause());
    bool allowed = pid > 0 && ptrace(PTRACE_SEIZE, pid, 0, 0) == 0;
    if (pid > 0) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    long scope = sysctl_number("yama/ptrace_scope", 0);
    if (!allowed)
        return print_check(
            LIMITED, "attach",
            "ptrace is denied, so attach fails and lock waits may be missed; it needs "
            "CAP_SYS_PTRACE, or kernel.yama.ptrace_scope=0");
    if (scope && geteuid())
        return print_check(LIMITED, "attach",
                           "needs sudo, or sudo sysctl kernel.yama.ptrace_scope=0");
    return print_check(WORKS, "attach", "ptrace is allowed");
}

static enum health check_debug_files(void)
{
    Dl_info libc;
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    SCOPED(elf_image_close) struct elf_image image = {0}, debug = {0};
    if (dladdr((void *)gnu_get_libc_version, &libc))
        error_free(elf_image_open(&image, libc.dli_fname));
    if (image.file.size && (elf_has_dwarf(&image) || debug_file_open(&debug, &image, &settings)))
        return print_check(WORKS, "debug files", "libc has its names and lines");
    return print_check(LIMITED, "debug files",
                       "libc's inner functions show as addresses; install libc6-dbg, or set "
                       "DEBUGINFOD_URLS and use --debuginfod");
}

struct error *command_doctor(struct invocation *invocation)
{
    static enum health (*const checks[])(void) = {check_system,     check_recording, check_clock,
                                                  check_sampling,   check_counters,  check_ptrace,
                                                  check_debug_files};
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        fflush(stdout);
        if (checks[i]() == BROKEN)
            invocation->status = STATUS_FAILED;
    }
    return NULL;
}

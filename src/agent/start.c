// Where the agent begins: before any other constructor, so libc is relocated but not initialized.
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "agent/patching/loader.h"
#include "agent/sampling/sampler.h"
#include "agent/standalone.h"
#include "agent/state.h"
#include "wire/preload.h"

#define AUXV_SIGNAL_FRAME_BYTES 51      // AT_MINSIGSTKSZ, from Linux 5.14
#define DEFAULT_SIGNAL_FRAME_BYTES 3632 // with AVX-512
// How long start-up waits for other threads to sleep, before it goes on without patches.
#define SETTLE_NS (200 * NS_PER_MS)

extern void *__libc_stack_end;
int *__errno_location(void);

static void read_process_facts(void)
{
    int saved_errno = *__errno_location();
    agent.vdso_address = getauxval(AT_SYSINFO_EHDR);
    agent.signal_frame_bytes = getauxval(AUXV_SIGNAL_FRAME_BYTES);
    *__errno_location() = saved_errno;
    if (!agent.signal_frame_bytes)
        agent.signal_frame_bytes = DEFAULT_SIGNAL_FRAME_BYTES;
    agent.initial_sp = (uintptr_t)__libc_stack_end;
}

static bool thread_is_running(long task_folder, const char *tid)
{
    char path[32], state[8] = {0};
    text_append(text_append(path, path + sizeof path, tid), path + sizeof path, "/syscall");
    long fd = SYS(openat, task_folder, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    SYS(read, fd, state, sizeof state - 1);
    SYS(close, fd);
    return text_after(state, "running") || text_after(state, "-1");
}

// A thread that sleeps in a system call is not inside the first bytes of a function. The calling
// thread shows as sleeping too, in the read of its own file.
static bool other_threads_sleep(void)
{
    struct stat folder = {0};
    if (SYS(newfstatat, AT_FDCWD, "/proc/self/task", &folder) < 0 || folder.st_nlink <= 3)
        return true;
    struct entry {
        uint64_t inode, offset;
        uint16_t size;
        uint8_t type;
        char name[];
    };
    uint64_t entries[128] = {0};
    bool all_sleep = true;
    long fd = SYS(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC), size;
    while ((size = SYS(getdents64, fd, entries, sizeof entries)) > 0)
        for (const char *at = (char *)entries; at < (char *)entries + size;
             at += ((const struct entry *)at)->size)
            all_sleep &= !thread_is_running(fd, ((const struct entry *)at)->name);
    SYS(close, fd);
    return all_sleep;
}

// Only one library can be initialized first. If another took that place, it may have started
// threads.
static bool wait_until_others_sleep(void)
{
    struct timespec pause = timespec_from_ns(NS_PER_MS);
    for (uint64_t waited_ns = 0; waited_ns < SETTLE_NS; waited_ns += NS_PER_MS) {
        if (other_threads_sleep())
            return true;
        SYS(nanosleep, &pause);
    }
    return false;
}

// False if `kymo attach` has loaded the agent, since that says when to begin. Also false inside
// kymo itself, which may load a rewritten library: each recorder would start another.
static bool wants_own_recorder(char *const *env)
{
    unsigned flags = 0;
    for (const struct module *module = modules_first; module; module = module->next)
        flags |= module->identity.flags;
    bool is_wanted = flags & (MODULE_REWRITTEN | MODULE_HAS_SETTINGS);
    for (const char *list = preload_find(env, "LD_PRELOAD="); list && *list; list++)
        is_wanted |= text_after(list, text_base_name(agent.path)) != NULL;
    return is_wanted && !(flags & MODULE_RECORDER);
}

__attribute__((constructor)) static void agent_start(int argc, char **argv, char **env)
{
    read_process_facts();
    state_lay_out();
    bool has_endpoint = env && preload_env_remove(env, &agent.endpoint);
    uint64_t start_ns = has_endpoint ? sys_clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    loader_scan(has_endpoint);
    if (!has_endpoint && !(env && wants_own_recorder(env) && standalone_start_recorder(env)))
        return;
    agent.is_preloaded = has_endpoint;
    agent.arguments = argv;
    // Not `env`: after a dlopen that is libc's copy, which a setenv frees.
    agent.environment = argv + argc + 1;
    if (!session_join(HANDSHAKE_EXEC, argv))
        return;

    loader_fetch_plans();
    if (wait_until_others_sleep())
        loader_apply_plans();
    else
        loader_drop_plans(PATCH_THREADS_RUNNING);
    sampler_install();
    thread_adopt();
    if (start_ns)
        arena_header(&agent.session->arena)->starting_ns =
            excess(sys_clock_ns(CLOCK_THREAD_CPUTIME_ID), start_ns);
}

#include "recorder/attach.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/elf_dynamic.h"
#include "recorder/procfs.h"
#include "recorder/tracee.h"
#include "wire/attach.h"

#define ATTEMPTS 2000
#define PAUSE_US 1000
#define SIGNAL_FRAME_SEARCH_BYTES (256 * KIB)
#define LIBC_DLOPEN_MODE 0x80000000u // what glibc's internal dlopen wants added

// A thread inside one of these may hold a lock that dlopen needs.
static const char *const locking_libraries[] = {"libc.so",     "libc-2.",     "ld-",
                                                "libpthread",  "libdl",       "libjemalloc",
                                                "libtcmalloc", "libmimalloc", "libkymo"};

struct attaching {
    int pid;
    const char *agent_path;
    proc_mapping_vec maps;
    uint64_t open_library, signal_return, attach_process, attach_thread;
    bool open_is_internal;
    VEC(struct tracee) threads;
};

static id_vec living_threads(int pid)
{
    SCOPED_MEMORY char *folder = text_format("/proc/%d/task", pid);
    SCOPED(text_vec_free) text_vec entries = folder_list(folder);
    SCOPED_BUFFER(scratch);
    id_vec tids = {0};
    VEC_EACH (entry, entries) {
        struct proc_stat stat;
        int tid = (int)strtol(text_base_name(*entry), NULL, 10);
        if (proc_read_stat(&scratch, pid, tid, &stat) && stat.state != 'Z' && stat.state != 'X')
            VEC_PUSH(tids, (uint32_t)tid);
    }
    return tids;
}

// A first thread that has ended shows no memory.
static proc_mapping_vec read_maps(int pid)
{
    id_vec tids = living_threads(pid);
    proc_mapping_vec maps = proc_read_maps(tids.count ? (int)tids.items[0] : pid);
    VEC_FREE(tids);
    return maps;
}

static struct error *explain_refusal(int pid)
{
    SCOPED_BUFFER(scratch);
    const char *status = file_text(&scratch, "/proc/%d/status", pid);
    uint64_t tracer = proc_field(status, "TracerPid:"), owner = proc_field(status, "Uid:");
    const char *scope = file_text(&scratch, "/proc/sys/kernel/yama/ptrace_scope");
    if (tracer)
        return error_new(
            "cannot attach to %d: process %d is already tracing it; detach that debugger first",
            pid, (int)tracer);
    if (geteuid() && owner != geteuid())
        return error_new("cannot attach to %d: ptrace is denied, since it belongs to user %d; run "
                         "kymo as that user or as root",
                         pid, (int)owner);
    if (scope && *scope != '0')
        return error_new("cannot attach to %d: ptrace is denied by kernel.yama.ptrace_scope=%c; "
                         "use sudo, or sudo sysctl kernel.yama.ptrace_scope=0",
                         pid, *scope);
    return error_new(
        "cannot attach to %d: ptrace is denied; kymo needs CAP_SYS_PTRACE (in a container: "
        "--cap-add SYS_PTRACE), "
        "or the program must be dumpable and allowed by seccomp and kernel.yama.ptrace_scope",
        pid);
}

static const struct proc_mapping *find_library(const proc_mapping_vec *maps, const char *prefix,
                                               const char *other_prefix)
{
    VEC_EACH (mapping, *maps)
        if (!mapping->offset && (text_after(text_base_name(mapping->path), prefix) ||
                                 text_after(text_base_name(mapping->path), other_prefix)))
            return mapping;
    return NULL;
}

struct error *attach_check(int pid, const char *agent_path)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    if (!proc_read_stat(&scratch, pid, 0, &stat) || proc_has_ended(&stat))
        return error_new("there is no process %d", pid);
    uint64_t leader = proc_field(file_text(&scratch, "/proc/%d/status", pid), "Tgid:");
    if (leader != (uint64_t)pid)
        return error_new("%d is a thread; give its process, %d", pid, (int)leader);
    if (stat.state == 'T')
        return error_new("cannot attach to %d: it is stopped; continue it with kill -CONT", pid);
    SCOPED_MEMORY char *memory = text_format("/proc/%d/mem", pid),
                       *agent_inside = text_format("/proc/%d/root%s", pid, agent_path);
    SCOPED_FD int fd = open(memory, O_RDONLY | O_CLOEXEC);
    if ((fd < 0 && (errno == EACCES || errno == EPERM)) || stat.state == 't')
        return explain_refusal(pid);
    SCOPED(proc_maps_free) proc_mapping_vec maps = read_maps(pid);
    if (!find_library(&maps, "libc.so.6", "libc-2."))
        return error_new("cannot attach to %d: it is linked statically, or does not use glibc",
                         pid);
    if (stat.state != 'Z' && access(agent_inside, F_OK) < 0)
        return error_new("cannot attach to %d: it cannot see %s from its container", pid,
                         agent_path);
    return NULL;
}

static struct error *find_exports(const struct attaching *work, const struct proc_mapping *library,
                                  const char *const *names, uint64_t *addresses,
                                  struct elf_image *image)
{
    if (text_ends_with(library->path, " (deleted)"))
        return error_new("cannot attach to %d: %s was replaced after it started", work->pid,
                         library->path);
    SCOPED_MEMORY char *inside = text_format("/proc/%d/root%s", work->pid, library->path);
    TRY(elf_image_open(image, access(inside, R_OK) == 0 ? inside : library->path));
    elf_find_exports(image, names, 2, addresses);
    for (int i = 0; i < 2; i++)
        addresses[i] += addresses[i] ? library->start - image->start : 0;
    return NULL;
}

static struct error *study_libc(struct attaching *work)
{
    const struct proc_mapping *libc = find_library(&work->maps, "libc.so.6", "libc-2.");
    if (!libc)
        return error_new("process %d has ended", work->pid);
    uint64_t addresses[2] = {0};
    SCOPED(elf_image_close) struct elf_image image = {0};
    TRY(find_exports(work, libc, (const char *const[]){"dlopen", "__libc_dlopen_mode"}, addresses,
                     &image));
    work->open_is_internal = !addresses[0];
    work->open_library = addresses[work->open_is_internal];
    VEC_EACH (segment, image.segments) {
        struct bytes code = segment->p_type == PT_LOAD && segment->p_flags & PF_X
                                ? elf_bytes_at(&image, segment->p_vaddr)
                                : (struct bytes){0};
        const uint8_t *found = code.size ? memmem(code.data, code.size, signal_return_code.data,
                                                  signal_return_code.size)
                                         : NULL;
        if (found)
            work->signal_return =
                libc->start - image.start + segment->p_vaddr + (uint64_t)(found - code.data);
    }
    return work->open_library && work->signal_return
               ? NULL
               : error_new("cannot attach to %d: its C library has no dlopen", work->pid);
}

static struct error *call(const struct attaching *work, struct tracee *thread,
                          struct remote_call *remote)
{
    remote->trap = work->signal_return + SIGNAL_RETURN_TRAP_OFFSET;
    return tracee_call(thread, remote);
}

static bool in_locking_library(const struct attaching *work, uint64_t address)
{
    const struct proc_mapping *mapping = proc_mapping_around(&work->maps, address);
    for (size_t i = 0; mapping && i < COUNT_OF(locking_libraries); i++)
        if (text_after(text_base_name(mapping->path), locking_libraries[i]))
            return true;
    return false;
}

static bool may_call_dlopen(const struct attaching *work, const struct tracee *thread)
{
    if (tracee_sleeping_call(thread) >= 0 || !in_locking_library(work, tracee_pc(thread)))
        return true;
    // Functions without a frame, such as memcpy, hold nothing.
    uint64_t caller = 0;
    proc_read_memory(thread->tid, tracee_sp(thread), &caller, sizeof caller);
    const struct proc_mapping *mapping = proc_mapping_around(&work->maps, caller);
    return mapping && mapping->executable && !in_locking_library(work, caller);
}

// The other threads keep running, since dlopen may have to wait for them.
static struct error *load_agent(const struct attaching *work)
{
    struct remote_call remote = {
        work->open_library,
        .data = {(const uint8_t *)work->agent_path, strlen(work->agent_path) + 1},
        {0, RTLD_NOW | (work->open_is_internal ? LIBC_DLOPEN_MODE : 0)},
        1};
    for (size_t attempt = 0; attempt < ATTEMPTS; attempt++, usleep(PAUSE_US)) {
        id_vec tids = living_threads(work->pid);
        int tid = tids.count ? (int)tids.items[attempt % tids.count] : 0;
        VEC_FREE(tids);
        struct tracee thread;
        if (!tid)
            return error_new("process %d has ended", work->pid);
        if (!tracee_stop(&thread, tid)) {
            if (errno == EPERM && tid == work->pid)
                return explain_refusal(work->pid);
            continue;
        }
        bool safe = may_call_dlopen(work, &thread);
        struct error *error = safe ? call(work, &thread, &remote) : NULL;
        tracee_release(&thread);
        if (safe)
            return error || remote.result
                       ? error
                       : error_new("process %d cannot load %s: may its user read that file?",
                                   work->pid, work->agent_path);
    }
    return error_new("cannot attach to %d: none of its threads came to a safe place; try again",
                     work->pid);
}

static struct error *find_agent(struct attaching *work)
{
    if (!find_library(&work->maps, "libkymo.so", "libkymo.so")) {
        TRY(load_agent(work));
        proc_maps_free(&work->maps);
        work->maps = read_maps(work->pid);
    }
    const struct proc_mapping *agent = find_library(&work->maps, "libkymo.so", "libkymo.so");
    if (!agent)
        return error_new("process %d has ended", work->pid);
    uint64_t addresses[2] = {0};
    SCOPED(elf_image_close) struct elf_image image = {0};
    TRY(find_exports(work, agent,
                     (const char *const[]){"kymo_attach_process", "kymo_attach_thread"}, addresses,
                     &image));
    work->attach_process = addresses[0];
    work->attach_thread = addresses[1];
    return addresses[0] && addresses[1]
               ? NULL
               : error_new("process %d has loaded another version of kymo's agent", work->pid);
}

// Goes on until a pass finds no new thread, since those not yet stopped can start more.
static struct error *stop_all(struct attaching *work)
{
    SCOPED(map_free) struct map tried = {0};
    bool refused = false;
    for (size_t known = SIZE_MAX; known != tried.count;) {
        known = tried.count;
        id_vec tids = living_threads(work->pid);
        VEC_EACH (tid, tids) {
            if (map_get(&tried, *tid))
                continue;
            map_put(&tried, *tid, 1);
            if (!tracee_stop(VEC_ADD(work->threads), (int)*tid)) {
                refused |= errno == EPERM && *tid == (uint32_t)work->pid;
                work->threads.count--;
            }
        }
        VEC_FREE(tids);
    }
    proc_maps_free(&work->maps);
    work->maps = read_maps(work->pid);
    return refused               ? explain_refusal(work->pid)
           : work->threads.count ? NULL
                                 : error_new("process %d has ended", work->pid);
}

static void release_all(struct attaching *work)
{
    VEC_EACH (thread, work->threads)
        tracee_release(thread);
    VEC_FREE(work->threads);
}

// A handler that is running will return to a program counter that is saved on its stack.
static void find_saved_pcs(const struct attaching *work, const struct tracee *thread,
                           number_vec *places)
{
    uint64_t sp = ALIGN_DOWN(tracee_sp(thread), 8);
    const struct proc_mapping *stack = proc_mapping_around(&work->maps, sp);
    size_t size = stack ? MIN(stack->end - sp, SIGNAL_FRAME_SEARCH_BYTES) : 0;
    SCOPED_MEMORY uint64_t *words = NEW_ARRAY(uint64_t, size / 8 + 1);
    proc_read_memory(thread->tid, sp, words, size);
    for (size_t i = 0; i < size / 8; i++)
        if (words[i] == work->signal_return && 8 * i + SIGNAL_FRAME_PC_OFFSET < size)
            VEC_PUSH(*places, sp + 8 * i + SIGNAL_FRAME_PC_OFFSET);
}

static struct error *patch_process(struct attaching *work, const struct ticket *ticket,
                                   uint64_t *result)
{
    struct tracee *caller = work->threads.items;
    VEC_EACH (thread, work->threads)
        caller = thread->tid == work->pid ? thread : caller; // it has the largest stack
    number_vec places = {0};
    SCOPED_BUFFER(data);
    VEC_EACH (thread, work->threads) {
        buffer_fixed(&data, tracee_pc(thread), 8);
        find_saved_pcs(work, thread, &places);
    }
    VEC_EACH (place, places) {
        uint64_t pc = 0;
        proc_read_memory(caller->tid, *place, &pc, sizeof pc);
        buffer_fixed(&data, pc, 8);
    }
    size_t count = data.count / 8;
    buffer_append(&data, ticket, sizeof *ticket);

    struct remote_call remote = {
        work->attach_process, .data = buffer_bytes(&data), {8 * count, 0, count}, 3};
    struct error *error = call(work, caller, &remote);
    SCOPED_MEMORY uint64_t *pcs = NEW_ARRAY(uint64_t, count);
    if (!error && remote.result == ATTACH_DONE &&
        proc_read_memory(caller->tid, remote.data_address, pcs, 8 * count)) {
        for (size_t i = 0; i < work->threads.count; i++)
            tracee_set_pc(&work->threads.items[i], pcs[i]);
        for (size_t i = 0; i < places.count; i++)
            tracee_write(caller, places.items[i], &pcs[work->threads.count + i], 8);
    }
    *result = remote.result;
    VEC_FREE(places);
    return error;
}

static struct error *adopt_threads(struct attaching *work)
{
    VEC_EACH (thread, work->threads) {
        // Only a mapping just above a guard page is known to be one whole stack.
        const struct proc_mapping *stack = proc_mapping_around(&work->maps, tracee_sp(thread));
        bool whole = stack && stack > work->maps.items && stack[-1].end == stack->start &&
                     stack[-1].end - stack[-1].start <= 64 * KIB && !*stack->path;
        struct remote_call remote = {
            work->attach_thread,
            .arguments = {thread->mask, whole ? stack->start : 0, whole ? stack->end : 0}};
        TRY(call(work, thread, &remote));
        thread->mask = remote.result;
    }
    return NULL;
}

static struct error *start_agent(struct attaching *work, const struct ticket *ticket)
{
    uint64_t result = ATTACH_AGAIN;
    for (int attempt = 0; attempt < ATTEMPTS && result == ATTACH_AGAIN; attempt++) {
        release_all(work);
        usleep(attempt ? PAUSE_US : 0);
        TRY(stop_all(work));
        TRY(patch_process(work, ticket, &result));
    }
    if (result == ATTACH_DONE)
        return adopt_threads(work);
    return error_new("cannot attach to %d: %s", work->pid,
                     result == ATTACH_TAKEN   ? "kymo is already recording it"
                     : result == ATTACH_AGAIN ? "its threads never came to a safe place; try again"
                                              : "it cannot reach the recorder; is it in another "
                                                "network namespace, or out of descriptors?");
}

struct error *attach_agent(int pid, const char *agent_path, const struct ticket *ticket)
{
    struct attaching work = {pid, agent_path, read_maps(pid)};
    struct error *error = study_libc(&work);
    if (!error)
        error = find_agent(&work);
    if (!error)
        error = start_agent(&work, ticket);
    release_all(&work);
    proc_maps_free(&work.maps);
    return error;
}

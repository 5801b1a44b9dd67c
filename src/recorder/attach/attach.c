#include "recorder/attach/attach.h"

#include <dlfcn.h>
#include <errno.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/elf/elf_dynamic.h"
#include "recorder/attach/target.h"
#include "recorder/attach/tracee.h"
#include "wire/attach.h"

// With the pause between them, threads get two seconds or more to come to a safe place.
#define ATTEMPTS 2000
#define PAUSE_US 1000
// From the stack pointer up. Handlers hardly use more, and threads are stopped while it is read.
#define SIGNAL_FRAME_SEARCH_BYTES (256 * KIB)
#define EXPORTS 3                    // that are looked up in each library
#define LIBC_DLOPEN_MODE 0x80000000u // what glibc's internal dlopen wants added
// Larger than what glibc keeps for each thread, and gives without a lock.
#define UNCACHED_ALLOCATION_BYTES 4096

// A thread inside one of these may hold a lock that dlopen needs.
static const char *const locking_libraries[] = {"libc.so",     "libc-2.",     "ld-",
                                                "libpthread",  "libdl",       "libjemalloc",
                                                "libtcmalloc", "libmimalloc", "libkymo"};

struct attaching {
    int pid;
    const char *agent_path;
    proc_mapping_vec maps;
    uint64_t open_library, errno_location, signal_return;
    uint64_t reallocate, find_symbol, list_modules; // any may be 0
    uint64_t attach_process, attach_thread, attach_python;
    bool open_is_internal;
    VEC(struct tracee) threads;
};

static void find_in_image(const struct elf_image *image, const struct proc_mapping *library,
                          const char *const names[EXPORTS], uint64_t addresses[EXPORTS])
{
    elf_find_exports(image, names, EXPORTS, addresses);
    for (int i = 0; i < EXPORTS; i++)
        addresses[i] += addresses[i] ? library->start - image->start : 0;
}

static struct error *find_exports(const struct attaching *work, const struct proc_mapping *library,
                                  const char *const names[EXPORTS], uint64_t addresses[EXPORTS],
                                  struct elf_image *image)
{
    if (text_ends_with(library->path, " (deleted)"))
        return error_new("cannot attach to %d: %s was replaced after it started", work->pid,
                         library->path);
    SCOPED_MEMORY char *inside = text_format("/proc/%d/root%s", work->pid, library->path);
    TRY(elf_image_open(image, access(inside, R_OK) == 0 ? inside : library->path));
    find_in_image(image, library, names, addresses);
    return NULL;
}

static struct error *study_libc(struct attaching *work)
{
    const struct proc_mapping *libc = target_library(&work->maps, "libc.so.6", "libc-2.");
    if (!libc)
        return error_new("process %d has ended", work->pid);
    uint64_t addresses[EXPORTS] = {0};
    SCOPED(elf_image_close) struct elf_image image = {0};
    TRY(find_exports(work, libc,
                     (const char *const[]){"dlopen", "__libc_dlopen_mode", "__errno_location"},
                     addresses, &image));
    work->open_is_internal = !addresses[0];
    work->open_library = addresses[work->open_is_internal];
    work->errno_location = addresses[2];
    find_in_image(&image, libc, (const char *const[]){"reallocarray", "dladdr", "dl_iterate_phdr"},
                  addresses);
    work->reallocate = addresses[0];
    work->find_symbol = addresses[1];
    work->list_modules = addresses[2];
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
    return work->open_library && work->errno_location && work->signal_return
               ? NULL
               : error_new("cannot attach to %d: its C library has no dlopen", work->pid);
}

static struct error *call(const struct attaching *work, struct tracee *thread,
                          struct remote_call *remote)
{
    remote->trap = work->signal_return + signal_return_trap_offset;
    return tracee_call(thread, remote);
}

// In a program that hangs, a lock of the allocator or the loader may be held for good. dlopen would
// wait for one while it holds another, so each is first tried by a call that can be abandoned.
static struct error *try_locks(const struct attaching *work, struct tracee *thread)
{
    static const Dl_info no_info;
    // Unlike libc's malloc, reallocarray leads to the allocator that the program really uses.
    struct remote_call calls[] = {
        {.function = work->reallocate, .arguments = {0, 1, UNCACHED_ALLOCATION_BYTES}},
        {.function = work->reallocate},
        {.function = work->find_symbol,
         .data = {.data = (const uint8_t *)&no_info, .size = sizeof no_info},
         .relative = 2},
        {.function = work->list_modules, .arguments = {work->errno_location}}};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i].only_takes_a_lock = true;
        if (calls[i].function)
            TRY(error_wrap(call(work, thread, &calls[i]), "cannot attach to %d", work->pid));
        calls[1].arguments[0] = calls[0].result;
    }
    return NULL;
}

static struct error *explain_stuck_thread(int pid, int tid)
{
    return error_new(
        "cannot attach to %d: its thread %d is stuck in the kernel, as on storage that "
        "does not answer; kymo status %d shows where",
        pid, tid, pid);
}

// The thread may be just about to read its errno.
static struct error *call_keeping_errno(const struct attaching *work, struct tracee *thread,
                                        struct remote_call *remote)
{
    struct remote_call where = {.function = work->errno_location};
    TRY(call(work, thread, &where));
    int value = 0;
    bool is_known = proc_read_memory(thread->tid, where.result, &value, sizeof value);
    struct error *error = try_locks(work, thread);
    error = error ? error : call(work, thread, remote);
    if (is_known)
        tracee_write(thread, where.result, &value, sizeof value);
    return error;
}

static bool in_locking_library(const struct attaching *work, uint64_t address)
{
    const struct proc_mapping *mapping = proc_mapping_around(&work->maps, address);
    for (size_t i = 0; mapping && i < COUNT_OF(locking_libraries); i++)
        if (text_after(text_base_name(mapping->path), locking_libraries[i]))
            return true;
    return false;
}

// The agent's trampolines lie in no file, and may have been reached from libc.
static bool may_be_in_agent(const struct attaching *work, uint64_t pc)
{
    const struct proc_mapping *mapping = proc_mapping_around(&work->maps, pc);
    return work->attach_process && (!mapping || *mapping->path != '/' ||
                                    text_after(text_base_name(mapping->path), "libkymo"));
}

static bool may_call_dlopen(const struct attaching *work, const struct tracee *thread)
{
    if (may_be_in_agent(work, tracee_pc(thread)))
        return false;
    if (tracee_sleeping_call(thread) >= 0 || !in_locking_library(work, tracee_pc(thread)))
        return true;
    // Functions without a frame, such as memcpy, hold nothing.
    uint64_t caller = stopped_leaf_caller(&thread->registers, thread->tid);
    const struct proc_mapping *mapping = proc_mapping_around(&work->maps, caller);
    return mapping && mapping->executable && !in_locking_library(work, caller);
}

// The other threads keep running, since dlopen may have to wait for them.
static struct error *call_at_safe_place(const struct attaching *work, struct remote_call *remote)
{
    for (size_t attempt = 0; attempt < ATTEMPTS; attempt++, usleep(PAUSE_US)) {
        id_vec tids = target_threads(work->pid);
        int tid = tids.count ? (int)tids.items[attempt % tids.count] : 0;
        VEC_FREE(tids);
        struct tracee thread;
        if (!tid)
            return error_new("process %d has ended", work->pid);
        if (!tracee_stop(&thread, tid)) {
            if (errno == EPERM && tid == work->pid)
                return target_explain_refusal(work->pid);
            if (errno == EBUSY)
                return explain_stuck_thread(work->pid, tid);
            continue;
        }
        bool safe = may_call_dlopen(work, &thread);
        struct error *error = safe ? target_check_seccomp(work->pid, tid) : NULL;
        if (safe && !error)
            error = call_keeping_errno(work, &thread, remote);
        tracee_release(&thread);
        if (safe)
            return error;
    }
    return error_new("cannot attach to %d: none of its threads came to a safe place; try again",
                     work->pid);
}

// With RTLD_GLOBAL, since the tool libraries that the agent loads call it.
static struct error *load_agent(const struct attaching *work)
{
    struct remote_call remote = {
        .function = work->open_library,
        .data = {(const uint8_t *)work->agent_path, strlen(work->agent_path) + 1},
        .arguments = {0, RTLD_NOW | RTLD_GLOBAL | (work->open_is_internal ? LIBC_DLOPEN_MODE : 0)},
        .relative = 1};
    TRY(call_at_safe_place(work, &remote));
    return remote.result ? NULL
                         : error_new("process %d cannot load %s: may its user read that file?",
                                     work->pid, work->agent_path);
}

static struct error *find_agent(struct attaching *work)
{
    if (!target_library(&work->maps, "libkymo.so", "libkymo.so")) {
        TRY(load_agent(work));
        proc_maps_free(&work->maps);
        work->maps = target_maps(work->pid);
    }
    const struct proc_mapping *agent = target_library(&work->maps, "libkymo.so", "libkymo.so");
    if (!agent)
        return error_new("process %d has ended", work->pid);
    uint64_t addresses[EXPORTS] = {0};
    SCOPED(elf_image_close) struct elf_image image = {0};
    TRY(find_exports(
        work, agent,
        (const char *const[]){"kymo_attach_process", "kymo_attach_thread", "kymo_attach_python"},
        addresses, &image));
    work->attach_process = addresses[0];
    work->attach_thread = addresses[1];
    work->attach_python = addresses[2];
    return addresses[0] && addresses[1] && addresses[2]
               ? NULL
               : error_new("process %d has loaded another version of kymo's agent", work->pid);
}

// Goes on until a pass finds no new thread, since those not yet stopped can start more.
static struct error *stop_all(struct attaching *work)
{
    SCOPED(map_free) struct map tried = {0};
    bool refused = false;
    int stuck = 0;
    for (size_t known = SIZE_MAX; known != tried.count;) {
        known = tried.count;
        id_vec tids = target_threads(work->pid);
        VEC_EACH (tid, tids) {
            if (stuck || map_get(&tried, *tid))
                continue;
            map_put(&tried, *tid, 1);
            if (!tracee_stop(VEC_ADD(work->threads), (int)*tid)) {
                refused |= errno == EPERM && *tid == (uint32_t)work->pid;
                stuck = errno == EBUSY ? (int)*tid : 0;
                work->threads.count--;
            }
        }
        VEC_FREE(tids);
    }
    proc_maps_free(&work->maps);
    work->maps = target_maps(work->pid);
    return refused               ? target_explain_refusal(work->pid)
           : stuck               ? explain_stuck_thread(work->pid, stuck)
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
        if (words[i] == work->signal_return && 8 * i + signal_frame_pc_offset < size)
            VEC_PUSH(*places, sp + 8 * i + signal_frame_pc_offset);
}

static struct error *patch_process(struct attaching *work, const struct endpoint *endpoint,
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
    buffer_append(&data, endpoint, sizeof *endpoint);

    struct remote_call remote = {.function = work->attach_process,
                                 .data = buffer_bytes(&data),
                                 .arguments = {8 * count, 0, count},
                                 .relative = 3};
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
            .function = work->attach_thread,
            .arguments = {thread->mask, whole ? stack->start : 0, whole ? stack->end : 0}};
        TRY(call(work, thread, &remote));
        thread->mask = remote.result;
    }
    return NULL;
}

static struct error *start_agent(struct attaching *work, const struct endpoint *endpoint)
{
    uint64_t result = ATTACH_AGAIN;
    for (int attempt = 0; attempt < ATTEMPTS && result == ATTACH_AGAIN; attempt++) {
        release_all(work);
        usleep(attempt ? PAUSE_US : 0);
        TRY(stop_all(work));
        VEC_EACH (thread, work->threads)
            TRY(target_check_seccomp(work->pid, thread->tid));
        TRY(patch_process(work, endpoint, &result));
    }
    if (result == ATTACH_DONE)
        return adopt_threads(work);
    return error_new("cannot attach to %d: %s", work->pid,
                     result == ATTACH_TAKEN   ? "kymo is already recording it"
                     : result == ATTACH_AGAIN ? "its threads never came to a safe place; try again"
                                              : "it cannot reach the recorder; is it in another "
                                                "network namespace, or out of descriptors?");
}

struct error *attach_agent(int pid, const char *agent_path, const struct endpoint *endpoint)
{
    struct attaching work = {.pid = pid, .agent_path = agent_path, .maps = target_maps(pid)};
    tracer_prepare();
    struct error *error = study_libc(&work);
    if (!error)
        error = find_agent(&work);
    if (!error)
        error = start_agent(&work, endpoint);
    release_all(&work);
    proc_maps_free(&work.maps);
    return error;
}

struct error *attach_python(int pid, const char *agent_path)
{
    struct attaching work = {.pid = pid, .agent_path = agent_path, .maps = target_maps(pid)};
    tracer_prepare();
    struct error *error = study_libc(&work);
    if (!error)
        error = find_agent(&work);
    struct remote_call remote = {.function = work.attach_python};
    if (!error)
        error = call_at_safe_place(&work, &remote);
    proc_maps_free(&work.maps);
    return error || (uint8_t)remote.result
               ? error
               : error_new("process %d cannot load kymo's Python tracer, or start a thread", pid);
}

#include "recorder/snapshot/calls.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "bare/text.h"
#include "base/files.h"
#include "binary/elf/elf_dynamic.h"
#include "binary/symbols/names.h"
#include "recorder/process/procfs.h"
#include "recorder/snapshot/system_calls.h"
#include "recorder/symbols/module_files.h"
#include "recorder/symbols/operators.h"
#include "recorder/symbols/runtime_frames.h"

// A program may have a lock in each element of an array.
#define MOST_VARIABLE_NAMES 4096
// The value of a mutex's word while a thread may sleep on it.
#define MUTEX_CONTENDED 2

static const struct libc_wait {
    const char *name;
    enum wait_kind kind;
} libc_waits[] = {
    {"pthread_mutex_lock", WAIT_MUTEX},
    {"pthread_mutex_timedlock", WAIT_MUTEX},
    {"pthread_mutex_clocklock", WAIT_MUTEX},
    {"pthread_rwlock_rdlock", WAIT_RWLOCK},
    {"pthread_rwlock_timedrdlock", WAIT_RWLOCK},
    {"pthread_rwlock_clockrdlock", WAIT_RWLOCK},
    {"pthread_rwlock_wrlock", WAIT_RWLOCK},
    {"pthread_rwlock_timedwrlock", WAIT_RWLOCK},
    {"pthread_rwlock_clockwrlock", WAIT_RWLOCK},
    {"pthread_cond_wait", WAIT_CONDITION},
    {"pthread_cond_timedwait", WAIT_CONDITION},
    {"pthread_cond_clockwait", WAIT_CONDITION},
    {"pthread_barrier_wait", WAIT_BARRIER},
    {"sem_wait", WAIT_SEMAPHORE},
    {"sem_timedwait", WAIT_SEMAPHORE},
    {"sem_clockwait", WAIT_SEMAPHORE},
    {"pthread_join", WAIT_JOIN},
    {"pthread_timedjoin_np", WAIT_JOIN},
    {"pthread_clockjoin_np", WAIT_JOIN},
};

bool system_call_read(struct buffer *scratch, int pid, int tid, struct system_call *call)
{
    char *at = file_text(scratch, "/proc/%d/task/%d/syscall", pid, tid);
    *call = (struct system_call){.number = -1};
    if (!at || !strchr(at, ' '))
        return false;
    call->number = strtol(at, &at, 10);
    for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoull(at, &at, 16);
    call->sp = strtoull(at, &at, 16);
    call->pc = strtoull(at, &at, 16);
    return call->sp;
}

static uint64_t place_key(const struct mapping *mapping, uint64_t address)
{
    return (uint64_t)mapping->file->number << 40 ^ (address - mapping->unwind.bias);
}

// The function that begins at `address`, or NULL if it is none of those.
static const struct libc_wait *libc_wait_at(struct call_names *names, const struct mapping *mapping,
                                            uint64_t address)
{
    if (!mapping || !module_is_libc(mapping->file->name))
        return NULL;
    if (!map_get(&names->searched, mapping->file->number)) {
        map_put(&names->searched, mapping->file->number, 1);
        const char *wanted[COUNT_OF(libc_waits)];
        uint64_t found[COUNT_OF(libc_waits)] = {0};
        for (size_t i = 0; i < COUNT_OF(wanted); i++)
            wanted[i] = libc_waits[i].name;
        elf_find_exports(&mapping->file->image, wanted, COUNT_OF(wanted), found);
        for (size_t i = 0; i < COUNT_OF(wanted); i++)
            map_put(&names->functions, place_key(mapping, mapping->unwind.bias + found[i]),
                    (uintptr_t)&libc_waits[i]);
    }
    return (const struct libc_wait *)map_get(&names->functions, place_key(mapping, address));
}

// Functions are found by their addresses, since the stack may not have its names yet.
static const struct libc_wait *libc_wait_on_stack(struct call_names *names,
                                                  const struct process_reading *reading,
                                                  const struct thread_look *thread)
{
    const struct catalog *catalog = reading->out->catalog;
    const struct mapping *mapping = mapping_around(reading->process, thread->wait.system_call.pc);
    const struct libc_wait *found = NULL;
    for (uint64_t stack = thread->stack; mapping && stack && !found;
         stack = stack_at(catalog, stack)->caller) {
        const struct location_item *location =
            location_at(catalog, stack_at(catalog, stack)->location);
        struct fde fde;
        if (location->module != mapping->file->module)
            break;
        if (unwind_module_fde(&mapping->unwind, location->address + mapping->unwind.bias, &fde))
            found = libc_wait_at(names, mapping, fde.start);
    }
    return found;
}

static char *variable_name(struct call_names *names, const struct process *process,
                           uint64_t address)
{
    const struct mapping *mapping = mapping_around(process, address);
    uint64_t id = mapping ? map_get(&names->variables, place_key(mapping, address)) : 0;
    if (mapping && !id && names->variables.count < MOST_VARIABLE_NAMES) {
        SCOPED_MEMORY char *name = name_of_variable(&mapping->file->image, mapping->file->name,
                                                    address - mapping->unwind.bias);
        if ((id = strings_add(&names->texts, name)))
            map_put(&names->variables, place_key(mapping, address), id);
    }
    return id ? text_copy(strings_text(&names->texts, id)) : text_format("0x%" PRIx64, address);
}

static bool has_thread(const struct process_look *look, uint64_t own_tid)
{
    VEC_EACH (thread, look->threads)
        if ((uint64_t)thread->own_tid == own_tid)
            return true;
    return false;
}

// For a call that nobody has published. libc has left by a jump in some, so their frames are gone.
static void guess_futex(const struct process_reading *reading, struct thread_look *thread)
{
    struct open_wait *wait = &thread->wait;
    const uint64_t *arguments = wait->system_call.arguments;
    uint32_t value = (uint32_t)arguments[2];
    pthread_mutex_t mutex;
    if (!(arguments[1] & FUTEX_PRIVATE_FLAG) && value > MUTEX_CONTENDED &&
        has_thread(reading->look, value)) {
        wait->kind = WAIT_JOIN;
        wait->call = "pthread_join";
    } else if (proc_read_memory(thread->tid, wait->address, &mutex, sizeof mutex) &&
               mutex.__data.__lock == MUTEX_CONTENDED && mutex.__data.__nusers &&
               has_thread(reading->look, (uint32_t)mutex.__data.__owner)) {
        wait->kind = WAIT_MUTEX;
        wait->call =
            wait->flags & STATE_HAS_TIMEOUT ? "pthread_mutex_timedlock" : "pthread_mutex_lock";
    }
}

static void describe_futex(struct call_names *names, const struct process_reading *reading,
                           struct thread_look *thread)
{
    struct open_wait *wait = &thread->wait;
    const struct wait_state *published = &thread->published;
    uint64_t word = wait->system_call.arguments[0];
    const struct libc_wait *function =
        wait->is_published
            ? libc_wait_at(names, mapping_around(reading->process, published->wait_function),
                           published->wait_function)
            : libc_wait_on_stack(names, reading, thread);
    wait->call = function ? function->name : "futex";
    wait->kind = function ? function->kind : WAIT_FUTEX;
    wait->address = wait->is_published && function ? published->wait_object : word;
    wait->flags |= wait->system_call.arguments[3] ? STATE_HAS_TIMEOUT : 0;
    if (!function) {
        guess_futex(reading, thread);
    } else if (wait->kind == WAIT_CONDITION && wait->system_call.arguments[2] == MUTEX_CONTENDED &&
               (wait->is_published
                    ? word - wait->address >= sizeof(pthread_cond_t)
                    : ((int)wait->system_call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT)) {
        // It has been signalled, and needs its mutex back.
        wait->kind = WAIT_MUTEX;
        wait->address = word;
    } else if (wait->kind == WAIT_RWLOCK && !wait->is_published) {
        wait->address -= word % _Alignof(pthread_rwlock_t)
                             ? offsetof(pthread_rwlock_t, __data.__writers_futex)
                             : offsetof(pthread_rwlock_t, __data.__wrphase_futex);
    }
    if (wait->is_published && published->wait_kind == WAIT_GIL)
        wait->kind = WAIT_GIL;
    else if (wait->kind != WAIT_JOIN)
        wait->object = variable_name(names, reading->process, wait->address);
}

static const char *scope_call(enum wait_kind kind)
{
    return kind == WAIT_SPINLOCK ? "pthread_spin_lock" : wait_kind_name(kind);
}

// The timebase converts only the last minute exactly, and a wait may have lasted for days.
static uint64_t published_ns(const struct sink *out, uint64_t ticks)
{
    const struct timebase *time = &out->time;
    return ticks >= time->latest.ticks
               ? timebase_ns(time, ticks)
               : excess(time->latest.ns,
                        ticks_scaled(time->latest.ticks - ticks, timebase_mean_slope(time)));
}

void call_describe(struct call_names *names, const struct process_reading *reading,
                   struct thread_look *thread)
{
    struct open_wait *wait = &thread->wait;
    const struct wait_state *published = &thread->published;
    uint64_t since_ticks = published->wait_since_ticks;
    if (published->scope_since_ticks) {
        since_ticks = published->scope_since_ticks;
        wait->is_published = true;
        wait->kind = published->scope_kind;
        wait->address = published->scope_object;
        wait->call = scope_call(wait->kind);
    } else if (published->omp_lock && stack_is_in_openmp(reading->out->catalog, thread->stack)) {
        since_ticks = published->omp_lock_since_ticks;
        wait->kind = WAIT_OMP_LOCK;
        wait->address = published->omp_lock;
        wait->call = scope_call(wait->kind);
    } else if (thread->activity == THREAD_RUNNING || wait->system_call.number < 0) {
        return;
    } else if (wait->system_call.number == SYS_futex) {
        describe_futex(names, reading, thread);
    } else {
        system_call_describe(reading, thread);
    }
    // A critical section without a name goes by a function of the runtime.
    const struct mapping *mapping = mapping_around(reading->process, wait->address);
    if (wait->kind == WAIT_SPINLOCK ||
        (wait->kind == WAIT_OMP_LOCK && !(mapping && module_is_openmp(mapping->file->name))))
        wait->object = variable_name(names, reading->process, wait->address);
    wait->has_exact_start = since_ticks;
    wait->since_ns =
        since_ticks ? published_ns(reading->out, since_ticks) : sink_now_ns(reading->out);
}

void call_names_free(struct call_names *names)
{
    map_free(&names->functions);
    map_free(&names->searched);
    map_free(&names->variables);
    strings_free(&names->texts);
}

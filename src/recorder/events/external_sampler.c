#include "recorder/events/external_sampler.h"

#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <unistd.h>

#include "arch/frames.h"
#include "bare/sys.h"
#include "capture/facts.h"
#include "recorder/process/procfs.h"
#include "recorder/symbols/stacks.h"
#include "recorder/symbols/symbol_source.h"
#include "unwind/unwind.h"

// A third of a second of deep stacks. Rings count as locked memory, of which a user has a few MB.
#define RING_BYTES (64 * KIB)
// Enough to find the caller of a function that has no frame, or has not made it yet.
#define TOP_OF_STACK_BYTES 64
#define NOTE_GO_BUILD_ID 4

struct ring {
    struct traced_thread *thread;
    struct perf_event_mmap_page *page;
    uint64_t sampled_cpu_ns;
    bool has_lost; // since the last sample
};

struct external_image {
    ino_t examined_file; // the process may not have reached its exec yet
    bool is_go, has_run_exec;
    VEC(struct ring) rings;
};

struct external_sampler {
    struct sink *out;
    struct map images_by_pid;
    struct module_table *modules;
    struct stacks *stacks;
    struct unwind_cache cache;
    const struct process *cached_for;
};

struct external_sampler *external_sampler_new(struct sink *out, struct module_table *modules,
                                              struct stacks *stacks)
{
    struct external_sampler *sampler = NEW(struct external_sampler);
    sampler->out = out;
    sampler->modules = modules;
    sampler->stacks = stacks;
    return sampler;
}

void external_sampler_free(struct external_sampler *sampler)
{
    map_free(&sampler->images_by_pid);
    free(sampler);
}

static struct external_image *image_of(const struct external_sampler *sampler,
                                       const struct process *process)
{
    return (struct external_image *)map_get(&sampler->images_by_pid, (uint64_t)process->pid);
}

static struct external_image *image_add(struct external_sampler *sampler,
                                        const struct process *process)
{
    if (!image_of(sampler, process))
        map_put(&sampler->images_by_pid, (uint64_t)process->pid,
                (uintptr_t)NEW(struct external_image));
    return image_of(sampler, process);
}

static bool identify_go(int pid, const char *path, struct module_identity *identity)
{
    SCOPED(elf_image_close) struct elf_image image;
    struct error *error = elf_image_open(&image, path);
    struct bytes note;
    bool is_go = !error && elf_find_note(&image, "Go", NOTE_GO_BUILD_ID, &note);
    error_free(error);
    uint64_t entry = is_go ? proc_auxiliary_value(pid, AT_ENTRY) : 0;
    if (!entry)
        return false;
    uint64_t bias = entry - image.header.e_entry;
    *identity = (struct module_identity){
        .bias = bias,
        .start = bias + image.start,
        .end = bias + image.end,
        .flags = MODULE_MAIN | MODULE_GO,
        .build_id_size = (uint8_t)MIN(image.build_id.size, sizeof identity->build_id)};
    if (identity->build_id_size)
        memcpy(identity->build_id, image.build_id.data, identity->build_id_size);
    return true;
}

bool external_sampler_finds_program(struct external_sampler *sampler, struct process *process,
                                    struct module_identity *program)
{
    const struct agent_options *options = &sampler->out->options;
    if (!process->exec_path || process->exec_verdict != LOADABLE_STATIC ||
        !options->sample_period_ns || options->causal)
        return false;
    struct external_image *state = image_add(sampler, process);
    if (state->is_go && !state->has_run_exec)
        return false;
    SCOPED_MEMORY char *path = text_format("/proc/%d/exe", process->pid);
    struct stat status;
    return stat(path, &status) == 0 &&
           EXCHANGE(state->examined_file, status.st_ino) != status.st_ino &&
           identify_go(process->pid, path, program);
}

void external_sampler_begin_image(struct external_sampler *sampler, struct process *process,
                                  const struct module_identity *program)
{
    image_add(sampler, process)->is_go = true;
    bool is_new;
    struct module_file *file =
        module_file_for(sampler->modules, process->pid, program, "", (struct bytes){0}, &is_new);
    if (is_new)
        symbol_source_begin(file, sampler->out->settings);
    file->planned = true;
    mapping_insert(&process->space, symbol_source_mapping(file, program));
}

static struct perf_event_mmap_page *open_ring(const struct sink *out, int tid)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER5,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = out->options.sample_period_ns,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = UINT64_C(1) << PERF_REGISTER_SP,
        .sample_stack_user = TOP_OF_STACK_BYTES,
        .exclude_kernel = true,
        .exclude_hv = true,
        .comm = true,
        .comm_exec = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    long fd = SYS(perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return NULL;
    // The mapping keeps the event alive.
    void *page = sys_pointer_or_null(
        SYS(mmap, 0, (uint64_t)getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd));
    close((int)fd);
    return page;
}

static void find_threads(struct external_sampler *sampler, struct process *process)
{
    struct external_image *state = image_of(sampler, process);
    SCOPED_MEMORY char *path = text_format("/proc/%d/task", process->pid);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int tid = (int)strtol(entry->d_name, NULL, 10);
        if (!tid || map_get(&process->space.threads_by_serial, (uint64_t)tid))
            continue;
        struct ring ring = {.page = open_ring(sampler->out, tid)};
        if (!ring.page && !state->rings.count)
            break;
        if (!ring.page)
            catalog_note(sampler->out->catalog,
                         "some threads of %s were not sampled: no perf event could be had (see "
                         "ulimit -l)",
                         process->exec_path);
        ring.thread = thread_for_block(sampler->out, process,
                                       &(struct block){.thread_serial = (uint32_t)tid, .tid = tid});
        ring.thread->last_ns = sink_now_ns(sampler->out);
        if (!ring.thread->replaces_image)
            track_edit(sampler->out->catalog, ring.thread->track)->start_ns = ring.thread->last_ns;
        VEC_PUSH(state->rings, ring);
    }
    if (folder)
        closedir(folder);
}

struct top_of_stack {
    struct unwind_target base;
    const struct process *process;
    uint64_t sp;
    struct bytes copy;
};

static const struct unwind_module *module_at_pc(struct unwind_target *base, uint64_t pc)
{
    const struct mapping *mapping = mapping_around(((struct top_of_stack *)base)->process, pc);
    return mapping ? &mapping->unwind : NULL;
}

static bool read_copy(struct unwind_target *base, uint64_t address, uint64_t *word)
{
    const struct top_of_stack *top = (const struct top_of_stack *)base;
    uint64_t offset = address - top->sp;
    return offset % sizeof *word == 0 && ELF_ITEM(top->copy, offset / sizeof *word, word);
}

// Frame pointers skip the caller of a function without a frame; the unwind rules know it.
static uint64_t caller_by_rules(struct external_sampler *sampler, struct top_of_stack *top,
                                uint64_t pc)
{
    if (EXCHANGE(sampler->cached_for, top->process) != top->process)
        memset(&sampler->cache, 0, sizeof sampler->cache);
    top->base = (struct unwind_target){
        .module_at = module_at_pc, .read = read_copy, .cache = &sampler->cache};
    struct registers registers = {.value = {[REGISTER_PC] = pc, [REGISTER_SP] = top->sp},
                                  .known = REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP)};
    uint64_t addresses[2];
    return unwind_stack(&top->base, &registers, addresses, 2).count == 2 ? addresses[1] : 0;
}

static void take_sample(struct external_sampler *sampler, struct process *process,
                        struct ring *ring, struct cursor in)
{
    struct sink *out = sampler->out;
    uint64_t ns = cursor_fixed(&in, 8), cpu_ns = cursor_fixed(&in, 8),
             length = cursor_fixed(&in, 8), period_ns = out->options.sample_period_ns;
    number_vec addresses = {0};
    for (uint64_t i = 0; i < length && !in.failed; i++) {
        uint64_t address = cursor_fixed(&in, 8);
        // A return address is lowered, so that it lies in its call.
        if (address < PERF_CONTEXT_MAX)
            VEC_PUSH(addresses, address - (addresses.count > 0));
    }
    struct top_of_stack top = {.process = process};
    top.sp = cursor_fixed(&in, 8) == PERF_SAMPLE_REGS_ABI_NONE ? 0 : cursor_fixed(&in, 8);
    top.copy = cursor_bytes(&in, cursor_fixed(&in, 8));
    uint64_t copied_bytes = top.copy.size ? cursor_fixed(&in, 8) : 0;
    top.copy.size = MIN(top.copy.size, copied_bytes);
    bool is_cut = addresses.count >= MIN(PERF_MAX_STACK_DEPTH, out->options.stack_depth);
    uint64_t caller = addresses.count ? caller_by_rules(sampler, &top, addresses.items[0]) : 0;
    if (caller && (addresses.count < 2 || addresses.items[1] != caller)) {
        VEC_ADD(addresses);
        memmove(addresses.items + 2, addresses.items + 1, (addresses.count - 2) * sizeof caller);
        addresses.items[1] = caller;
    }

    struct event event = {.kind = EVENT_SAMPLE,
                          .ns = MAX(ns, ring->thread->last_ns),
                          .value = cpu_ns - EXCHANGE(ring->sampled_cpu_ns, cpu_ns)};
    bool has_lost = EXCHANGE(ring->has_lost, false);
    if (!out->paused_since_ticks && ns >= out->resumed_ns) {
        // The periods that gave no sample ended in the kernel.
        if (!has_lost && event.value > period_ns * 7 / 4) {
            event.id = stack_intern(sampler->stacks, process, NULL, 0, STACK_KERNEL);
            event.value -= period_ns;
            thread_emit(out, ring->thread, LANE_FOR_STACKS, &event);
        }
        event.id = stack_intern_timed(sampler->stacks, process, addresses.items,
                                      MIN(addresses.count, out->options.stack_depth), 0, period_ns);
        event.value = period_ns;
        event.detail = is_cut ? STACK_CUT : 0;
        thread_emit(out, ring->thread, LANE_FOR_STACKS, &event);
    }
    VEC_FREE(addresses);
}

static void take_records(struct external_sampler *sampler, struct process *process,
                         struct ring *ring)
{
    struct external_image *state = image_of(sampler, process);
    const uint8_t *data = (const uint8_t *)ring->page + ring->page->data_offset;
    uint64_t head = LOAD(ring->page->data_head);
    SCOPED_BUFFER(unwrapped);
    for (uint64_t at = ring->page->data_tail, size; at < head; at += size) {
        size = MIN(head - at, RING_BYTES - at % RING_BYTES);
        buffer_append(&unwrapped, data + at % RING_BYTES, size);
    }
    STORE(ring->page->data_tail, head);
    struct cursor in = cursor_over(buffer_bytes(&unwrapped));
    while (cursor_left(&in)) {
        uint64_t type = cursor_fixed(&in, 4), flags = cursor_fixed(&in, 2);
        struct cursor body =
            cursor_over(cursor_bytes(&in, cursor_fixed(&in, 2) - sizeof(struct perf_event_header)));
        if (type == PERF_RECORD_COMM && flags & PERF_RECORD_MISC_COMM_EXEC) {
            state->has_run_exec = true; // what follows is of another program
            return;
        }
        if (type == PERF_RECORD_SAMPLE)
            take_sample(sampler, process, ring, body);
        if (type == PERF_RECORD_LOST) {
            cursor_fixed(&body, 8); // the event's id
            fact_increase(sampler->out->catalog, FACT_LOST_EVENTS, cursor_fixed(&body, 8));
            catalog_note(sampler->out->catalog,
                         "samples were dropped: the recorder did not keep up");
            ring->has_lost = true;
        }
    }
}

// With `all`, also those of threads that still run.
static void take_and_close_rings(struct external_sampler *sampler, struct process *process,
                                 bool all)
{
    struct external_image *state = image_of(sampler, process);
    VEC_EACH (ring, state->rings) {
        if (!ring->page)
            continue;
        ring->thread->has_exited = SYS(tgkill, process->pid, ring->thread->tid, 0) == -ESRCH;
        take_records(sampler, process, ring);
        if (ring->thread->has_exited)
            ring->thread->last_ns = MAX(ring->thread->last_ns, sink_now_ns(sampler->out));
        if (ring->thread->has_exited || all)
            sys_unmap(EXCHANGE(ring->page, NULL), (uint64_t)getpagesize() + RING_BYTES);
    }
}

void external_sampler_poll(struct external_sampler *sampler, struct process *process)
{
    struct external_image *state = image_of(sampler, process);
    if (!state || !state->is_go || state->has_run_exec)
        return;
    take_and_close_rings(sampler, process, false);
    if (!state->has_run_exec)
        find_threads(sampler, process);
}

bool external_sampler_end_image(struct external_sampler *sampler, struct process *process)
{
    struct external_image *state = image_of(sampler, process);
    if (!state)
        return false;
    if (!state->has_run_exec)
        take_and_close_rings(sampler, process, true);
    VEC_EACH (ring, state->rings)
        if (ring->page)
            sys_unmap(ring->page, (uint64_t)getpagesize() + RING_BYTES);
    bool was_sampled = state->rings.count > 0;
    VEC_FREE(state->rings);
    free(state);
    map_remove(&sampler->images_by_pid, (uint64_t)process->pid);
    sampler->cached_for = NULL;
    return was_sampled;
}

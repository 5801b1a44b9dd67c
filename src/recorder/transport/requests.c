#include "recorder/transport/requests.h"

#include "bare/sys.h"
#include "recorder/metrics/tallies.h"
#include "recorder/probes/plans.h"
#include "recorder/process/endings.h"
#include "recorder/process/shared_lists.h"
#include "recorder/symbols/idle_files.h"
#include "recorder/symbols/symbol_source.h"
#include "recorder/transport/blocks.h"
#include "recorder/transport/running_calls.h"

// A request that will be answered when its file is planned, or without a file after a flush.
struct waiting_request {
    struct module_file *file;
    int pid;
    uint64_t generation;
    struct request *request;
};

struct requests {
    struct sink *out;
    struct processes *processes;
    struct module_table *modules;
    struct plans *plans;
    struct wire_names *names;
    struct tallies *tallies;
    struct blocks *blocks;
    struct endings *endings;
    VEC(struct waiting_request) waiting;
    bool wants_flush;
    struct request *finish;
    struct arena_view finish_arena;
};

struct requests *requests_new(struct sink *out, struct processes *processes,
                              struct module_table *modules, struct plans *plans,
                              struct wire_names *names, struct tallies *tallies,
                              struct blocks *blocks, struct endings *endings)
{
    struct requests *requests = NEW(struct requests);
    *requests = (struct requests){.out = out,
                                  .processes = processes,
                                  .modules = modules,
                                  .plans = plans,
                                  .names = names,
                                  .tallies = tallies,
                                  .blocks = blocks,
                                  .endings = endings};
    return requests;
}

// Trampolines in memory get a mapping of their own.
static void map_module(struct process *process, struct module_file *file,
                       const struct module_identity *identity)
{
    struct mapping mapping = symbol_source_mapping(file, identity);
    if (identity->code_address && file->planned) {
        mapping.unwind.plan = file->plan.plan;
        mapping.unwind.code_address = identity->code_address;
    }
    mapping_remove(&process->space, identity);
    mapping_insert(&process->space, mapping);
    if (mapping.unwind.plan && !(identity->flags & MODULE_REWRITTEN)) {
        mapping.start = identity->code_address;
        mapping.end = mapping.start + plan_count(mapping.unwind.plan, PLAN_CODE);
        mapping_insert(&process->space, mapping);
    }
}

static void request_mark_answered(struct request *request)
{
    STORE(request->answered, 1);
    sys_futex_wake(&request->answered);
}

// An allocation in the arena that holds a copy, or 0.
static arena_ref share(struct arena_view *arena, const void *data, uint64_t size)
{
    arena_ref ref = arena_take(arena, arena_class_for(sizeof(struct arena_node) + size));
    struct arena_node *node = arena_at(arena, ref, sizeof *node + size);
    if (node)
        memcpy(node + 1, data, size);
    return node ? ref : 0;
}

static void answer_module(struct sink *out, struct process *process, struct request *request,
                          const struct module_file *file)
{
    struct arena_view *arena = &process->space.arena;
    const struct plan *plan = file->flags & MODULE_REWRITTEN ? NULL : file->plan.plan;
    const struct rule_table *rules = symbol_source_rules(file->symbols);
    request->module.file = file->number;
    request->module.first_probe = file->first_probe;
    request->extra_rules = rules ? share(arena, rules, rules->size) : 0;
    request->answer = plan ? share(arena, plan, plan->size) : 0;
    if (plan && !request->answer)
        catalog_note(
            out->catalog,
            "%s was not patched: there is no shared memory for its plan (see ulimit -f and -v)",
            file->name);
    request_mark_answered(request);
}

// Either the flushes, or the modules that have their plans by now.
static void answer_waiting(struct requests *requests, bool flushes)
{
    size_t kept = 0;
    VEC_EACH (waiting, requests->waiting) {
        const struct module_file *file = waiting->file;
        struct process *process = process_find(requests->processes, waiting->pid);
        if (file ? flushes || !file->planned : !flushes)
            requests->waiting.items[kept++] = *waiting;
        else if (process && process->space.generation == waiting->generation)
            file ? answer_module(requests->out, process, waiting->request, file)
                 : request_mark_answered(waiting->request);
    }
    requests->waiting.count = kept;
}

void requests_answer_planned(struct requests *requests)
{
    answer_waiting(requests, false);
}

bool requests_want_flush(const struct requests *requests)
{
    return requests->wants_flush;
}

void requests_answer_flushes(struct requests *requests)
{
    requests->wants_flush = false;
    answer_waiting(requests, true);
}

bool requests_want_finish(const struct requests *requests)
{
    return requests->finish;
}

void requests_keep_arena(struct requests *requests, const struct arena_view *arena)
{
    requests->finish_arena = *arena;
}

void requests_answer_finish(struct requests *requests)
{
    if (requests->finish)
        request_mark_answered(requests->finish);
    requests->finish = NULL;
    arena_close(&requests->finish_arena);
}

static struct module_file *find_file(struct requests *requests, const struct process *process,
                                     const struct module_identity *identity, struct bytes text)
{
    struct cursor in = cursor_over(text);
    const char *name = cursor_string(&in);
    struct bytes hooks = cursor_bytes(&in, cursor_left(&in));
    bool is_new;
    struct module_file *file =
        module_file_for(requests->modules, process->pid, identity, name, hooks, &is_new);
    if (is_new)
        symbol_source_begin(file, requests->out->settings);
    if (is_new && !file->planned)
        plans_begin(requests->plans, file, hooks);
    if (is_new)
        idle_files_close(requests->modules, requests->processes);
    return file;
}

static void take_inherited(struct requests *requests, struct process *process, struct bytes text)
{
    struct module_identity identity;
    for (size_t i = 0; ELF_ITEM(text, i, &identity); i++)
        if (module_file_numbered(requests->modules, identity.file))
            map_module(process, module_file_numbered(requests->modules, identity.file), &identity);
}

static void take_unloaded(struct requests *requests, struct process *process,
                          const struct module_identity *identity)
{
    // What points into the module is read while it is still known.
    blocks_catch_up(requests->blocks, process);
    tallies_take(requests->tallies, process);
    mapping_remove(&process->space, identity);
    process->space.unloads++;
}

static void take_exec(struct requests *requests, struct process *process,
                      const struct request *request, struct bytes text)
{
    uint64_t ns = timebase_ns(&requests->out->time, request->ticks);
    if (process->has_own_pid_namespace || request->pid <= 0)
        return;
    // A child that has come and gone leaves nothing to wait for.
    if (request->kind == REQUEST_CHILD && SYS(kill, request->pid, 0) != 0)
        return;
    struct process *subject = request->pid == process->pid
                                  ? process
                                  : process_expect(requests->processes, request->pid, ns);
    if (request->kind != REQUEST_CHILD)
        process_announce_exec(subject, request->kind == REQUEST_EXEC ? elf_string(text, 0) : NULL,
                              request->outcome);
}

static void take_request(struct requests *requests, struct process *process, struct request *shared,
                         const struct request *request, struct bytes text)
{
    struct module_file *file = module_file_numbered(requests->modules, request->module.file);
    switch (request->kind) {
    case REQUEST_MODULE_LOADED:
        file = find_file(requests, process, &request->module, text);
        map_module(process, file, &request->module);
        if (file->planned)
            answer_module(requests->out, process, shared, file);
        else
            VEC_PUSH(requests->waiting, {.file = file,
                                         .pid = process->pid,
                                         .generation = process->space.generation,
                                         .request = shared});
        break;
    case REQUEST_MODULES_INHERITED:
        take_inherited(requests, process, text);
        break;
    case REQUEST_MODULE_UNLOADED:
        take_unloaded(requests, process, &request->module);
        break;
    case REQUEST_MODULE_PATCHED:
        if (file) {
            map_module(process, file, &request->module);
            plans_take_outcome(requests->plans, file, request->outcome);
        }
        break;
    case REQUEST_FLUSH:
        VEC_PUSH(requests->waiting, {.file = NULL,
                                     .pid = process->pid,
                                     .generation = process->space.generation,
                                     .request = shared});
        requests->wants_flush = true;
        break;
    case REQUEST_STACK:
        running_calls_take(requests->out, requests->names, requests->blocks, process,
                           request->ticks, text);
        break;
    case REQUEST_THREAD_NAME:
        running_thread_take(requests->out, requests->blocks, process, text);
        break;
    case REQUEST_FAULT:
        endings_take_fault(requests->endings, process, text,
                           timebase_ns(&requests->out->time, request->ticks));
        break;
    case REQUEST_CHILD_ENDED:
        if (!process->has_own_pid_namespace)
            endings_take_status(requests->endings, request->pid, (int)request->outcome,
                                timebase_ns(&requests->out->time, request->ticks));
        break;
    case REQUEST_NOTE:
        catalog_note(requests->out->catalog, "%s", elf_string(text, 0));
        break;
    case REQUEST_FINISH:
        requests->finish = shared;
        break;
    default:
        take_exec(requests, process, request, text);
    }
}

void requests_take(struct requests *requests, struct process *process)
{
    struct arena_view *arena = &process->space.arena;
    id_vec refs = {0};
    shared_list_take(arena, &arena_header(arena)->requests, &refs);
    VEC_EACH (ref, refs) {
        struct request *shared = arena_at(arena, *ref, sizeof *shared);
        if (!shared)
            continue;
        struct request request = *shared;
        if (!arena_at(arena, *ref, sizeof request + request.text_size))
            continue;
        SCOPED_BUFFER(text);
        buffer_append(&text, shared->text, request.text_size);
        take_request(requests, process, shared, &request, buffer_bytes(&text));
        if (!request.wants_answer)
            arena_give(arena, *ref, request.node.size_class);
    }
    VEC_FREE(refs);
}

void requests_free(struct requests *requests)
{
    VEC_FREE(requests->waiting);
    free(requests);
}

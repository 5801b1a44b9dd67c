#include "recorder/requests.h"

#include "bare/sys.h"
#include "recorder/drain.h"
#include "recorder/module_files.h"
#include "recorder/processes.h"
#include "recorder/tallies.h"

const struct mapping *mapping_around(const struct process *process, uint64_t address)
{
    size_t rank = VEC_RANK(process->space.mappings, start, address);
    return rank && address < process->space.mappings.items[rank - 1].end
               ? &process->space.mappings.items[rank - 1]
               : NULL;
}

static void insert_mapping(struct address_space *space, struct mapping mapping)
{
    size_t rank = VEC_RANK(space->mappings, start, mapping.start);
    VEC_ADD(space->mappings);
    memmove(space->mappings.items + rank + 1, space->mappings.items + rank,
            (space->mappings.count - 1 - rank) * sizeof mapping);
    space->mappings.items[rank] = mapping;
}

static void remove_mappings(struct address_space *space, const struct module_identity *identity)
{
    size_t kept = 0;
    VEC_EACH (mapping, space->mappings)
        if (mapping->start != identity->start && mapping->start != identity->code_address)
            space->mappings.items[kept++] = *mapping;
    space->mappings.count = kept;
}

// Trampolines in memory get a mapping of their own.
static void map_module(struct process *process, struct module_file *file,
                       const struct module_identity *identity)
{
    struct mapping mapping = {
        identity->start, identity->end, file, {file->image.unwind, identity->bias}};
    mapping.unwind.tables.address += identity->bias;
    mapping.unwind.tables.header_address +=
        mapping.unwind.tables.header_address ? identity->bias : 0;
    if (identity->code_address && file->planned) {
        mapping.unwind.plan = file->plan.plan;
        mapping.unwind.code_address = identity->code_address;
    }
    remove_mappings(&process->space, identity);
    insert_mapping(&process->space, mapping);
    if (mapping.unwind.plan && !(identity->flags & MODULE_REWRITTEN)) {
        mapping.start = identity->code_address;
        mapping.end = mapping.start + plan_count(mapping.unwind.plan, PLAN_CODE);
        insert_mapping(&process->space, mapping);
    }
}

void request_mark_answered(struct request *request)
{
    STORE(request->answered, 1);
    sys_futex_wake(&request->answered);
}

static void answer_module(struct recorder *recorder, struct process *process,
                          struct request *request, const struct module_file *file)
{
    struct arena_view *arena = &process->space.arena;
    const struct plan *plan = file->flags & MODULE_REWRITTEN ? NULL : file->plan.plan;
    uint64_t size = plan ? sizeof(struct piece) + plan->size : 0;
    request->module.file = file->number;
    request->module.first_probe = file->first_probe;
    request->answer = plan ? arena_take(arena, arena_class_for(size)) : 0;
    struct piece *piece = arena_at(arena, request->answer, size);
    if (piece && plan)
        memcpy(piece + 1, plan, plan->size);
    else if (plan)
        catalog_note(
            recorder->catalog,
            "%s was not patched: there is no shared memory for its plan (see ulimit -f and -v)",
            file->name);
    request_mark_answered(request);
}

void requests_release(struct recorder *recorder, const struct module_file *file)
{
    size_t kept = 0;
    VEC_EACH (waiting, recorder->waiting) {
        struct process *process = process_find(recorder, waiting->pid);
        if (waiting->file != file)
            recorder->waiting.items[kept++] = *waiting;
        else if (process && process->space.generation == waiting->generation)
            file ? answer_module(recorder, process, waiting->request, file)
                 : request_mark_answered(waiting->request);
    }
    recorder->waiting.count = kept;
}

static void take_inherited(struct recorder *recorder, struct process *process, struct bytes text)
{
    struct module_identity identity;
    for (size_t i = 0; ELF_ITEM(text, i, &identity); i++)
        if (module_file_numbered(recorder, identity.file))
            map_module(process, module_file_numbered(recorder, identity.file), &identity);
}

static void take_unloaded(struct recorder *recorder, struct process *process,
                          const struct module_identity *identity)
{
    drain_blocks(recorder, process);
    tallies_take(recorder, process);
    remove_mappings(&process->space, identity);
    map_free(&process->space.locations);
    recorder->unwind_cache_generation = 0;
}

static void take_exec(struct recorder *recorder, struct process *process,
                      const struct request *request, struct bytes text)
{
    uint64_t ns = timebase_ns(&recorder->time, request->ticks);
    if (process->has_own_pid_namespace || request->pid <= 0)
        return;
    // A child that has come and gone leaves nothing to wait for.
    if (request->kind == REQUEST_CHILD && SYS(kill, request->pid, 0) != 0)
        return;
    struct process *subject =
        request->pid == process->pid ? process : process_expect(recorder, request->pid, ns);
    if (request->kind != REQUEST_CHILD)
        process_announce_exec(subject, request->kind == REQUEST_EXEC ? elf_string(text, 0) : NULL,
                              request->outcome);
}

static void take_request(struct recorder *recorder, struct process *process, struct request *shared,
                         const struct request *request, struct bytes text)
{
    struct module_file *file = module_file_numbered(recorder, request->module.file);
    switch (request->kind) {
    case REQUEST_MODULE_LOADED:
        file = module_file_for(recorder, process, &request->module, text);
        map_module(process, file, &request->module);
        if (file->planned)
            answer_module(recorder, process, shared, file);
        else
            VEC_PUSH(recorder->waiting, {file, process->pid, process->space.generation, shared});
        break;
    case REQUEST_MODULES_INHERITED:
        take_inherited(recorder, process, text);
        break;
    case REQUEST_MODULE_UNLOADED:
        take_unloaded(recorder, process, &request->module);
        break;
    case REQUEST_MODULE_PATCHED:
        if (file) {
            map_module(process, file, &request->module);
            module_file_take_outcome(recorder, file, request->outcome);
        }
        break;
    case REQUEST_FLUSH:
        VEC_PUSH(recorder->waiting, {NULL, process->pid, process->space.generation, shared});
        recorder->flush_requested = true;
        break;
    case REQUEST_NOTE:
        catalog_note(recorder->catalog, "%s", elf_string(text, 0));
        break;
    case REQUEST_FINISH:
        recorder->farewell = shared;
        break;
    default:
        take_exec(recorder, process, request, text);
    }
}

void requests_take(struct recorder *recorder, struct process *process)
{
    struct arena_view *arena = &process->space.arena;
    id_vec refs = {0};
    drain_stack(arena, &arena_header(arena)->requests, &refs);
    VEC_EACH (ref, refs) {
        struct request *shared = arena_at(arena, *ref, sizeof *shared);
        if (!shared)
            continue;
        struct request request = *shared;
        if (!arena_at(arena, *ref, sizeof request + request.text_size))
            continue;
        SCOPED_BUFFER(text);
        buffer_append(&text, shared->text, request.text_size);
        take_request(recorder, process, shared, &request, buffer_bytes(&text));
        if (!request.wants_answer)
            arena_give(arena, *ref, request.piece.size_class);
    }
    VEC_FREE(refs);
}

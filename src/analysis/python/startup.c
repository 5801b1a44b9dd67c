#include "analysis/python/startup.h"

#include "analysis/summaries/frames.h"
#include "bare/text.h"
#include "capture/facts.h"

#define NO_MODULE_NAME "(finding and loading modules)"

// Python has qualified names only from 3.11 on, so these are bare.
static const struct {
    const char *module, *function, *compiler;
} compilers[] = {
    {.module = "torch._dynamo.convert_frame", .function = "_compile", .compiler = "torch.compile"},
    // The backward pass is compiled when it first runs.
    {.module = "torch._inductor.compile_fx",
     .function = "compile_fx_inner",
     .compiler = "torch.compile"},
    {.module = "torch.jit._script", .function = "script", .compiler = "torch.jit.script"},
    {.module = "triton.compiler.compiler", .function = "compile", .compiler = "triton"},
    {.module = "numba.core.dispatcher", .function = "compile", .compiler = "numba"},
    {.module = "jax._src.compiler", .function = "compile_or_get_cached", .compiler = "jax.jit"},
};

const char *startup_phase_name(enum startup_phase phase)
{
    static const char *const names[] = {"", "loading", "import", "compile", "mpi"};
    return names[phase];
}

static const char *compiler_of(const char *module, const char *name)
{
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; i < COUNT_OF(compilers); i++)
        if (text_equal(dot ? dot + 1 : name, compilers[i].function) &&
            text_equal(module, compilers[i].module))
            return compilers[i].compiler;
    return NULL;
}

static bool starts_mpi(const char *name)
{
    return text_after(name + (*name == 'P'), "MPI_Init") && !strstr(name, "Initialized");
}

// The loader is also on the stack for thread-local storage, and at exit.
static bool loads_libraries(const char *module, const char *name, bool is_outermost)
{
    return is_outermost ? text_after(module, "ld-") != NULL
                        : text_equal(name, "dlopen") || text_equal(name, "dlmopen");
}

// What a compiler or MPI_Init imports and loads is part of that, and so is what an import loads.
static void take_frame(const struct catalog *catalog, uint32_t id, bool is_outermost,
                       struct startup *startup)
{
    const struct function_item *function = function_at(catalog, id);
    const char *name = catalog_text(catalog, function_bare_name(function)),
               *module = function_module_name(catalog, id), *compiler = NULL;
    if (function->kind != FUNCTION_PYTHON) {
        if (starts_mpi(name)) {
            startup->phase = STARTUP_MPI;
            startup->name = "MPI_Init";
        } else if (!startup->phase && loads_libraries(module, name, is_outermost)) {
            startup->phase = STARTUP_LOADING;
            startup->name = is_outermost ? "constructors" : "dlopen";
        }
    } else if ((compiler = compiler_of(module, name))) {
        startup->phase = STARTUP_COMPILE;
        startup->name = compiler;
    } else if (startup->phase == STARTUP_IMPORT && text_equal(name, "<module>")) {
        VEC_PUSH(startup->modules, id);
    } else if (text_equal(name, "_find_and_load") &&
               text_after(catalog_text(catalog, function->file), "<frozen importlib")) {
        startup->phase = STARTUP_IMPORT;
        startup->name = NULL;
    }
}

void startup_of_stack(const struct catalog *catalog, uint64_t stack, struct startup *startup)
{
    id_vec frames = {0};
    frames_of_stack(catalog, stack, &frames);
    startup->phase = STARTUP_NONE;
    startup->modules.count = 0;
    for (size_t i = 0; i < frames.count && startup->phase <= STARTUP_IMPORT; i++)
        take_frame(catalog, (uint32_t)frame_at(catalog, frames.items[i])->function,
                   i == 0 && frames.count > 1, startup);
    if (startup->phase != STARTUP_IMPORT)
        startup->modules.count = 0;
    VEC_FREE(frames);
}

static bool is_own_module(const struct profile *profile, const struct profile_part *part,
                          uint32_t body)
{
    return profile->functions.items[part->functions[body]].relevance >= RELEVANCE_OWN;
}

// The interpreter collects garbage as it ends, when no Python code runs any more.
static bool is_of_bare_interpreter(const struct catalog *catalog, uint64_t stack)
{
    id_vec frames = {0};
    frames_of_stack(catalog, stack, &frames);
    bool has_interpreter = false, has_code = false;
    VEC_EACH (frame, frames) {
        const struct function_item *function =
            function_at(catalog, frame_at(catalog, *frame)->function);
        has_code |= function->kind == FUNCTION_PYTHON;
        has_interpreter |=
            text_equal(catalog_text(catalog, function->name), INTERPRETER_FRAME_NAME);
    }
    VEC_FREE(frames);
    return has_interpreter && !has_code;
}

bool stack_is_startup(const struct profile *profile, const struct profile_part *part,
                      uint64_t stack)
{
    struct startup startup = {0};
    startup_of_stack(part->catalog, stack, &startup);
    bool is_own = startup.modules.count && is_own_module(profile, part, VEC_LAST(startup.modules));
    VEC_FREE(startup.modules);
    return startup.phase ? !is_own : is_of_bare_interpreter(part->catalog, stack);
}

struct summing {
    struct startup_totals *totals;
    const struct profile *profile;
    struct startup startup;
    struct map rows, place_ns, most_place_ns, thread_ns;
    id_vec counted; // the rows that have the stack at hand
};

static uint32_t row_for(struct summing *work, uint32_t scope, const char *name, size_t size)
{
    SCOPED_MEMORY char *part = text_copy_part(name, size);
    uint32_t text = strings_add(&work->totals->names, part);
    uint64_t key = key_pair(scope << 3 | work->startup.phase, text),
             number = map_get(&work->rows, key);
    if (!number) {
        VEC_PUSH(work->totals->rows, {.scope = scope,
                                      .phase = work->startup.phase,
                                      .name = strings_text(&work->totals->names, text)});
        map_put(&work->rows, key, number = work->totals->rows.count);
    }
    return (uint32_t)number - 1;
}

// A package that comes up several times in a stack counts once.
static void add_total(struct summing *work, uint32_t index, struct user_place place, uint64_t ns)
{
    VEC_EACH (counted, work->counted)
        if (*counted == index)
            return;
    VEC_PUSH(work->counted, index);
    struct startup_row *row = &work->totals->rows.items[index];
    row->total_ns += ns;
    uint64_t key = hash_word(key_pair(index, place.function)) + place.line,
             place_ns = map_get(&work->place_ns, key) + ns;
    map_put(&work->place_ns, key, place_ns);
    if (place_ns > map_get(&work->most_place_ns, index)) {
        map_put(&work->most_place_ns, index, place_ns);
        row->place = place;
    }
}

// MPI's stacks are cut at the call, which is then only known as the open slice.
static void find_phase(struct summing *work, const struct weighted_stack *stack)
{
    const struct profile_part *part = stack->part;
    startup_of_stack(part->catalog, stack->weight->stack, &work->startup);
    uint32_t open = part->functions[part_node(part, stack->weight->node)->function];
    if (open && starts_mpi(work->profile->functions.items[open].name)) {
        work->startup.phase = STARTUP_MPI;
        work->startup.name = "MPI_Init";
        work->startup.modules.count = 0;
    }
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct summing *work = context;
    const struct profile_part *part = stack->part;
    uint64_t ns = stack->weight->cpu_ns + stack->weight->blocked_ns;
    find_phase(work, stack);
    if (!work->startup.phase || !ns)
        return;
    struct user_place place =
        user_place_of_stack(work->profile, part, stack->weight->stack, stack->weight->node);
    const id_vec *modules = &work->startup.modules;
    work->counted.count = 0;
    bool has_outermost = false;
    for (size_t i = 0; i < MAX(modules->count, 1); i++) {
        const char *name = modules->count ? function_module_name(part->catalog, modules->items[i])
                           : work->startup.name ? work->startup.name
                                                : NO_MODULE_NAME;
        uint32_t index = row_for(work, stack->track->scope, name,
                                 modules->count ? strcspn(name, ".") : strlen(name));
        add_total(work, index, place, ns);
        bool is_last = i + 1 >= modules->count;
        work->totals->rows.items[index].self_ns += is_last ? ns : 0;
        if (!has_outermost && (is_last || !is_own_module(work->profile, part, modules->items[i]))) {
            work->totals->rows.items[index].outermost_ns += ns;
            has_outermost = true;
        }
    }
    uint64_t thread = key_pair((uint64_t)(part - work->profile->parts.items), stack->weight->track),
             thread_ns = map_get(&work->thread_ns, thread) + ns;
    map_put(&work->thread_ns, thread, thread_ns);
    work->totals->all_ns += ns;
    work->totals->cpu_ns += stack->weight->cpu_ns;
    work->totals->most_ns = MAX(work->totals->most_ns, thread_ns);
}

void startup_totals_sum(struct startup_totals *totals, const struct profile *profile)
{
    *totals = (struct startup_totals){0};
    struct summing work = {.totals = totals, .profile = profile};
    profile_each_stack(profile, take_stack, &work);
    VEC_FREE(work.startup.modules);
    VEC_FREE(work.counted);
    map_free(&work.rows);
    map_free(&work.place_ns);
    map_free(&work.most_place_ns);
    map_free(&work.thread_ns);
}

void startup_totals_free(struct startup_totals *totals)
{
    VEC_FREE(totals->rows);
    strings_free(&totals->names);
}

// record_function's ranges, through the interface that PyTorch has for observers. It serves any
// number of them, so torch.profiler is not disturbed, and operators outside the chosen scope pay
// nothing. Optimizers and DataLoaders open such ranges themselves, which gives steps and data
// waits.
#include "agent/events/tally.h"
#include "agent/state.h"
#include "kymo/user.h"
#include "sources/torch/layers.h"
#include "sources/torch/libtorch.h"

#define ADD_CALLBACK _ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE
#define MAKE_RANGE _ZN2at14RecordFunctionC1ENS_11RecordScopeE
#define RANGE_NAME _ZNK2at14RecordFunction4nameEv
#define RANGE_IS_ASYNC _ZNK2at14RecordFunction7isAsyncEv

#define USER_SCOPE 7 // of at::RecordScope
#define BITS_OF_1_0 UINT64_C(0x3ff0000000000000)
#define MAX_OPEN_RANGES 64u

// at::RecordFunctionCallback. `start` returns a std::unique_ptr, and so is given a place for it.
struct observer {
    void **(*start)(void **context, const void *range);
    void (*end)(const void *range, void *context);
    uint64_t sampling_probability; // a double
    bool scopes_and_needs[40];     // 13 today; what later versions add is then false
};

struct open_ranges {
    unsigned count, steps;
    struct open_range {
        const void *range;
        struct span span;
        bool is_step;
    } items[MAX_OPEN_RANGES];
};

THREAD_STATE(struct open_ranges, open_ranges_of);

typedef uint64_t add_function(struct observer observer);
typedef const char *name_function(const void *range);
typedef bool flag_function(const void *range);

LOCATE(ADD_CALLBACK, IN_TORCH);
LOCATE(RANGE_NAME, IN_TORCH);
LOCATE(RANGE_IS_ASYNC, IN_TORCH);

extern const struct kymo_api kymo_api;

// torch.profiler numbers its steps, which would give each a row.
static arena_ref range_name(const char *text)
{
    return text_after(text, "ProfilerStep#")            ? CONSTANT_NAME(NAME_TORCH, "ProfilerStep")
           : text_after(text, "enumerate(DataLoader)#") ? name_intern(NAME_DATA_LOADER, text)
                                                        : name_intern(NAME_TORCH, text);
}

static void **range_start(void **context, const void *range)
{
    *context = NULL;
    struct thread *thread = thread_current();
    struct open_ranges *open = thread && agent.options.torch ? open_ranges_of(thread) : NULL;
    // An asynchronous one stands for a collective, and ends on another thread.
    if (!open || LOCATED(flag_function, RANGE_IS_ASYNC)(range))
        return context;
    const char *text = LOCATED(name_function, RANGE_NAME)(range);
    if (open->count == MAX_OPEN_RANGES) {
        if (thread_is_recording(thread))
            tally_add(tally_for(TALLY_CALLS, range_name(text), 0), CALLS_COUNT, 1);
        return context;
    }
    bool is_step = text_after(text, "Optimizer.step#");
    open->steps += is_step;
    open->items[open->count++] = (struct open_range){
        .range = range, .span = span_begin(thread, range_name(text), NULL), .is_step = is_step};
    return context;
}

// Ranges need not nest: a generator may hold one open.
static void range_end(const void *range, UNUSED void *context)
{
    struct thread *thread = thread_recorded();
    struct open_ranges *open = thread ? open_ranges_of_if_made(thread) : NULL;
    unsigned place = open ? open->count : 0;
    while (place && open->items[place - 1].range != range)
        place--;
    if (!place)
        return;
    span_end(thread, open->items[place - 1].span, NULL);
    // An optimizer that wraps or extends another makes one step, not two.
    if (open->items[place - 1].is_step && !--open->steps)
        kymo_api.progress(PROGRESS_OPTIMIZER_STEP);
    for (open->count--; place <= open->count; place++)
        memcpy(&open->items[place - 1], &open->items[place], sizeof *open->items);
}

static NOINLINE void observe_ranges(void)
{
    static const struct observer observer = {.start = range_start,
                                             .end = range_end,
                                             .sampling_probability = BITS_OF_1_0,
                                             .scopes_and_needs = {[USER_SCOPE] = true}};
    if (!torch_is_supported())
        return;
    if (LOCATED(void, ADD_CALLBACK) && LOCATED(void, RANGE_NAME) && LOCATED(void, RANGE_IS_ASYNC))
        LOCATED(add_function, ADD_CALLBACK)(observer);
    else
        session_note("PyTorch's ranges and steps are missing: this build lacks %s",
                     "at::addGlobalCallback as kymo knows it");
    layers_begin();
}

// The first range is the moment to register: PyTorch is running by then, also on attaching.
LIGHT_HOOK_EVERY_COPY(MAKE_RANGE, IN_TORCH)
{
    static bool is_registered; // for good, since PyTorch keeps the observer
    if (UNLIKELY(!LOAD(is_registered)) && (uint8_t)b == USER_SCOPE && thread_current() &&
        !EXCHANGE(is_registered, true))
        observe_ranges();
    return ((long (*)(long, long))copy->hook.original)(a, b);
}

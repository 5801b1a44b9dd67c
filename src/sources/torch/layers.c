#include "sources/torch/layers.h"

#include "agent/sampling/labels.h"
#include "sources/torch/libtorch.h"
#include "sources/torch/tool_api.h"

#define SET_REQUIRES_GRAD _ZN3c1010TensorImpl17set_requires_gradEb
#define NEXT_NODE _ZN2at15sequence_number4peekEv
#define THREAD_NUMBER _ZN2at14RecordFunction15currentThreadIdEv
#define EVALUATE_NODE \
    _ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE

// The first members of torch::autograd::Node.
struct node {
    uint64_t number, topological_number, has_parent, thread_number;
};

typedef uint64_t number_function(void);

LOCATE(NEXT_NODE, IN_TORCH);
LOCATE(THREAD_NUMBER, IN_TORCH);

// These outlast a session, as does what the tool has done to the program.
static bool has_begun;
static enter_node_function *enter_node;

void layers_begin(void)
{
    if (LOAD(has_begun) || !thread_current() || !torch_has_python())
        return;
    follow_layers_function *follow =
        torch_is_supported()
            ? (follow_layers_function *)torch_tool_function("kymo_torch_follow_layers")
            : NULL;
    if (follow &&
        !follow(LOCATED(number_function, NEXT_NODE), LOCATED(number_function, THREAD_NUMBER)))
        return;
    if (follow)
        STORE(enter_node, (enter_node_function *)torch_tool_function("kymo_torch_enter_node"));
    STORE(has_begun, true);
}

// Making a parameter passes through here, and so comes before a model's first call.
LIGHT_HOOK_EVERY_COPY(SET_REQUIRES_GRAD, IN_C10)
{
    if (UNLIKELY(!LOAD(has_begun)))
        layers_begin();
    return ((long (*)(long, long))copy->hook.original)(a, b);
}

// After the table of virtual functions comes a std::weak_ptr to the node itself, or in later
// versions one word of reference counts.
static const struct node *node_at(const uint64_t *object)
{
    return (const struct node *)(object + (object[1] == (uintptr_t)object ? 3 : 2));
}

static void leave_node(struct thread *thread, const struct cleanup *cleanup)
{
    for (unsigned i = 0; i < cleanup->count; i++)
        stack_label_pop(thread);
}

HOOK_EVERY_COPY(EVALUATE_NODE, IN_TORCH)
{
    struct thread *thread = LOAD(enter_node) ? thread_current() : NULL;
    if (!thread)
        return hook_call_original(call);
    const struct node *node = node_at((const uint64_t *)call->c);
    struct cleanup cleanup = {.run = leave_node,
                              .count = enter_node(node->number, node->thread_number, call)};
    long result = torch_call_original(thread, call, &cleanup);
    if (thread_recorded())
        leave_node(thread_recorded(), &cleanup);
    return result;
}

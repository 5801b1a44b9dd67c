// Follows the calls of modules through the vectorcall pointer of Module.__call__. Unlike PyTorch's
// own hooks, that adds no Python frame, turns off no fast path and breaks no compiled graph.
//
// A thread numbers its autograd nodes in order, so those that were made during a layer's call are
// the layer's backward pass.
#include <stdlib.h>

#include "sources/torch/tool/layer_names.h"
#include "sources/torch/tool_api.h"

// Deeper layers count as the one around them, which leaves room for other labels.
#define MAX_DEPTH 20
// The latest so many nodes are known. A training step of a large transformer makes 20,000.
#define NODE_SLOTS ((uint64_t)1 << 17)
#define ACCUMULATES_GRADIENT UINT64_MAX // the number of all such nodes
#define ARGUMENT_COUNT_MASK (SIZE_MAX >> 1)

typedef object *vectorcall(object *function, object *const *arguments, size_t count,
                           object *keywords);

// The first two came with 3.12, and the last replaces the one before it in 3.13.
__attribute__((weak)) void PyFunction_SetVectorcall(object *function, vectorcall *call);
__attribute__((weak)) vectorcall *PyVectorcall_Function(object *function);
__attribute__((weak)) thread_state *_PyThreadState_UncheckedGet(void);
__attribute__((weak)) thread_state *PyThreadState_GetUnchecked(void);
int Py_AddPendingCall(int (*function)(void *), void *argument);

// A layer with its callers. It is never freed, so the backward pass needs no GIL.
struct call_path {
    const struct call_path *caller;
    struct call_path *next; // of the same layer
    unsigned depth;
    struct source_function *backward[]; // of each layer, outermost first
};

static struct node_slot {
    uint64_t key;
    const struct call_path *path;
} nodes[NODE_SLOTS];

static _Thread_local struct {
    const struct call_path *open, *last_backward;
    uint64_t next_node;
    uint64_t thread; // PyTorch's number for it, from 1
} own;

static uint64_t (*next_node)(void), (*thread_number)(void);
static vectorcall *original_call, *original_set_attribute;

static uint64_t node_key(uint64_t node, uint64_t thread)
{
    return node + thread * UINT64_C(0x9e3779b97f4a7c15);
}

// Gives the nodes since the last change to the layer that was open.
static void change_layer(const struct call_path *path)
{
    uint64_t end = next_node && thread_number ? next_node() : 0;
    if (own.open && own.next_node < end && !own.thread)
        own.thread = thread_number();
    for (uint64_t node = MAX(own.next_node, excess(end, NODE_SLOTS)); own.open && node < end;
         node++) {
        uint64_t key = node_key(node, own.thread);
        nodes[key % NODE_SLOTS] = (struct node_slot){.key = key, .path = own.open};
    }
    own.next_node = end;
    own.open = path;
}

static const struct call_path *path_to(struct layer *layer, const struct call_path *caller)
{
    struct call_path *path = LOAD(layer->paths);
    while (path && path->caller != caller)
        path = path->next;
    unsigned depth = caller ? caller->depth + 1 : 1;
    if (path || depth > MAX_DEPTH || !(path = malloc(sizeof *path + depth * sizeof(void *))))
        return path;
    // If two threads add at once, one is lost and made again.
    *path = (struct call_path){.caller = caller, .next = LOAD(layer->paths), .depth = depth};
    for (unsigned i = 0; i < depth; i++)
        path->backward[i] = i + 1 < depth ? caller->backward[i] : &layer->backward;
    STORE(layer->paths, path);
    return path;
}

static object *call_module(object *function, object *const *arguments, size_t count,
                           object *keywords)
{
    struct layer *layer = count & ARGUMENT_COUNT_MASK ? layer_of_module(arguments[0]) : NULL;
    const struct call_path *caller = own.open, *path = layer ? path_to(layer, caller) : NULL;
    if (!path)
        return original_call(function, arguments, count, keywords);
    change_layer(path);
    kymo_source_push_labels(&(struct source_function *){&layer->forward}, 1,
                            __builtin_frame_address(0));
    object *result = original_call(function, arguments, count, keywords);
    kymo_source_pop_label();
    change_layer(caller);
    return result;
}

static object *set_attribute(object *function, object *const *arguments, size_t count,
                             object *keywords)
{
    object *result = original_set_attribute(function, arguments, count, keywords);
    if (result && (count & ARGUMENT_COUNT_MASK) == 3)
        layer_names_note_attribute(arguments[0], arguments[2]);
    return result;
}

// A gradient is accumulated as soon as it has been computed, and so belongs to the last layer.
EXPORTED enter_node_function kymo_torch_enter_node;
unsigned kymo_torch_enter_node(uint64_t node, uint64_t thread, const void *stack_address)
{
    uint64_t key = node_key(node, thread);
    if (node != ACCUMULATES_GRADIENT)
        own.last_backward =
            nodes[key % NODE_SLOTS].key == key ? nodes[key % NODE_SLOTS].path : NULL;
    const struct call_path *path = own.last_backward;
    if (path)
        kymo_source_push_labels(path->backward, path->depth, stack_address);
    return path ? path->depth : 0;
}

static void intercept(object *function, vectorcall *replacement, vectorcall **original)
{
    if (PyFunction_SetVectorcall) {
        *original = PyVectorcall_Function(function);
        PyFunction_SetVectorcall(function, replacement);
        return;
    }
    // These versions have the GIL, so an object's head is two words.
    const struct type *type = (const void *)((void *const *)&PyFunction_Type + 2);
    *original = EXCHANGE(*(vectorcall **)((char *)function + type->vectorcall_offset), replacement);
}

// `__call__` is one of two other names, unless a tracer has replaced it for the moment.
static bool follow_layers(void)
{
    static bool is_followed;
    OWNED object *source = item_of(PyImport_GetModuleDict(), "torch.nn.modules.module"),
                 *type = attribute_of(source, "Module"),
                 *wrapped = attribute_of(type, "_wrapped_call_impl"),
                 *plain = attribute_of(type, "_call_impl"),
                 *setter = attribute_of(type, "__setattr__");
    object *call = wrapped ? wrapped : plain;
    if (!type || EXCHANGE(is_followed, true))
        return type;
    if (is_instance(call, &PyFunction_Type) && is_instance(setter, &PyFunction_Type) &&
        layer_names_begin(type)) {
        intercept(call, call_module, &original_call);
        intercept(setter, set_attribute, &original_set_attribute);
    } else {
        kymo_source_note("PyTorch's layers are missing: %s is not as kymo knows it",
                         "torch.nn.Module");
    }
    PyErr_Clear();
    return true;
}

static int follow_layers_later(UNUSED void *argument)
{
    follow_layers();
    return 0;
}

// Without the GIL the thread may hold a lock of PyTorch's, and must not wait for it.
EXPORTED follow_layers_function kymo_torch_follow_layers;
bool kymo_torch_follow_layers(uint64_t (*find_next_node)(void), uint64_t (*find_thread)(void))
{
    next_node = find_next_node;
    thread_number = find_thread;
    thread_state *running =
        PyThreadState_GetUnchecked ? PyThreadState_GetUnchecked() : _PyThreadState_UncheckedGet();
    if (running != PyGILState_GetThisThreadState())
        return Py_AddPendingCall(follow_layers_later, NULL) == 0;
    return !PyErr_Occurred() && follow_layers();
}

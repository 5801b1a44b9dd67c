// A back end knows only its rank in the group. The group's name and members are the arguments of
// the Python function that is making it.
#include <stdio.h>
#include <stdlib.h>

#include "agent/api/source_api.h"
#include "bare/hash.h"
#include "bare/text.h"
#include "sources/torch/tool/python.h"
#include "sources/torch/tool_api.h"

// Factories and wrappers lie between that function and the back end.
#define MOST_FRAMES 8

static object *locals_of_maker(void)
{
    object *frame = PyEval_GetFrame();
    Py_IncRef(frame);
    for (int depth = 0; frame && depth < MOST_FRAMES; depth++) {
        OWNED object *own = frame, *code = attribute_of(own, "f_code"),
                     *name = attribute_of(code, "co_name");
        if (text_equal(text_of(name), "_new_process_group_helper"))
            return attribute_of(own, "f_locals");
        frame = attribute_of(own, "f_back");
    }
    Py_DecRef(frame);
    return NULL;
}

static bool describe(struct group_facts *facts)
{
    OWNED object *locals = locals_of_maker(), *members = item_of(locals, "global_ranks_in_group"),
                 *name = item_of(locals, "group_name");
    // The whole job has an empty list.
    ssize_t count = members && name ? PyObject_Size(members) : -1;
    if (count && count != facts->size)
        return false;
    for (int i = 0; i < facts->size; i++) {
        OWNED object *member = count ? PySequence_GetItem(members, i) : NULL;
        facts->world_ranks[i] = member ? (int)PyLong_AsLongLong(member) : i;
        if (PyErr_Occurred())
            return false;
    }
    snprintf(facts->name, sizeof facts->name, "%s", text_of(name));
    const char *port = getenv("MASTER_PORT");
    facts->job_hash = port ? hash_bytes(port, text_length(port)) : 0;
    facts->is_world = !count;
    return true;
}

EXPORTED describe_group_function kymo_torch_describe_group;
bool kymo_torch_describe_group(struct group_facts *facts)
{
    int gil = PyGILState_Ensure();
    bool is_described = !PyErr_Occurred();
    if (is_described) {
        is_described = describe(facts);
        PyErr_Clear();
    }
    PyGILState_Release(gil);
    return is_described;
}

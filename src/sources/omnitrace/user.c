// The user library: a table of callbacks, which lead to kymo if it is in the process.
#include "omnitrace/user.h"

#include "annotations.h"

// X(name, parameters, arguments)
// clang-format off
#define CALLBACKS(X)                                                \
    X(start_trace, (void), ())                                      \
    X(stop_trace, (void), ())                                       \
    X(start_thread_trace, (void), ())                               \
    X(stop_thread_trace, (void), ())                                \
    X(push_region, (const char *name), (name))                      \
    X(pop_region, (const char *name), (name))                       \
    X(progress, (const char *name), (name))                         \
    X(push_annotated_region, ANNOTATED, (name, annotations, count)) \
    X(pop_annotated_region, ANNOTATED, (name, annotations, count))  \
    X(annotated_progress, ANNOTATED, (name, annotations, count))
// clang-format on
#define ANNOTATED (const char *name, omnitrace_annotation_t *annotations, size_t count)

static omnitrace_user_callbacks_t table;

// The exporter does the switching, since regions and samples go on meanwhile.
#define SWITCH(name)                      \
    static int name(void)                 \
    {                                     \
        kymo_instant("omnitrace." #name); \
        return 0;                         \
    }
SWITCH(start_trace)
SWITCH(stop_trace)
SWITCH(start_thread_trace)
SWITCH(stop_thread_trace)

static int push_annotated_region(const char *name, omnitrace_annotation_t *annotations,
                                 size_t count)
{
    struct kymo_annotation ours[MOST_ANNOTATIONS];
    kymo_region_begin_with(name, ours, annotations_add(ours, 0, annotations, count));
    return 0;
}

static int pop_annotated_region(const char *name, omnitrace_annotation_t *annotations, size_t count)
{
    struct kymo_annotation ours[MOST_ANNOTATIONS];
    kymo_region_end_with(name, ours, annotations_add(ours, 0, annotations, count));
    return 0;
}

static int push_region(const char *name)
{
    kymo_region_begin(name);
    return 0;
}

static int pop_region(const char *name)
{
    kymo_region_end(name);
    return 0;
}

static int progress(const char *name)
{
    kymo_progress(name);
    return 0;
}

static int annotated_progress(const char *name, omnitrace_annotation_t *annotations, size_t count)
{
    (void)annotations, (void)count;
    return progress(name);
}

__attribute__((constructor)) static void bind(void)
{
#define OWN(name, parameters, arguments) name,
    if (kymo_present())
        table = (omnitrace_user_callbacks_t){CALLBACKS(OWN)};
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ENTRY(name, parameters, arguments)                              \
    int omnitrace_user_##name parameters                                \
    {                                                                   \
        return !table.name            ? OMNITRACE_USER_ERROR_NO_BINDING \
               : table.name arguments ? OMNITRACE_USER_ERROR_INTERNAL   \
                                      : OMNITRACE_USER_SUCCESS;         \
    }
CALLBACKS(ENTRY)
// NOLINTEND(bugprone-macro-parentheses)

int omnitrace_user_configure(omnitrace_user_configure_mode_t mode,
                             omnitrace_user_callbacks_t callbacks,
                             omnitrace_user_callbacks_t *previous)
{
    if ((unsigned)mode >= OMNITRACE_USER_CONFIGURE_MODE_LAST)
        return OMNITRACE_USER_ERROR_INVALID_CATEGORY;
    if (previous)
        *previous = table;
#define MERGE(name, parameters, arguments)                                             \
    table.name = mode == OMNITRACE_USER_INTERSECT_CONFIG                               \
                     ? (table.name == callbacks.name ? table.name : NULL)              \
                 : mode == OMNITRACE_USER_UNION_CONFIG && !callbacks.name ? table.name \
                                                                          : callbacks.name;
    CALLBACKS(MERGE)
    return OMNITRACE_USER_SUCCESS;
}

int omnitrace_user_get_callbacks(omnitrace_user_callbacks_t *callbacks)
{
    if (callbacks)
        *callbacks = table;
    return callbacks ? OMNITRACE_USER_SUCCESS : OMNITRACE_USER_ERROR_BAD_VALUE;
}

const char *omnitrace_user_error_string(int error)
{
    static const char *const texts[] = {"Success", "No profiler is loaded", "A value is not valid",
                                        "There is no such mode", "A callback failed"};
    return error >= 0 && error < OMNITRACE_USER_ERROR_LAST ? texts[error]
                                                           : "There is no such error";
}

// The runtime library. It makes the loader bring in the agent, and marks the run as one for
// src/omnitrace.
#include <stdbool.h>

#include "annotations.h"

__asm__(".pushsection .note.kymo, \"a\", %note\n"
        ".balign 4\n"
        ".long 5, 2f - 1f, 3\n" // NOTE_SETTINGS
        ".asciz \"kymo\"\n"
        ".balign 4\n"
        "1: .asciz \"#omnitrace\\n\"\n"
        "2: .balign 4\n"
        ".popsection");

#define EXPORTED(name, parameters)    \
    void omnitrace_##name parameters; \
    void omnitrace_##name parameters

EXPORTED(push_category_region, (omnitrace_category_t category, const char *name,
                                omnitrace_annotation_t *annotations, size_t count))
{
    struct kymo_annotation ours[MOST_ANNOTATIONS] = {
        kymo_string("omnitrace.category", category == OMNITRACE_CATEGORY_PYTHON ? "python"
                                          : category == OMNITRACE_CATEGORY_HOST ? "host"
                                                                                : "user")};
    kymo_region_begin_with(name, ours, annotations_add(ours, 1, annotations, count));
}

EXPORTED(pop_category_region, (omnitrace_category_t category, const char *name,
                               omnitrace_annotation_t *annotations, size_t count))
{
    struct kymo_annotation ours[MOST_ANNOTATIONS];
    (void)category;
    kymo_region_end_with(name, ours, annotations_add(ours, 0, annotations, count));
}

EXPORTED(push_trace, (const char *name))
{
    omnitrace_push_category_region(OMNITRACE_CATEGORY_HOST, name, NULL, 0);
}

EXPORTED(pop_trace, (const char *name))
{
    kymo_region_end(name);
}

EXPORTED(push_region, (const char *name))
{
    kymo_region_begin(name);
}

EXPORTED(pop_region, (const char *name))
{
    kymo_region_end(name);
}

EXPORTED(progress, (const char *name))
{
    kymo_progress(name);
}

EXPORTED(annotated_progress, (const char *name, omnitrace_annotation_t *annotations, size_t count))
{
    (void)annotations, (void)count;
    kymo_progress(name);
}

// Recording has begun as the library was loaded, and the files are written when the process ends.
EXPORTED(init, (const char *mode, bool is_rewritten, const char *program))
{
    (void)mode, (void)is_rewritten, (void)program;
}

EXPORTED(finalize, (void))
{
    kymo_stop();
}

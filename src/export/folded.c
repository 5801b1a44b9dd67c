// One line for each call path: its functions, separated by semicolons, and its CPU time in
// microseconds.
#include <inttypes.h>

#include "analysis/summaries/attribution.h"
#include "export/exporters.h"

struct folding {
    const struct profile *profile;
    struct strings paths;
    id_vec functions;
    number_vec cpu_ns; // by path
};

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct folding *work = context;
    SCOPED_BUFFER(path);
    stack_with_python(work->profile, stack, &work->functions);
    VEC_EACH (function, work->functions) {
        if (path.count)
            buffer_fixed(&path, ';', 1);
        for (const char *at = work->profile->functions.items[*function].name; *at; at++)
            buffer_fixed(&path, *at == ';' || *at == '\n' ? ':' : (uint8_t)*at, 1);
    }
    *VEC_REACH(work->cpu_ns, strings_add(&work->paths, buffer_text(&path))) +=
        stack->weight->cpu_ns;
}

struct error *export_folded(struct export_request *request)
{
    struct folding work = {0};
    TRY(export_request_profile(request, &work.profile));
    profile_each_stack(work.profile, take_stack, &work);
    VEC_FREE(work.functions);
    for (size_t id = 1; id < work.cpu_ns.count; id++)
        if (work.cpu_ns.items[id] >= NS_PER_US)
            fprintf(request->out, "%s %" PRIu64 "\n", strings_text(&work.paths, id),
                    work.cpu_ns.items[id] / NS_PER_US);
    strings_free(&work.paths);
    VEC_FREE(work.cpu_ns);
    return NULL;
}

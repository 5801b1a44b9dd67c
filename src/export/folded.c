// One line for each call path: its functions, separated by semicolons, and its time in
// microseconds, on a CPU or on a device.
#include <inttypes.h>

#include "analysis/gpu/launches.h"
#include "export/exporters.h"

struct folding {
    const struct profile *profile;
    struct strings paths;
    id_vec functions;
    number_vec ns; // by path
};

static void add_path(struct folding *work, const id_vec *functions, uint64_t ns)
{
    SCOPED_BUFFER(path);
    VEC_EACH (function, *functions) {
        if (path.count)
            buffer_fixed(&path, ';', 1);
        for (const char *at = work->profile->functions.items[*function].name; *at; at++)
            buffer_fixed(&path, *at == ';' || *at == '\n' ? ':' : (uint8_t)*at, 1);
    }
    *VEC_REACH(work->ns, strings_add(&work->paths, buffer_text(&path))) += ns;
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct folding *work = context;
    stack_with_python(work->profile, stack, &work->functions);
    add_path(work, &work->functions, stack->weight->cpu_ns);
}

static void take_launch(void *work, const struct launched_work *launch)
{
    add_path(work, &launch->functions, launch->work->durations.sum_ns);
}

static struct error *write_paths(struct export_request *request, bool of_devices)
{
    struct folding work = {0};
    TRY(export_request_profile(request, &work.profile));
    if (of_devices)
        profile_each_launch(work.profile, take_launch, &work);
    else
        profile_each_stack(work.profile, take_stack, &work);
    VEC_FREE(work.functions);
    for (size_t id = 1; id < work.ns.count; id++)
        if (work.ns.items[id] >= NS_PER_US)
            fprintf(request->out, "%s %" PRIu64 "\n", strings_text(&work.paths, id),
                    work.ns.items[id] / NS_PER_US);
    strings_free(&work.paths);
    VEC_FREE(work.ns);
    return NULL;
}

struct error *export_folded(struct export_request *request)
{
    return write_paths(request, false);
}

struct error *export_gpu_folded(struct export_request *request)
{
    return write_paths(request, true);
}

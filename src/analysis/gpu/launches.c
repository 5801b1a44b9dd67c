#include "analysis/gpu/launches.h"

#include <ctype.h>
#include <inttypes.h>

#include "analysis/summaries/frames.h"
#include "bare/text.h"

static const struct known_function *
function_of_frame(const struct profile *profile, const struct profile_part *part, uint32_t frame)
{
    return &profile->functions.items[part->functions[frame_at(part->catalog, frame)->function]];
}

// nvcc links the runtime into the program, so there it is known only by its names.
static bool is_of_runtime(const struct known_function *function)
{
    static const char *const modules[] = {"libcuda",      "libcupti",      "libamdhip",
                                          "libhsa",       "libOpenCL",     "libkymo",
                                          "libroctracer", "librocprofiler"},
                             *const names[] = {"__cuda", "libcudart_static", "cudart::"};
    const char *rest = text_after(function->name, "cuda");
    bool is = strstr(function->name, "__device_stub") ||
              (rest && isupper((unsigned char)*rest) &&
               (!function->file || strstr(function->file, "cuda_runtime")));
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        is |= text_after(function->module, modules[i]) != NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        is |= text_after(function->name, names[i]) != NULL;
    return is;
}

static const char *without_result(const char *name)
{
    return text_after(name, "void ") ? text_after(name, "void ") : name;
}

// For each kernel, the compiler makes a function of the same name that only launches it.
static bool is_stub_of(const struct known_function *function, const char *kernel)
{
    const char *rest = text_after(without_result(kernel), without_result(function->bare_name));
    return function->kind == FUNCTION_CODE && rest && (!*rest || *rest == '(');
}

// `kernel` is NULL unless it may have a stub.
static struct user_place find_place(const struct profile *profile, const struct profile_part *part,
                                    uint64_t stack, const char *kernel, id_vec *frames)
{
    frames_of_stack(part->catalog, stack, frames);
    size_t all = frames->count;
    for (size_t i = all; i--;) {
        const struct known_function *function = function_of_frame(profile, part, frames->items[i]);
        if (is_of_runtime(function))
            frames->count = i;
        else if (function->relevance > RELEVANCE_UNNAMED)
            break;
    }
    if (kernel && frames->count > 1 &&
        is_stub_of(function_of_frame(profile, part, VEC_LAST(*frames)), kernel))
        frames->count--;
    return user_place_outside(profile, part, stack, all - frames->count);
}

struct user_place runtime_call_place(const struct profile *profile, const struct profile_part *part,
                                     uint64_t stack, id_vec *frames)
{
    return find_place(profile, part, stack, NULL, frames);
}

static bool is_launched(const struct profile_part *part, const struct work_total *work)
{
    return work->kind != OPERATION_RANGE && work->durations.count &&
           part->filter->tracks[work->track];
}

void profile_each_launch(const struct profile *profile,
                         void (*take)(void *context, const struct launched_work *), void *context)
{
    struct launched_work launch = {0};
    VEC_EACH (part, profile->parts) {
        VEC_EACH (work, part->totals.works) {
            if (!is_launched(part, work))
                continue;
            uint32_t function = part->functions[work->function];
            const char *api =
                catalog_text(part->catalog, track_at(part->catalog, work->track)->api);
            bool has_stub = work->kind == OPERATION_KERNEL && !text_equal(api, "opencl");
            launch.part = part;
            launch.work = work;
            launch.place = find_place(profile, part, work->stack,
                                      has_stub ? profile->functions.items[function].name : NULL,
                                      &launch.frames);
            launch.functions.count = 0;
            VEC_EACH (frame, launch.frames)
                VEC_PUSH(launch.functions,
                         part->functions[frame_at(part->catalog, *frame)->function]);
            VEC_PUSH(launch.functions, function);
            take(context, &launch);
        }
    }
    VEC_FREE(launch.frames);
    VEC_FREE(launch.functions);
}

bool profile_has_launches(const struct profile *profile)
{
    VEC_EACH (part, profile->parts)
        VEC_EACH (work, part->totals.works)
            if (is_launched(part, work))
                return true;
    return false;
}

struct flaming {
    struct flame *flame;
    struct profile profile;
};

static void add_to_flame(void *context, const struct launched_work *launch)
{
    struct flaming *flaming = context;
    flame_add_stack(flaming->flame, &flaming->profile, &launch->functions,
                    launch->work->durations.sum_ns);
}

// MPI launches kernels too.
void flame_add_launches(struct flame *flame, const struct profile *profile)
{
    struct flaming flaming = {.flame = flame, .profile = *profile};
    flaming.profile.ends_stacks_at_mpi = false;
    profile_each_launch(profile, add_to_flame, &flaming);
}

char *place_text(const struct profile *profile, struct user_place place)
{
    const char *name = place.function ? profile->functions.items[place.function].name : "";
    return place.file
               ? text_format("%s (%s:%" PRIu64 ")", name, text_base_name(place.file), place.line)
               : text_copy(name);
}

char *frames_text(const struct profile *profile, const struct profile_part *part,
                  const id_vec *frames)
{
    SCOPED_BUFFER(text);
    VEC_EACH (frame, *frames)
        buffer_print(&text, text.count ? ";%s" : "%s",
                     function_of_frame(profile, part, *frame)->name);
    return text_copy(buffer_text(&text));
}

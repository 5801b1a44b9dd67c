#include "export/otf2/contexts.h"

#include "analysis/summaries/frames.h"
#include "export/otf2/mpi_calls.h"

// Keeps deep recursion from taking the square of its depth.
#define MOST_CALLERS_TRIED 64

static const struct paradigm {
    const char *source, *name;
    OTF2_Paradigm paradigm;
    OTF2_ParadigmClass kind;
} paradigms[] = {
    {SOURCE_MPI, "MPI", OTF2_PARADIGM_MPI, OTF2_PARADIGM_CLASS_PROCESS},
    {SOURCE_SHMEM, "OpenSHMEM", OTF2_PARADIGM_SHMEM, OTF2_PARADIGM_CLASS_PROCESS},
    {SOURCE_OPENMP, "OpenMP", OTF2_PARADIGM_OPENMP, OTF2_PARADIGM_CLASS_THREAD_FORK_JOIN},
    {"pthread", "Pthread", OTF2_PARADIGM_PTHREAD, OTF2_PARADIGM_CLASS_THREAD_CREATE_WAIT},
    {"cuda", "CUDA", OTF2_PARADIGM_CUDA, OTF2_PARADIGM_CLASS_ACCELERATOR},
    {"hip", "HIP", OTF2_PARADIGM_HIP, OTF2_PARADIGM_CLASS_ACCELERATOR},
    {"opencl", "OpenCL", OTF2_PARADIGM_OPENCL, OTF2_PARADIGM_CLASS_ACCELERATOR},
    {"kokkos", "Kokkos", OTF2_PARADIGM_KOKKOS, OTF2_PARADIGM_CLASS_ACCELERATOR},
};

struct region {
    const char *name, *file, *module;
    uint64_t line;
    OTF2_RegionRole role;
    OTF2_Paradigm paradigm;
};

void otf2_contexts_begin(struct otf2_contexts *contexts, struct otf2_archive *archive)
{
    *contexts = (struct otf2_contexts){.archive = archive};
    VEC_ADD(contexts->nodes);
}

void otf2_contexts_forget_functions(struct otf2_contexts *contexts)
{
    map_free(&contexts->by_function);
}

void otf2_contexts_free(struct otf2_contexts *contexts)
{
    VEC_FREE(contexts->nodes);
    VEC_FREE(contexts->frame_names);
    VEC_FREE(contexts->frames);
    map_free(&contexts->regions);
    map_free(&contexts->places);
    map_free(&contexts->children);
    map_free(&contexts->paradigms);
    map_free(&contexts->by_function);
}

void otf2_define_paradigm(struct otf2_contexts *contexts, OTF2_Paradigm paradigm)
{
    for (size_t i = 0; i < COUNT_OF(paradigms); i++)
        if (paradigms[i].paradigm == paradigm && !map_get(&contexts->paradigms, paradigm))
            OTF2_DEFINE(contexts->archive, Paradigm, paradigm,
                        otf2_string(contexts->archive, paradigms[i].name), paradigms[i].kind);
    map_put(&contexts->paradigms, paradigm, true);
}

// All captures share a region that they describe alike.
static uint32_t region_add(struct otf2_contexts *contexts, struct region region)
{
    struct otf2_archive *archive = contexts->archive;
    uint32_t name = otf2_string(archive, region.name), file = otf2_string(archive, region.file),
             module = otf2_string(archive, region.module), line = (uint32_t)region.line;
    const uint32_t traits[] = {name, file, module, line, region.role, region.paradigm};
    uint64_t key = hash_bytes(traits, sizeof traits), known = map_get(&contexts->regions, key);
    if (known)
        return (uint32_t)known - 1;
    uint32_t id = (uint32_t)contexts->frame_names.count;
    map_put(&contexts->regions, key, id + 1);
    VEC_PUSH(contexts->frame_names,
             text_after(region.name, "PMPI_") ? otf2_string(archive, region.name + 1) : name);
    otf2_define_paradigm(contexts, region.paradigm);
    OTF2_DEFINE(archive, Region, id, name, name, module, region.role, region.paradigm,
                OTF2_REGION_FLAG_NONE, file, line, 0);
    return id;
}

static OTF2_Paradigm paradigm_of(const char *source, OTF2_Paradigm otherwise)
{
    for (size_t i = 0; i < COUNT_OF(paradigms); i++)
        if (text_equal(source, paradigms[i].source))
            return paradigms[i].paradigm;
    return otherwise;
}

static void classify(struct region *region, const struct function_item *function,
                     const char *source)
{
    bool is_code = function->kind == FUNCTION_CODE || function->kind == FUNCTION_PYTHON;
    region->role = text_equal(source, SOURCE_IO)     ? OTF2_REGION_ROLE_FILE_IO
                   : function_is_hooked(function)    ? OTF2_REGION_ROLE_WRAPPER
                   : function->kind == FUNCTION_LOOP ? OTF2_REGION_ROLE_LOOP
                   : is_code                         ? OTF2_REGION_ROLE_FUNCTION
                                                     : OTF2_REGION_ROLE_CODE;
    region->paradigm =
        paradigm_of(source, function_is_hooked(function)            ? OTF2_PARADIGM_NONE
                            : region->role == OTF2_REGION_ROLE_CODE ? OTF2_PARADIGM_USER
                                                                    : OTF2_PARADIGM_COMPILER);
    if (region->paradigm != OTF2_PARADIGM_MPI)
        return;
    region->role = otf2_mpi_role(region->name);
    // Scalasca tells the calls of MPI by this.
    if (text_after(region->name, "MPI_"))
        region->file = "MPI";
}

static uint32_t region_of(struct otf2_contexts *contexts, uint64_t id, bool is_sampled)
{
    uint64_t known = map_get(&contexts->by_function, key_pair(id, is_sampled));
    if (known)
        return (uint32_t)known - 1;
    const struct catalog *catalog = &contexts->archive->capture->catalog;
    const struct function_item *function = function_at(catalog, id);
    struct region region = {.name = catalog_text(catalog, function->name),
                            .file = catalog_text(catalog, function->file),
                            .module = function_module_name(catalog, id),
                            .line = function->line,
                            .role = OTF2_REGION_ROLE_FUNCTION,
                            .paradigm = OTF2_PARADIGM_SAMPLING};
    if (!is_sampled)
        classify(&region, function, catalog_text(catalog, function->source));
    uint32_t added = region_add(contexts, region);
    map_put(&contexts->by_function, key_pair(id, is_sampled), added + 1);
    return added;
}

static OTF2_SourceCodeLocationRef place_of(struct otf2_contexts *contexts,
                                           const struct frame_item *frame)
{
    struct otf2_archive *archive = contexts->archive;
    uint32_t file = otf2_string(archive, catalog_text(&archive->capture->catalog, frame->file)),
             line = (uint32_t)frame->line;
    uint64_t id = map_get(&contexts->places, key_pair(file, line));
    if (!id) {
        map_put(&contexts->places, key_pair(file, line), id = contexts->places.count + 1);
        OTF2_DEFINE(archive, SourceCodeLocation, (uint32_t)id - 1, file, line);
    }
    return (uint32_t)id - 1;
}

static uint32_t child_at(struct otf2_contexts *contexts, uint32_t parent, uint32_t region,
                         OTF2_SourceCodeLocationRef place)
{
    uint64_t key = hash_word(hash_word(key_pair(parent, region)) + place);
    uint32_t id = (uint32_t)map_get(&contexts->children, key);
    if (id)
        return id;
    map_put(&contexts->children, key, id = (uint32_t)contexts->nodes.count);
    VEC_PUSH(
        contexts->nodes,
        {.parent = parent, .region = region, .depth = contexts->nodes.items[parent].depth + 1});
    OTF2_DEFINE(contexts->archive, CallingContext, otf2_context_ref(id), region, place,
                otf2_context_ref(parent));
    return id;
}

static uint32_t child_of(struct otf2_contexts *contexts, uint32_t parent, uint32_t region)
{
    return child_at(contexts, parent, region, OTF2_UNDEFINED_SOURCE_CODE_LOCATION);
}

uint32_t otf2_context_of_call(struct otf2_contexts *contexts, uint32_t parent, uint32_t function)
{
    return child_of(contexts, parent, region_of(contexts, function, false));
}

static uint32_t region_named(struct otf2_contexts *contexts, const char *name, OTF2_RegionRole role,
                             OTF2_Paradigm paradigm)
{
    return region_add(
        contexts, (struct region){
                      .name = name, .file = "", .module = "", .role = role, .paradigm = paradigm});
}

uint32_t otf2_context_named(struct otf2_contexts *contexts, uint32_t parent, const char *name)
{
    return child_of(contexts, parent,
                    region_named(contexts, name, OTF2_REGION_ROLE_ARTIFICIAL, OTF2_PARADIGM_NONE));
}

uint32_t otf2_context_of_work(struct otf2_contexts *contexts, uint32_t function,
                              uint64_t operation_kind, const char *api)
{
    const struct catalog *catalog = &contexts->archive->capture->catalog;
    OTF2_RegionRole role = operation_kind == OPERATION_KERNEL ? OTF2_REGION_ROLE_FUNCTION
                           : operation_kind == OPERATION_COPY ? OTF2_REGION_ROLE_DATA_TRANSFER
                                                              : OTF2_REGION_ROLE_CODE;
    return child_of(contexts, 0,
                    region_named(contexts,
                                 catalog_text(catalog, function_at(catalog, function)->name), role,
                                 paradigm_of(api, OTF2_PARADIGM_USER)));
}

// How many frames there are up to the innermost one of that region; 0 if it has none.
static size_t frames_up_to(const struct otf2_contexts *contexts, uint32_t region)
{
    const uint32_t *names = contexts->frame_names.items;
    size_t count = contexts->frames.count;
    while (count && names[contexts->frames.items[count - 1]] != names[region])
        count--;
    return count;
}

// A traced function is not on the stack if it is a region, or has left by a tail jump.
static size_t frames_covered(const struct otf2_contexts *contexts, uint32_t context)
{
    const struct otf2_context *node = &contexts->nodes.items[context];
    size_t count = 0;
    for (int tried = 0; node->parent && !count && tried < MOST_CALLERS_TRIED; tried++) {
        count = frames_up_to(contexts, node->region);
        node = &contexts->nodes.items[node->parent];
    }
    return count;
}

uint32_t otf2_context_of_stack(struct otf2_contexts *contexts, uint32_t parent, uint64_t stack,
                               uint32_t callee, uint32_t *with_line)
{
    const struct catalog *catalog = &contexts->archive->capture->catalog;
    frames_of_stack(catalog, stack, &contexts->frames);
    const struct frame_item *innermost =
        frame_at(catalog, contexts->frames.count ? VEC_LAST(contexts->frames) : 0);
    VEC_EACH (frame, contexts->frames)
        *frame = region_of(contexts, frame_at(catalog, *frame)->function, true);
    size_t with_callee = callee ? frames_up_to(contexts, region_of(contexts, callee, false)) : 0;
    if (with_callee)
        contexts->frames.count = with_callee - 1;
    uint32_t context = parent;
    for (size_t i = frames_covered(contexts, parent); i < contexts->frames.count; i++)
        context = child_of(contexts, context, contexts->frames.items[i]);
    const struct otf2_context node = contexts->nodes.items[context];
    bool has_line = with_line && innermost->line &&
                    contexts->frame_names.items[node.region] ==
                        contexts->frame_names.items[VEC_LAST(contexts->frames)];
    if (with_line)
        *with_line =
            has_line ? child_at(contexts, node.parent, node.region, place_of(contexts, innermost))
                     : context;
    return context;
}

uint32_t otf2_context_novelty(const struct otf2_contexts *contexts, uint32_t context,
                              uint32_t other)
{
    const struct otf2_context *nodes = contexts->nodes.items;
    uint32_t count = 0;
    while (context != other) {
        if (nodes[other].depth > nodes[context].depth) {
            other = nodes[other].parent;
        } else {
            context = nodes[context].parent;
            count++;
        }
    }
    return count;
}

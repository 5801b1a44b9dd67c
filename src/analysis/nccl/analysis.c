#include "analysis/nccl/analysis.h"

#include <inttypes.h>

#include "analysis/summaries/excerpt.h"

// The times in which a device computed: in order, and apart.
struct busy_time {
    uint64_t start_ns, end_ns;
    uint64_t before_ns; // the length of all earlier ones
};

typedef VEC(struct busy_time) busy_time_vec;

static uint64_t device_key(const struct profile *profile, uint32_t capture, uint32_t track)
{
    const struct track_item *queue = track_at(profile->parts.items[capture].catalog, track);
    return hash_word(key_pair(capture, queue->parent)) ^ queue->command;
}

static uint32_t device_of(struct nccl_analysis *nccl, struct map *index,
                          const struct profile *profile, const struct nccl_kernel *kernel)
{
    const struct profile_part *part = &profile->parts.items[kernel->capture];
    const struct track_item *queue = track_at(part->catalog, kernel->track);
    uint64_t key = device_key(profile, kernel->capture, kernel->track);
    if (!map_get(index, key)) {
        VEC_PUSH(nccl->devices, {.part = part,
                                 .process = track_at(part->catalog, queue->parent),
                                 .process_track = (uint32_t)queue->parent,
                                 .name = catalog_text(part->catalog, queue->command)});
        map_put(index, key, nccl->devices.count);
    }
    struct nccl_device *device = &nccl->devices.items[map_get(index, key) - 1];
    if (device->process->ranks) {
        device->rank = (uint32_t)device->process->rank;
    } else if (kernel->members > device->rank_members) {
        device->rank = kernel->rank;
        device->rank_members = kernel->members;
    }
    return (uint32_t)(device - nccl->devices.items);
}

static int start_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct busy_time *)a)->start_ns,
                    ((const struct busy_time *)b)->start_ns);
}

static void join_times(busy_time_vec *times)
{
    VEC_SORT(*times, start_order);
    size_t kept = 0;
    VEC_EACH (time, *times) {
        struct busy_time *last = kept ? &times->items[kept - 1] : NULL;
        if (last && time->start_ns <= last->end_ns) {
            last->end_ns = MAX(last->end_ns, time->end_ns);
            continue;
        }
        time->before_ns = last ? last->before_ns + last->end_ns - last->start_ns : 0;
        times->items[kept++] = *time;
    }
    times->count = kept;
}

static uint64_t busy_until(const busy_time_vec *times, uint64_t ns)
{
    size_t rank = VEC_RANK(*times, start_ns, ns);
    const struct busy_time *last = rank ? &times->items[rank - 1] : NULL;
    return last ? last->before_ns + MIN(ns, last->end_ns) - last->start_ns : 0;
}

static uint64_t exposed_between(const busy_time_vec *times, uint64_t from_ns, uint64_t to_ns)
{
    return to_ns - from_ns - (busy_until(times, to_ns) - busy_until(times, from_ns));
}

void nccl_figures_add(struct nccl_figures *figures, const struct nccl_analysis *nccl, size_t index)
{
    const struct nccl_kernel *kernel = &nccl->kernels.items[index];
    const struct nccl_kernel_use *use = &nccl->uses[index];
    figures->kernels += weighed(1, use->weight, kernel->start_ns);
    figures->calls += weighed(kernel->calls, use->weight, kernel->start_ns);
    figures->bytes += weighed(kernel->bytes, use->weight, kernel->start_ns);
    figures->unmatched +=
        weighed(!kernel->is_matched && !kernel->is_cut, use->weight, kernel->start_ns);
    figures->total_ns += use->total_ns;
    figures->wait_ns += use->wait_ns;
    figures->exposed_ns += use->exposed_ns;
    figures->exposed_wait_ns += use->exposed_wait_ns;
    struct nccl_flow *flow = &figures->flows[!kernel->is_matched];
    double weight = kernel->call && !kernel->is_cut ? use->weight : 0;
    flow->bytes += weight * (double)kernel->bytes;
    flow->bus_bytes += weight * (double)kernel->bus_bytes;
    flow->ns += weight * (double)(nccl_kernel_ns(kernel) - kernel->wait_ns);
}

// A kernel counts whole if it begins within the report's range.
static double weight_of(const struct excerpt *excerpt, const struct nccl_device *device,
                        uint64_t run_ns)
{
    const struct filter *filter = device->part->filter;
    uint64_t ns = capture_own_ns(device->part->capture, run_ns);
    return ns >= filter->from_ns && ns < filter->to_ns ? excerpt_weight(excerpt, run_ns) : 0;
}

static void add_part(struct nccl_kernel_use *use, const struct nccl_kernel *kernel,
                     const busy_time_vec *times, uint64_t from_ns, uint64_t to_ns, double weight)
{
    uint64_t release_ns = MIN(MAX(kernel->start_ns + kernel->wait_ns, from_ns), to_ns);
    use->total_ns += weighed(to_ns - from_ns, weight, from_ns);
    use->wait_ns += weighed(release_ns - from_ns, weight, from_ns);
    use->exposed_ns += weighed(exposed_between(times, from_ns, to_ns), weight, from_ns);
    use->exposed_wait_ns += weighed(exposed_between(times, from_ns, release_ns), weight, from_ns);
}

// Outside the pieces, neither its partners nor the kernels beside it are known.
static void add_pieces(struct nccl_kernel_use *use, const struct nccl_kernel *kernel,
                       const busy_time_vec *times, const struct excerpt *excerpt)
{
    for (size_t i = VEC_RANK(excerpt->pieces, end_ns, kernel->start_ns);
         i < excerpt->pieces.count && excerpt->pieces.items[i].start_ns < kernel->end_ns; i++) {
        const struct excerpt_piece *piece = &excerpt->pieces.items[i];
        add_part(use, kernel, times, MAX(piece->start_ns, kernel->start_ns),
                 MIN(piece->end_ns, kernel->end_ns), excerpt_weight(excerpt, piece->start_ns));
    }
}

// A kernel that outlasts a piece lacks the partners that came after that, and has waited for them.
// This holds only for a communicator all of whose members were recorded.
static void find_cut_kernels(struct nccl_analysis *nccl, const struct excerpt *excerpt)
{
    SCOPED(map_free) struct map is_recorded = {0};
    VEC_EACH (kernel, nccl->kernels)
        if (kernel->is_matched)
            map_put(&is_recorded, kernel->communicator, 1);
    VEC_EACH (kernel, nccl->kernels) {
        kernel->is_cut = !kernel->is_matched && kernel->has_communicator &&
                         map_get(&is_recorded, kernel->communicator) &&
                         !excerpt_has_moment(excerpt, kernel->end_ns);
        kernel->wait_ns = kernel->is_cut ? nccl_kernel_ns(kernel) : kernel->wait_ns;
    }
}

static void sum_kernels(struct nccl_analysis *nccl, const struct profile *profile,
                        const busy_time_vec *times)
{
    const struct excerpt *excerpt = profile_excerpt(profile);
    for (size_t i = 0; i < nccl->kernels.count; i++) {
        const struct nccl_kernel *kernel = &nccl->kernels.items[i];
        struct nccl_kernel_use *use = &nccl->uses[i];
        struct nccl_device *device = &nccl->devices.items[use->device];
        if (!device->part->filter->tracks[kernel->track])
            continue;
        use->weight = weight_of(excerpt, device, kernel->start_ns);
        if (excerpt_is_whole(excerpt) && use->weight > 0)
            add_part(use, kernel, &times[use->device], kernel->start_ns, kernel->end_ns, 1);
        else if (!excerpt_is_whole(excerpt))
            add_pieces(use, kernel, &times[use->device], excerpt);
        nccl_figures_add(&device->figures, nccl, i);
        nccl_figures_add(&nccl->figures, nccl, i);
        if (kernel->partner)
            nccl->devices.items[nccl->uses[kernel->partner - 1].device].caused_wait_ns +=
                use->exposed_wait_ns;
    }
}

static void analyse(struct nccl_analysis *nccl, const struct profile *profile)
{
    const struct excerpt *excerpt = profile_excerpt(profile);
    computation_vec computations = {0};
    SCOPED(map_free) struct map index = {0};
    nccl_read(&excerpt->run, &nccl->kernels, &computations);
    if (!excerpt_is_whole(excerpt))
        find_cut_kernels(nccl, excerpt);
    nccl->uses = NEW_ARRAY(struct nccl_kernel_use, nccl->kernels.count);
    for (size_t i = 0; i < nccl->kernels.count; i++)
        nccl->uses[i].device = device_of(nccl, &index, profile, &nccl->kernels.items[i]);
    SCOPED_MEMORY busy_time_vec *times = NEW_ARRAY(busy_time_vec, nccl->devices.count);
    VEC_EACH (computation, computations) {
        uint64_t place =
            map_get(&index, device_key(profile, computation->capture, computation->track));
        if (place)
            VEC_PUSH(times[place - 1],
                     {.start_ns = computation->start_ns, .end_ns = computation->end_ns});
    }
    VEC_FREE(computations);
    for (size_t i = 0; i < nccl->devices.count; i++)
        join_times(&times[i]);
    sum_kernels(nccl, profile, times);
    for (size_t i = 0; i < nccl->devices.count; i++) {
        struct nccl_device *device = &nccl->devices.items[i];
        nccl->chosen_devices += device->figures.kernels > 0;
        VEC_EACH (time, times[i])
            if (!excerpt_is_whole(excerpt) || weight_of(excerpt, device, time->start_ns) > 0)
                device->computing_ns += excerpt_widen(excerpt, time->start_ns, time->end_ns);
        VEC_FREE(times[i]);
    }
}

static void analysis_free(void *cached)
{
    struct nccl_analysis *nccl = cached;
    VEC_FREE(nccl->kernels);
    VEC_FREE(nccl->devices);
    free(nccl->uses);
    free(nccl);
}

const struct nccl_analysis *profile_nccl(const struct profile *profile)
{
    if (profile_cached(profile, CACHED_NCCL))
        return profile_cached(profile, CACHED_NCCL);
    struct nccl_analysis *nccl =
        profile_keep(profile, CACHED_NCCL, NEW(struct nccl_analysis), analysis_free);
    bool has_any = false;
    VEC_EACH (part, profile->parts)
        has_any = has_any || (part->totals.works.count && capture_has_nccl(part->capture));
    if (has_any)
        analyse(nccl, profile);
    return nccl;
}

const char *nccl_kernel_name(const struct profile *profile, const struct nccl_kernel *kernel)
{
    const struct profile_part *part = &profile->parts.items[kernel->capture];
    return kernel->call ? catalog_text(part->catalog, kernel->call)
                        : profile->functions.items[part->functions[kernel->function]].name;
}

const struct nccl_device *nccl_late_device(const struct nccl_analysis *nccl,
                                           const struct nccl_kernel *kernel)
{
    return kernel->wait_ns && kernel->partner
               ? &nccl->devices.items[nccl->uses[kernel->partner - 1].device]
               : NULL;
}

char *nccl_device_text(const struct nccl_analysis *nccl, const struct nccl_device *device)
{
    size_t of_process = 0;
    VEC_EACH (other, nccl->devices)
        of_process += other->process == device->process;
    return of_process > 1 ? text_format("rank %" PRIu32 " (%s)", device->rank, device->name)
                          : text_format("rank %" PRIu32, device->rank);
}

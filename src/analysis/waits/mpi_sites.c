#include "analysis/waits/mpi_sites.h"

#include "analysis/summaries/excerpt.h"
#include "analysis/waits/mpi_actions.h"

// MPI's slices do not nest, so a thread has one at most.
struct open_call {
    struct mpi_site_total sum; // no function outside MPI
    uint64_t start_ns;
};

struct site_sums {
    const struct profile_part *part;
    uint32_t capture;
    struct mpi_sources sources;
    uint64_t site, sent, received; // strings
    VEC(struct open_call) calls;   // by track
    mpi_site_total_vec totals;
    struct map index;
};

struct site_pass {
    const struct profile *profile;
    mpi_site_total_vec totals;
};

static uint64_t inside_ns(const struct profile_part *part, uint32_t track, uint64_t start_ns,
                          uint64_t end_ns)
{
    return pauses_recorded_ns(&part->totals.pauses, part->catalog, track,
                              MAX(start_ns, part->filter->from_ns),
                              MIN(end_ns, part->filter->to_ns));
}

static void close_call(struct site_sums *sums, struct open_call *call, uint64_t end_ns)
{
    struct mpi_site_total sum = call->sum;
    call->sum.function = 0;
    uint64_t ns = inside_ns(sums->part, sum.track, call->start_ns, end_ns);
    if (!ns && !inside_ns(sums->part, sum.track, call->start_ns, call->start_ns + 1))
        return;
    uint64_t key = hash_word(key_pair(sum.track, sum.function)) ^ sum.stack,
             place = map_get(&sums->index, key);
    if (!place) {
        VEC_PUSH(sums->totals, {.capture = sums->capture,
                                .track = sum.track,
                                .function = sum.function,
                                .stack = sum.stack});
        map_put(&sums->index, key, place = sums->totals.count);
    }
    struct mpi_site_total *total = &sums->totals.items[place - 1];
    total->calls++;
    total->total_ns += ns;
    total->sent_bytes += sum.sent_bytes;
    total->received_bytes += sum.received_bytes;
}

static void take_event(void *context, const struct event *event)
{
    struct site_sums *sums = context;
    const struct catalog *catalog = sums->part->catalog;
    if (event->kind != EVENT_BEGIN && event->kind != EVENT_END && event->kind != EVENT_DETAIL)
        return;
    struct open_call *call = VEC_REACH(sums->calls, event->track);
    if (event->kind == EVENT_BEGIN &&
        mpi_sources_have(sums->sources, function_at(catalog, event->id)->source))
        *call = (struct open_call){.sum = {.track = event->track, .function = event->id},
                                   .start_ns = event->ns};
    if (!call->sum.function || (event->kind != EVENT_DETAIL && event->id != call->sum.function))
        return;
    bool is_inside =
        event->ns >= sums->part->filter->from_ns && event->ns <= sums->part->filter->to_ns;
    struct argument argument;
    for (struct cursor in = cursor_over(event->arguments); argument_read(&in, &argument);) {
        if (argument.name == sums->site && argument.value < stack_count(catalog))
            call->sum.stack = (uint32_t)argument.value;
        call->sum.sent_bytes += is_inside && argument.name == sums->sent ? argument.value : 0;
        call->sum.received_bytes +=
            is_inside && argument.name == sums->received ? argument.value : 0;
    }
    if (event->kind == EVENT_END)
        close_call(sums, call, event->ns);
}

static struct event_sink begin_share(void *context, size_t capture)
{
    const struct profile_part *part = &((struct site_pass *)context)->profile->parts.items[capture];
    const struct strings *strings = &part->catalog->strings;
    struct mpi_sources sources = mpi_sources_of(part->catalog);
    if (!(sources.mpi | sources.shmem))
        return (struct event_sink){0};
    struct site_sums *sums = NEW(struct site_sums);
    *sums = (struct site_sums){.part = part,
                               .capture = (uint32_t)capture,
                               .sources = sources,
                               .site = strings_find(strings, ARG_SITE),
                               .sent = strings_find(strings, ARG_SENT),
                               .received = strings_find(strings, ARG_RECEIVED)};
    return (struct event_sink){.take = take_event, .context = sums, .take_calls = skip_calls};
}

static void end_share(void *context, UNUSED size_t capture, void *accumulator)
{
    struct site_sums *sums = accumulator;
    VEC_EACH (call, sums->calls) {
        uint64_t end_ns = track_at(sums->part->catalog, call->sum.track)->end_ns;
        if (call->sum.function)
            close_call(sums, call, end_ns ? end_ns : sums->part->capture->end_ns);
    }
    VEC_EACH (total, sums->totals)
        VEC_PUSH(((struct site_pass *)context)->totals, *total);
    VEC_FREE(sums->calls);
    VEC_FREE(sums->totals);
    map_free(&sums->index);
    free(sums);
}

static int total_order(const void *left, const void *right)
{
    const struct mpi_site_total *a = left, *b = right;
    int order = ORDER_OF(key_pair(a->capture, a->track), key_pair(b->capture, b->track));
    return order ? order
                 : ORDER_OF(key_pair(a->function, a->stack), key_pair(b->function, b->stack));
}

// For each thread and function of one capture: the sum of its sites, and the exact one.
struct site_scale {
    struct mpi_site_total read, whole;
};

typedef VEC(struct site_scale) site_scale_vec;

static struct site_scale *scale_of(site_scale_vec *scales, struct map *index, uint32_t capture,
                                   uint32_t track, uint32_t function)
{
    uint64_t key = hash_word(key_pair(track, function)) + capture;
    if (!map_get(index, key)) {
        VEC_PUSH(*scales, {.whole = {.capture = capture, .track = track, .function = function}});
        map_put(index, key, scales->count);
    }
    return &scales->items[map_get(index, key) - 1];
}

static void add_exact_totals(site_scale_vec *scales, struct map *index,
                             const struct profile *profile, uint32_t capture)
{
    const struct profile_part *part = &profile->parts.items[capture];
    VEC_EACH (node, part->totals.nodes) {
        if (!function_is_mpi(&profile->functions.items[part->functions[node->function]]))
            continue;
        struct site_scale *scale = scale_of(scales, index, capture, node->track, node->function);
        scale->whole.calls += node->calls;
        scale->whole.total_ns += node->total_ns;
    }
    VEC_EACH (amount, part->totals.amounts) {
        const char *name = catalog_text(part->catalog, amount->name);
        uint32_t function = part_node(part, amount->node)->function;
        if (!function_is_mpi(&profile->functions.items[part->functions[function]]))
            continue;
        struct site_scale *scale = scale_of(scales, index, capture, amount->track, function);
        scale->whole.sent_bytes += text_equal(name, ARG_SENT) ? amount->total : 0;
        scale->whole.received_bytes += text_equal(name, ARG_RECEIVED) ? amount->total : 0;
    }
}

// Gives a site its share of what is left, and takes it off both sums.
static void take_share(uint64_t *site, uint64_t *read, uint64_t *whole)
{
    uint64_t share = *read ? (uint64_t)((__uint128_t)*whole * *site / *read) : 0;
    *read -= *site;
    *whole -= *site = share;
}

// The sites that were read share their function's exact totals. What none can have has no site.
static void scale_to_totals(mpi_site_total_vec *totals, const struct profile *profile)
{
    site_scale_vec scales = {0};
    SCOPED(map_free) struct map index = {0};
    for (uint32_t capture = 0; capture < profile->parts.count; capture++)
        add_exact_totals(&scales, &index, profile, capture);
    VEC_EACH (site, *totals) {
        struct mpi_site_total *read =
            &scale_of(&scales, &index, site->capture, site->track, site->function)->read;
        read->calls += site->calls;
        read->total_ns += site->total_ns;
        read->sent_bytes += site->sent_bytes;
        read->received_bytes += site->received_bytes;
    }
    VEC_EACH (site, *totals) {
        struct site_scale *sums =
            scale_of(&scales, &index, site->capture, site->track, site->function);
        take_share(&site->calls, &sums->read.calls, &sums->whole.calls);
        take_share(&site->total_ns, &sums->read.total_ns, &sums->whole.total_ns);
        take_share(&site->sent_bytes, &sums->read.sent_bytes, &sums->whole.sent_bytes);
        take_share(&site->received_bytes, &sums->read.received_bytes, &sums->whole.received_bytes);
    }
    VEC_EACH (sums, scales)
        if (sums->whole.calls || sums->whole.total_ns)
            VEC_PUSH(*totals, sums->whole);
    VEC_FREE(scales);
}

mpi_site_total_vec mpi_site_totals(const struct profile *profile)
{
    struct site_pass pass = {.profile = profile};
    const struct pass_consumer consumer = {
        .begin = begin_share, .end = end_share, .context = &pass};
    const struct excerpt *excerpt = profile_excerpt(profile);
    run_pass(&excerpt->run, (struct pass){.consumers = &consumer, .consumer_count = 1});
    VEC_SORT(pass.totals, total_order);
    if (!excerpt_is_whole(excerpt))
        scale_to_totals(&pass.totals, profile);
    return pass.totals;
}

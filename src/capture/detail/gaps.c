#include "capture/detail/gaps.h"

void stretches_unite(stretch_vec *stretches)
{
    VEC_SORT(*stretches, number_order);
    size_t count = 0;
    VEC_EACH (stretch, *stretches) {
        struct stretch *last = count ? &stretches->items[count - 1] : NULL;
        if (last && stretch->start_ns <= last->end_ns)
            last->end_ns = MAX(last->end_ns, stretch->end_ns);
        else if (stretch->start_ns < stretch->end_ns)
            stretches->items[count++] = *stretch;
    }
    stretches->count = count;
}

uint64_t stretches_overlap_ns(const stretch_vec *stretches, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t ns = 0;
    for (size_t i = VEC_RANK(*stretches, end_ns, from_ns);
         i < stretches->count && stretches->items[i].start_ns < to_ns; i++)
        ns += excess(MIN(to_ns, stretches->items[i].end_ns),
                     MAX(from_ns, stretches->items[i].start_ns));
    return ns;
}

stretch_vec capture_gaps(const struct capture *capture, enum detail_kind kind)
{
    stretch_vec gaps = {0};
    for (uint32_t id = 1; id < detail_count(&capture->catalog); id++) {
        const struct detail_item *item = detail_at(&capture->catalog, id);
        if (item->kind == kind)
            VEC_PUSH(gaps,
                     {.start_ns = MAX(item->start_ns, capture->start_ns),
                      .end_ns = MIN(item->end_ns ? item->end_ns : UINT64_MAX, capture->end_ns)});
    }
    stretches_unite(&gaps);
    return gaps;
}

stretch_vec capture_unread(const struct capture *capture)
{
    stretch_vec gaps = {0};
    const stretch_vec *read = capture->read_stretches;
    for (size_t i = 0; read && i <= read->count; i++)
        VEC_PUSH(gaps, {.start_ns = i ? read->items[i - 1].end_ns : capture->start_ns,
                        .end_ns = i < read->count ? read->items[i].start_ns : capture->end_ns});
    stretches_unite(&gaps);
    return gaps;
}

void stretches_take_over(stretch_vec *into, stretch_vec more)
{
    VEC_EACH (stretch, more)
        VEC_PUSH(*into, *stretch);
    VEC_FREE(more);
    stretches_unite(into);
}

bool capture_was_thinned(const struct capture *capture)
{
    for (uint32_t id = 1; id < detail_count(&capture->catalog); id++)
        if (detail_at(&capture->catalog, id)->kind == DETAIL_NONE)
            return true;
    return false;
}

uint64_t capture_gap_start_ns(const struct capture *capture, uint64_t ns)
{
    for (uint32_t id = 1; id < detail_count(&capture->catalog); id++) {
        const struct detail_item *item = detail_at(&capture->catalog, id);
        if (item->kind == DETAIL_NONE && item->start_ns <= ns &&
            (!item->end_ns || ns <= item->end_ns))
            return item->start_ns;
    }
    return UINT64_MAX;
}

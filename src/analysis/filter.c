#include "analysis/filter.h"

#include "base/patterns.h"

static bool list_matches(const text_vec *list, const patterns *compiled, uint64_t id,
                         const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        char *end;
        uint64_t number = strtoull(list->items[i], &end, 10);
        if (*end ? regexec(&compiled->items[i], name, 0, NULL, 0) == 0 : number == id)
            return true;
    }
    return !list->count;
}

static struct error *choose_tracks(struct filter *filter, const struct catalog *catalog,
                                   const struct settings *settings, bool *any)
{
    SCOPED(patterns_free) patterns processes = {0}, threads = {0};
    TRY(patterns_compile(&processes, &settings->process));
    TRY(patterns_compile(&threads, &settings->thread));
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        const char *name = catalog_text(catalog, track->name);
        if (track->kind == TRACK_THREAD)
            filter->tracks[id] = filter->tracks[track->parent] &&
                                 list_matches(&settings->thread, &threads, track->tid, name);
        else if (track->kind == TRACK_QUEUE)
            filter->tracks[id] = filter->tracks[track->parent];
        else
            filter->tracks[id] = track->kind != TRACK_PROCESS ||
                                 list_matches(&settings->process, &processes, track->pid, name);
        *any |= filter->tracks[id] &&
                track->kind == (settings->thread.count ? TRACK_THREAD : TRACK_PROCESS);
    }
    return NULL;
}

struct error *filters_make(struct filter **filters, const capture_vec *run,
                           const struct settings *settings)
{
    *filters = NEW_ARRAY(struct filter, run->count);
    if (settings->to && settings->to <= settings->from)
        return error_usage("--to must be later than --from");
    uint64_t run_start_ns = UINT64_MAX;
    VEC_EACH (capture, *run)
        run_start_ns = MIN(run_start_ns, capture->start_ns + capture->shift_ns);

    bool any = false;
    VEC_EACH (capture, *run) {
        if ((settings->from || settings->to) && fact_value(&capture->catalog, FACT_SUMMARY_ONLY))
            return error_usage(
                "%s was recorded with --summary-only, so it has no times to filter by",
                capture->path);
        struct filter *filter = &(*filters)[capture - run->items];
        uint64_t shift = capture->shift_ns, late_ns = capture->start_ns + shift - run_start_ns;
        filter->from_ns = MAX(capture->start_ns + excess(settings->from, late_ns),
                              fact_value(&capture->catalog, FACT_KEPT_FROM_NS));
        filter->to_ns =
            settings->to ? capture->start_ns + excess(settings->to, late_ns) : UINT64_MAX;
        filter->tracks = NEW_ARRAY(bool, track_count(&capture->catalog));
        TRY(choose_tracks(filter, &capture->catalog, settings, &any));
    }
    if (!any && (settings->process.count || settings->thread.count))
        return error_usage("no %s of this run matches; --view threads lists them",
                           settings->thread.count ? "thread" : "process");
    return NULL;
}

void filters_free(struct filter *filters, size_t count)
{
    for (size_t i = 0; filters && i < count; i++)
        free(filters[i].tracks);
    free(filters);
}

#include "analysis/summaries/filter.h"

#include <ctype.h>

#include "base/patterns.h"
#include "capture/epochs/summaries.h"
#include "capture/epochs/tallies.h"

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

// Each item of the list is a row of ranks and ranges, such as 0-7,16.
static struct error *match_rank(const text_vec *list, const struct track_item *process,
                                bool *matches)
{
    *matches = !list->count;
    VEC_EACH (item, *list) {
        char *at = *item;
        do {
            bool is_number = isdigit((unsigned char)*at);
            uint64_t first = strtoull(at, &at, 10), last = first;
            if (*at == '-' && isdigit((unsigned char)at[1]))
                last = strtoull(at + 1, &at, 10);
            if (!is_number || last < first || (*at && *at != ','))
                return error_usage("--rank: '%s' is not a list of ranks, such as 0-7,16", *item);
            *matches |= process->ranks && first <= process->rank && process->rank <= last;
        } while (*at++);
    }
    return NULL;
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
        bool is_of_rank = true;
        if (track->kind == TRACK_PROCESS)
            TRY(match_rank(&settings->rank, track, &is_of_rank));
        if (track->kind == TRACK_THREAD)
            filter->tracks[id] = filter->tracks[track->parent] &&
                                 list_matches(&settings->thread, &threads, track->tid, name);
        else if (track->kind == TRACK_QUEUE)
            filter->tracks[id] = filter->tracks[track->parent];
        else
            filter->tracks[id] =
                track->kind != TRACK_PROCESS ||
                (is_of_rank && list_matches(&settings->process, &processes, track->pid, name));
        *any |= filter->tracks[id] &&
                track->kind == (settings->thread.count ? TRACK_THREAD : TRACK_PROCESS);
    }
    return NULL;
}

struct error *filters_make(struct filter **filters, const struct run *run,
                           const struct settings *settings)
{
    *filters = NEW_ARRAY(struct filter, run->count);
    if (settings->to && settings->to <= settings->from)
        return error_usage("--to must be later than --from");
    uint64_t run_start_ns = UINT64_MAX;
    VEC_EACH (capture, *run)
        run_start_ns = MIN(run_start_ns, capture->start_ns + capture->calendar_shift_ns);

    // Tallies are by process.
    bool any = false, narrows_tallies = (settings->from || settings->to) && !settings->thread.count;
    VEC_EACH (capture, *run) {
        if ((settings->from || settings->to) && !capture->epochs.count &&
            fact_value(&capture->catalog, FACT_SUMMARY_ONLY))
            return error_usage(
                "%s was recorded with --summary-only, so it has no times to filter by",
                capture->path);
        struct filter *filter = &(*filters)[capture - run->items];
        uint64_t shift = capture->calendar_shift_ns,
                 late_ns = capture->start_ns + shift - run_start_ns;
        // Totals that stand in for the events are of the whole run.
        uint64_t kept_from_ns = fact_value(&capture->catalog, FACT_SUMMARY_ONLY)
                                    ? 0
                                    : fact_value(&capture->catalog, FACT_KEPT_FROM_NS);
        filter->from_ns = MAX(capture->start_ns + excess(settings->from, late_ns), kept_from_ns);
        filter->to_ns =
            settings->to ? capture->start_ns + excess(settings->to, late_ns) : UINT64_MAX;
        const struct filter asked = *filter;
        epochs_widen(capture, &filter->from_ns, &filter->to_ns);
        filter->early_ns = asked.from_ns - filter->from_ns;
        filter->late_ns = filter->to_ns - asked.to_ns;
        narrows_tallies &= epochs_can_narrow_tallies(capture, filter->from_ns, filter->to_ns);
        filter->tracks = NEW_ARRAY(bool, track_count(&capture->catalog));
        TRY(choose_tracks(filter, &capture->catalog, settings, &any));
    }
    for (size_t i = 0; i < run->count; i++)
        (*filters)[i].narrows_tallies = narrows_tallies;
    if (!any && filter_chooses_tracks(settings))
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

#include "omnitrace/analysis/run.h"

#include "omnitrace/analysis/selection.h"

// All processes that are no ranks share one key.
static uint64_t group_key(const struct track_item *process)
{
    return process->ranks ? process->rank : UINT64_MAX - 1;
}

static int rank_order(const void *left, const void *right)
{
    const struct omni_group *a = left, *b = right;
    return !a->ranks != !b->ranks ? !a->ranks - !b->ranks : ORDER_OF(a->rank, b->rank);
}

static void find_groups(struct omni_run *run, const struct run *captures, struct map *index)
{
    VEC_EACH (capture, *captures) {
        for (uint32_t id = 1; id < track_count(&capture->catalog); id++) {
            const struct track_item *track = track_at(&capture->catalog, id);
            if (track->kind != TRACK_PROCESS || map_get(index, group_key(track)))
                continue;
            VEC_PUSH(
                run->groups,
                {.pid = track->pid, .rank = track->ranks ? track->rank : 0, .ranks = track->ranks});
            map_put(index, group_key(track), 1);
        }
    }
    VEC_SORT(run->groups, rank_order);
    VEC_EACH (group, run->groups)
        map_put(index, group_key(&(struct track_item){.rank = group->rank, .ranks = group->ranks}),
                (uint64_t)(group - run->groups.items) + 1);
}

struct start {
    uint64_t ns;
    uint32_t track;
};

static void assign_tracks(struct omni_run *run, struct omni_part *part, const struct map *index)
{
    const struct catalog *catalog = &part->capture->catalog;
    VEC(struct start) starts = {0};
    for (uint32_t id = 0; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id),
                                *process = track->kind == TRACK_PROCESS
                                               ? track
                                               : track_at(catalog, track->parent);
        part->tracks[id].group = process->kind == TRACK_PROCESS
                                     ? (uint32_t)map_get(index, group_key(process)) - 1
                                     : ALL_GROUPS;
        if (track->kind == TRACK_PROCESS)
            run->groups.items[part->tracks[id].group].processes++;
        else if (track->kind == TRACK_THREAD && process->kind == TRACK_PROCESS)
            VEC_PUSH(starts, {.ns = track->start_ns, .track = id});
    }
    VEC_SORT(starts, number_order);
    VEC_EACH (start, starts)
        part->tracks[start->track].number =
            run->groups.items[part->tracks[start->track].group].threads++;
    VEC_FREE(starts);
}

// The run is constant, and labels are numbered as strings. So each part has strings of its own.
static struct capture *copy_with_own_strings(const struct capture *capture)
{
    struct capture *copy = NEW(struct capture);
    *copy = *capture;
    copy->catalog.strings = (struct strings){0};
    VEC_EACH (text, capture->catalog.strings.texts)
        strings_add(&copy->catalog.strings, *text);
    return copy;
}

void omni_run_make(struct omni_run *run, const struct run *captures,
                   const struct omni_settings *settings)
{
    *run = (struct omni_run){.settings = settings};
    SCOPED(map_free) struct map index = {0};

    find_groups(run, captures, &index);
    VEC_EACH (capture, *captures) {

        VEC_PUSH(run->parts,
                 {.capture = copy_with_own_strings(capture),
                  .tracks = NEW_ARRAY(struct omni_track, track_count(&capture->catalog))});
        assign_tracks(run, &VEC_LAST(run->parts), &index);
        if (*omni_text(settings, OMNI_SELECTED_REGIONS))
            omni_selection_find(&VEC_LAST(run->parts), omni_text(settings, OMNI_SELECTED_REGIONS));
    }
}

void omni_run_keep_groups(struct omni_run *run, const bool *keeps)
{
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, run->groups.count);
    uint32_t kept = 0;
    for (size_t i = 0; i < run->groups.count; i++) {
        places[i] = keeps[i] ? kept : NO_GROUP;
        if (keeps[i])
            run->groups.items[kept++] = run->groups.items[i];
    }
    run->groups.count = kept;
    VEC_EACH (part, run->parts)
        for (uint32_t id = 0; id < track_count(&part->capture->catalog); id++)
            if (part->tracks[id].group != ALL_GROUPS)
                part->tracks[id].group = places[part->tracks[id].group];
}

void omni_run_free(struct omni_run *run)
{
    VEC_EACH (part, run->parts) {
        for (uint32_t id = 0; id < track_count(&part->capture->catalog); id++)
            VEC_FREE(part->tracks[id].selected);
        free(part->tracks);
        strings_free(&part->capture->catalog.strings);
        free(part->capture);
    }
    VEC_FREE(run->parts);
    VEC_FREE(run->groups);
}

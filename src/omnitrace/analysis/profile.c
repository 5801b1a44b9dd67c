#include "omnitrace/analysis/profile.h"

#include <math.h>

#include "capture/operation.h"
#include "omnitrace/analysis/regions.h"

struct thread_rows {
    id_vec open;
    uint32_t outermost;
};

struct gathering {
    struct omni_profile *profile;
    const struct omni_part *part;
    struct thread_rows *threads;
    struct map labels, creations;
    bool is_timeline;
};

static uint32_t key_of(struct omni_tree *tree, struct omni_row row, bool is_unique)
{
    if (is_unique)
        return ++tree->key_count;
    uint64_t pair = key_pair(row.label, row.thread);
    uint32_t key = (uint32_t)map_get(&tree->keys, pair);
    if (!key)
        map_put(&tree->keys, pair, key = ++tree->key_count);
    return key;
}

uint32_t omni_tree_child(struct omni_tree *tree, uint32_t parent, struct omni_row row,
                         bool is_unique)
{
    VEC_REACH(tree->calls.nodes, 0);
    VEC_REACH(tree->rows, 0);
    uint32_t id = call_tree_child(&tree->calls, parent, key_of(tree, row, is_unique));
    if (id == tree->rows.count) {
        row.depth = parent ? tree->rows.items[parent].depth + 1 : 0;
        VEC_PUSH(tree->rows, row);
        VEC_REACH(tree->stats, (id + 1) * tree->width);
    }
    return id;
}

static bool enter_any(UNUSED void *list, UNUSED uint32_t row, UNUSED unsigned depth)
{
    return true;
}

static void put_before_others(void *context, uint32_t row)
{
    id_vec *list = context;
    list->items[--list->count] = row;
}

// The walk visits the newest sibling first, so the order in which it leaves rows is the reverse.
id_vec omni_tree_list(const struct omni_tree *tree)
{
    id_vec list = {0};
    if (tree->rows.count < 2)
        return list;
    VEC_REACH(list, tree->rows.count - 2);
    call_tree_walk(&tree->calls, enter_any, put_before_others, &list);
    list.count = tree->rows.count - 1;
    return list;
}

void omni_tree_free(struct omni_tree *tree)
{
    call_tree_free(&tree->calls);
    map_free(&tree->keys);
    VEC_FREE(tree->rows);
    VEC_FREE(tree->stats);
}

double omni_stats_variance(const struct omni_stats *stats, uint64_t laps)
{
    return laps > 1 ? fmax(stats->squares - stats->sum * stats->sum / (double)laps, 0) /
                          (double)(laps - 1)
                    : 0;
}

static struct omni_tree *tree_of(const struct gathering *work, enum component_source source,
                                 uint32_t track)
{
    uint32_t group = work->part->tracks[track].group;
    return &work->profile->trees[source][group == ALL_GROUPS ? 0 : group];
}

static uint32_t row_under(struct gathering *work, struct omni_tree *tree, uint32_t parent,
                          uint32_t track, uint32_t name)
{
    uint32_t label = (uint32_t)map_get(&work->labels, name);
    if (!label && name)
        map_put(&work->labels, name,
                label = strings_add(&work->profile->labels,
                                    catalog_text(&work->part->capture->catalog, name)));
    return omni_tree_child(
        tree, parent, (struct omni_row){.label = label, .thread = work->part->tracks[track].number},
        work->is_timeline);
}

static void add_values(struct omni_tree *tree, uint32_t row, uint32_t caller, const double *values,
                       bool is_new_lap)
{
    bool is_first = !omni_node(tree, row)->figures.calls;
    omni_node(tree, row)->figures.calls += is_new_lap || is_first;
    for (size_t i = 0; i < tree->width; i++) {
        struct omni_stats *stats = &omni_stats_of(tree, row)[i];
        *stats = (struct omni_stats){.sum = stats->sum + values[i],
                                     .min = is_first ? values[i] : fmin(stats->min, values[i]),
                                     .max = is_first ? values[i] : fmax(stats->max, values[i]),
                                     .squares = stats->squares + values[i] * values[i],
                                     .self = stats->self + values[i]};
        omni_stats_of(tree, caller)[i].self -= values[i];
    }
}

static uint64_t link_in(struct bytes arguments, enum argument_type type)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);)
        if (argument.type == type)
            return argument.value;
    return 0;
}

static void on_open(void *context, const struct omni_region *region)
{
    struct gathering *work = context;
    struct thread_rows *thread = &work->threads[region->track];
    uint32_t row =
        row_under(work, tree_of(work, FROM_REGIONS, region->track),
                  thread->open.count ? VEC_LAST(thread->open) : 0, region->track, region->label);
    VEC_PUSH(thread->open, row);
    thread->outermost = thread->outermost ? thread->outermost : row;
    uint64_t link = link_in(region->arguments, ARGUMENT_LINK_FROM);
    if (link &&
        text_equal(catalog_text(&work->part->capture->catalog, region->label), "pthread_create"))
        map_put(&work->creations, link, key_pair(work->part->tracks[region->track].group, row));
}

static void on_close(void *context, const struct omni_region *region, const double *values)
{
    struct gathering *work = context;
    id_vec *open = &work->threads[region->track].open;
    uint32_t row = open->items[--open->count];
    add_values(tree_of(work, FROM_REGIONS, region->track), row, open->count ? VEC_LAST(*open) : 0,
               values, !region->is_resumed);
}

static void on_sample(void *context, const struct omni_sample *sample)
{
    struct gathering *work = context;
    struct omni_tree *tree = tree_of(work, FROM_SAMPLES, sample->track);
    double values[MOST_SERIES];
    for (size_t i = 0; i < tree->width; i++)
        values[i] =
            (double)(work->profile->series[FROM_SAMPLES].items[i].component->method == BY_AMOUNT
                         ? sample->cpu_ns
                         : sample->wall_ns);
    uint32_t row = 0;
    VEC_EACH (label, sample->labels) {
        uint32_t caller = row;
        row = row_under(work, tree, caller, sample->track, *label);
        add_values(tree, row, caller, values, true);
    }
}

static void on_other(void *context, const struct event *event, const struct omni_region *names)
{
    struct gathering *work = context;
    if (event->kind == EVENT_OPERATION) {
        struct omni_tree *tree = tree_of(work, FROM_DEVICES, event->track);
        add_values(tree, row_under(work, tree, 0, event->track, names->label), 0,
                   &(double){(double)operation_read(event).duration_ns}, true);
    }
    // A thread hangs below the call that made it. Only the shaping follows `parent`.
    uint64_t creation = event->kind == EVENT_DETAIL
                            ? map_get(&work->creations, link_in(event->arguments, ARGUMENT_LINK_TO))
                            : 0;
    uint32_t outermost = work->threads[event->track].outermost;
    if (creation && creation >> 32 == work->part->tracks[event->track].group &&
        (uint32_t)creation < outermost)
        omni_node(tree_of(work, FROM_REGIONS, event->track), outermost)->parent =
            (uint32_t)creation;
}

void omni_profile_make(struct omni_profile *profile, const struct omni_run *run)
{
    *profile = (struct omni_profile){.run = run};
    for (enum component_source source = 0; source < COMPONENT_SOURCES; source++) {
        profile->series[source] = series_choose(run->settings, source);
        profile->trees[source] = NEW_ARRAY(struct omni_tree, run->groups.count + 1);
        for (size_t i = 0; i <= run->groups.count; i++)
            profile->trees[source][i].width = profile->series[source].count;
    }
    VEC_EACH (part, run->parts) {
        uint32_t tracks = track_count(&part->capture->catalog);
        struct gathering work = {.profile = profile,
                                 .part = part,
                                 .threads = NEW_ARRAY(struct thread_rows, tracks),
                                 .is_timeline = omni_on(run->settings, OMNI_TIMELINE_PROFILE)};
        omni_replay(run, part, ALL_GROUPS, &profile->series[FROM_REGIONS],
                    (struct omni_sink){.open = on_open,
                                       .close = on_close,
                                       .sample = on_sample,
                                       .other = on_other,
                                       .context = &work});
        while (tracks--)
            VEC_FREE(work.threads[tracks].open);
        free(work.threads);
        map_free(&work.labels);
        map_free(&work.creations);
    }
}

void omni_profile_free(struct omni_profile *profile)
{
    for (enum component_source source = 0; profile->run && source < COMPONENT_SOURCES; source++) {
        for (size_t i = 0; i <= profile->run->groups.count; i++)
            omni_tree_free(&profile->trees[source][i]);
        free(profile->trees[source]);
        series_free(&profile->series[source]);
    }
    strings_free(&profile->labels);
}

#include "analysis/findings/work/balance.h"

struct function_time {
    double excess_ns, explained_ns;
};

static void measure_beside(struct balance *balance, const struct work *work,
                           const struct group_role *roles)
{
    SCOPED_MEMORY id_vec *members = NEW_ARRAY(id_vec, balance->groups.count);
    for (uint32_t id = 1; id < work->graph->tracks.count; id++)
        if (roles[id].is_member && track_has_spans(work_track(work, id)))
            VEC_PUSH(members[roles[id].group], id);
    SCOPED(work_sum_free) struct work_sum sum = {.graph = work->graph};
    const struct path_segment *segments = work->path->segments.items;
    for (size_t first = 0, last = 0; first < work->path->segments.count; first = ++last) {
        uint32_t group = roles[segments[first].track].group;
        while (last + 1 < work->path->segments.count &&
               roles[segments[last + 1].track].group == group)
            last++;
        VEC_EACH (member, members[group])
            work_sum_add(&sum, *member, segments[first].from_ns, segments[last].to_ns);
    }
    work_sum_finish(&sum);
    for (size_t i = 0; i < work->graph->activities.count; i++)
        balance->beside_ns[i] =
            activity_stands_in(&work->graph->activities.items[i]) ? 0 : sum.activity_ns.items[i];
    for (size_t i = 0; i < balance->groups.count; i++)
        VEC_FREE(members[i]);
}

// For each group, the wall time that its most hindered member needs for a unit of work. Once the
// work is even, that member sets the pace.
static double *slowest_stretches(const struct balance *balance, const struct work *work,
                                 const struct group_role *roles)
{
    SCOPED_MEMORY double(*sums)[2] = alloc_zeroed(work->graph->tracks.count, sizeof *sums);
    for (size_t i = 0; i < work->graph->activities.count && work->path; i++) {
        const struct work_row *row = &work->rows.items[i];
        if (work_is_useful(row) || row->class == CLASS_READY)
            sums[row->track][row->class == CLASS_READY] += row->all_ns;
    }
    double *slowest = NEW_ARRAY(double, balance->groups.count);
    for (size_t id = 1; id < work->graph->tracks.count; id++)
        if (roles[id].is_member && sums[id][0] > 0)
            slowest[roles[id].group] = MAX(slowest[roles[id].group], 1 + sums[id][1] / sums[id][0]);
    return slowest;
}

void balance_measure(struct balance *balance, const struct work *work,
                     const struct group_role *roles)
{
    balance->beside_ns = NEW_ARRAY(double, work->rows.count);
    balance->excess_ns = NEW_ARRAY(double, work->rows.count);
    if (work->path)
        measure_beside(balance, work, roles);
    SCOPED_MEMORY struct function_time *functions =
        NEW_ARRAY(struct function_time, work->profile->functions.count);
    SCOPED_MEMORY double *worked_ns = NEW_ARRAY(double, balance->groups.count);
    SCOPED_MEMORY double *ready_ns = NEW_ARRAY(double, balance->groups.count);
    for (size_t i = 0; i < work->rows.count; i++) {
        const struct work_row *row = &work->rows.items[i];
        struct group_role role = roles[row->track];
        if (!role.group)
            continue;
        struct group_balance *group = &balance->groups.items[role.group];
        if (!work->path && role.is_member)
            balance->beside_ns[i] = row->all_ns;
        if (role.is_guest)
            balance->beside_ns[i] = row->path_ns;
        group->path_ns += row->path_ns;
        // In totals and in captures of version 1, a runtime's time is mostly spinning.
        if (row->class != CLASS_RUNTIME && row->class != CLASS_IDLE)
            group->busy_ns += balance->beside_ns[i] / group->width;
        ready_ns[role.group] += row->class == CLASS_READY ? row->path_ns : 0;
        worked_ns[role.group] += row->class <= CLASS_RUNTIME ? row->path_ns : 0;
        if (!work_is_useful(row))
            continue;
        balance->excess_ns[i] = row->path_ns - balance->beside_ns[i] / group->width;
        functions[row->place.function].excess_ns += balance->excess_ns[i];
        functions[row->place.function].explained_ns += row->path_ns - row->open_ns;
    }
    for (size_t i = 0; i < work->rows.count; i++) {
        const struct work_row *row = &work->rows.items[i];
        struct function_time time = functions[row->place.function];
        if (time.excess_ns > 0)
            balance->excess_ns[i] *= 1 - MIN(time.explained_ns / time.excess_ns, 1);
        balance->groups.items[roles[row->track].group].excess_ns += balance->excess_ns[i];
    }
    SCOPED_MEMORY double *slowest = slowest_stretches(balance, work, roles);
    for (size_t i = 1; i < balance->groups.count; i++) {
        struct group_balance *group = &balance->groups.items[i];
        double stretch = 1 + ready_ns[i] / MAX(worked_ns[i], 1),
               gain_ns = worked_ns[i] * stretch -
                         (worked_ns[i] - group->excess_ns) * MAX(slowest[i], stretch);
        group->stretch = MAX(gain_ns / MAX(group->excess_ns, 1), 1);
    }
}

void balance_free(struct balance *balance)
{
    VEC_FREE(balance->groups);
    free(balance->beside_ns);
    free(balance->excess_ns);
}

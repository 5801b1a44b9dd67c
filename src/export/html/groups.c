#include "export/html/groups.h"

#include "analysis/hangs/rank_targets.h"
#include "analysis/status/groups.h"
#include "analysis/status/state_text.h"
#include "capture/snapshot/status_file.h"
#include "export/html/page.h"
#include "export/html/run_facts.h"

// More colours cannot be told apart; kymo status has all.
#define MOST_GROUPS 12
#define MOST_FRAMES 40

static void write_and_free(struct json_writer *json, const char *key, char *text)
{
    page_write_text(json, key, text ? text : "");
    free(text);
}

static void write_frames(struct json_writer *json, const shown_frame_vec *frames,
                         struct sources *sources)
{
    const struct shown_frame *site = frames_site(frames);
    if (site && site->file)
        sources_add(sources, site->file, site->line);
    json_begin_array(json, "frames");
    for (size_t i = excess(frames->count, MOST_FRAMES); i < frames->count; i++) {
        const struct shown_frame *frame = &frames->items[i];
        json_begin_array(json, NULL);
        page_write_text(json, NULL, frame->name);
        json_put_text(json, NULL, frame->file ? frame->file : "");
        json_put_number(json, NULL, frame->line);
        json_put_flag(json, NULL, frame == site);
        json_end_array(json);
    }
    json_end_array(json);
}

static void write_group(struct json_writer *json, const struct status_group *group,
                        bool names_hosts, struct sources *sources)
{
    number_vec ranks = {0};
    VEC_EACH (member, group->members)
        if (member->thread->ranks && member->thread->tid == member->thread->pid)
            VEC_PUSH(ranks, member->thread->rank);
    json_break_line(json);
    json_begin_object(json, NULL);
    write_and_free(json, "who", group_who_text(group, names_hosts));
    page_write_ranks(json, "ranks", ranks.items, ranks.count);
    json_put_text(json, "state", state_word(group->members.items->thread));
    write_and_free(json, "call", group_shared_text(group, member_call_text));
    write_and_free(json, "waitsFor", group_shared_text(group, member_waits_for_text));
    json_put_number(json, "waited", group->longest_ns);
    json_put_flag(json, "isAwaited", group->is_awaited);
    write_frames(json, &group->frames, sources);
    json_end_object(json);
    VEC_FREE(ranks);
}

// There is a snapshot for each part of the profile.
static bool is_selected(const struct profile *profile, const snapshot_vec *nodes,
                        const struct status_group *group)
{
    VEC_EACH (member, group->members) {
        const struct profile_part *part = &profile->parts.items[member->snapshot - nodes->items];
        if (member->thread->track >= track_count(part->catalog) || !member->thread->track ||
            part->filter->tracks[member->thread->track])
            return true;
    }
    return false;
}

void page_write_groups(struct json_writer *json, const struct profile *profile, bool has_hung,
                       struct sources *sources)
{
    SCOPED(snapshots_free) snapshot_vec nodes = {0};
    snapshots_of_run(&nodes, &profile->run);
    bool is_live = false, is_cut_short = false;
    VEC_EACH (node, nodes) {
        is_live |= node->kind == SNAPSHOT_LIVE;
        is_cut_short |= node->kind == SNAPSHOT_STALE || node->kind == SNAPSHOT_CANCELLED;
    }
    if (!is_live && !is_cut_short && !has_hung)
        return;
    snapshots_add_rank_targets(&nodes);
    SCOPED(status_groups_free) status_group_vec groups = status_groups(&nodes);
    size_t count = 0;
    json_begin_object(json, "groups");
    json_put_flag(json, "isLive", is_live);
    json_begin_array(json, "shown");
    VEC_EACH (group, groups)
        if (group->is_major && is_selected(profile, &nodes, group) && ++count <= MOST_GROUPS)
            write_group(json, group, nodes.count > 1, sources);
    json_end_array(json);
    json_put_number(json, "count", count);
    json_end_object(json);
}

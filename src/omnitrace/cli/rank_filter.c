#include "omnitrace/cli/rank_filter.h"

#include <dirent.h>
#include <inttypes.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "launch/ranks/rank_info.h"

#define UNKNOWN UINT64_MAX
// Readers of a run skip names that begin with a dot.
#define NOTE_PREFIX ".rank-id-"

static uint64_t number_from(const char *text)
{
    return text && *text && !text[strspn(text, "0123456789")] ? strtoull(text, NULL, 10) : UNKNOWN;
}

static uint64_t custom_id(const struct omni_settings *settings)
{
    return number_from(getenv(omni_text(settings, OMNI_RANK_FILTER_ID)));
}

// The rank of this process, and how many there are, or 0.
static struct omni_group own_rank(void)
{
    struct rank_info rank_info;
    rank_info_find(&rank_info);
    return (struct omni_group){.rank = rank_info.has_rank ? rank_info.rank
                                                          : number_from(getenv("MPI_RANKID")),
                               .ranks = rank_info.ranks};
}

// The first rank in the list that the job lacks, or UNKNOWN. Says whether it lacks them all.
static uint64_t first_beyond(const char *list, uint64_t ranks, bool *are_all)
{
    id_vec ids = {0};
    uint64_t first = UNKNOWN;
    *are_all = omni_ids_expand(list, 1, &ids) && ids.count && ranks;
    VEC_EACH (id, ids) {
        *are_all &= *id >= ranks;
        first = ranks && *id >= ranks ? MIN(first, *id) : first;
    }
    VEC_FREE(ids);
    return first;
}

// A filter that cannot be applied lets everything pass, so that a mistake loses nothing.
static bool passes(const char *list, uint64_t id, uint64_t ranks)
{
    bool are_all_beyond;
    first_beyond(list, ranks, &are_all_beyond);
    return omni_ids_have(list, id) ||
           (!omni_list_has("none off", list) && (id == UNKNOWN || are_all_beyond));
}

bool rank_filter_lets_log(const struct omni_settings *settings)
{
    const char *list = omni_text(settings, OMNI_RANK_FILTER_LOGS);
    if (!*list)
        return true;
    struct omni_group own = own_rank();
    return passes(list, custom_id(settings) != UNKNOWN ? custom_id(settings) : own.rank, own.ranks);
}

void rank_filter_note_id(const struct omni_settings *settings, const char *folder)
{
    if (custom_id(settings) == UNKNOWN || own_rank().rank == UNKNOWN || !folder_create(folder))
        return;
    SCOPED_MEMORY char *path = text_format("%s/" NOTE_PREFIX "%" PRIu64, folder, own_rank().rank);
    FILE *note = fopen(path, "we");
    if (!note)
        return;
    fprintf(note, "%" PRIu64, custom_id(settings));
    fclose(note);
}

void rank_filter_remove_notes(const char *folder)
{
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (text_after(entry->d_name, NOTE_PREFIX))
            unlinkat(dirfd(entries), entry->d_name, 0);
    if (entries)
        closedir(entries);
}

static uint64_t id_of(const struct omni_settings *settings, const char *folder,
                      const struct omni_group *group)
{
    uint64_t own = own_rank().rank, rank = group->ranks ? group->rank : own;
    SCOPED_BUFFER(scratch);
    uint64_t custom =
        rank == own ? custom_id(settings)
                    : number_from(file_text(&scratch, "%s/" NOTE_PREFIX "%" PRIu64, folder, rank));
    return custom != UNKNOWN ? custom : rank;
}

static void warn_of_filter(const struct omni_invocation *invocation, enum omni_key key,
                           uint64_t first_id, uint64_t ranks)
{
    const char *list = omni_text(&invocation->settings, key),
               *prefix = invocation->settings.product->prefix;
    bool are_all;
    uint64_t beyond = first_beyond(list, ranks, &are_all);
    if (beyond != UNKNOWN)
        omni_warn(invocation, "%s%s: a job of %" PRIu64 " ranks has no rank %" PRIu64 "%s", prefix,
                  omni_table[key].name, ranks, beyond, are_all ? ", so all ranks pass" : "");
    else if (first_id == UNKNOWN && *list && !omni_list_has("all on none off", list))
        omni_warn(invocation, "%s%s has no effect: this program has no rank", prefix,
                  omni_table[key].name);
}

void rank_filter_apply(const struct omni_invocation *invocation, const char *folder,
                       struct omni_run *run)
{
    const struct omni_settings *settings = &invocation->settings;
    const char *output = omni_text(settings, OMNI_RANK_FILTER_OUTPUT),
               *logs = omni_text(settings, OMNI_RANK_FILTER_LOGS);
    if ((!*output && !*logs) || !run->groups.count)
        return;
    uint64_t ranks = run->groups.items->ranks ? run->groups.items->ranks : own_rank().ranks,
             first_id = id_of(settings, folder, run->groups.items);
    warn_of_filter(invocation, OMNI_RANK_FILTER_OUTPUT, first_id, ranks);
    warn_of_filter(invocation, OMNI_RANK_FILTER_LOGS, first_id, ranks);
    SCOPED_MEMORY bool *keeps = NEW_ARRAY(bool, run->groups.count);
    VEC_EACH (group, run->groups) {
        uint64_t id = id_of(settings, folder, group);
        keeps[group - run->groups.items] = passes(output, id, ranks);
        group->is_muted = !passes(logs, id, ranks);
    }
    omni_run_keep_groups(run, keeps);
}

#include "recorder/process/ranks.h"

#include "recorder/process/environment.h"
#include "recorder/process/procfs.h"

struct ranks {
    struct sink *out;
    struct processes *processes;
    enum rank_source best_source;
    struct buffer scratch;
};

struct ranks *ranks_new(struct sink *out, struct processes *processes)
{
    struct ranks *ranks = NEW(struct ranks);
    *ranks = (struct ranks){.out = out, .processes = processes};
    return ranks;
}

void ranks_offer(struct ranks *ranks, struct process *process, enum rank_source source,
                 uint64_t rank, uint64_t count)
{
    struct catalog *catalog = ranks->out->catalog;
    if (!count || source < ranks->best_source)
        return;
    for (uint32_t id = 1; source > ranks->best_source && id < track_count(catalog); id++) {
        if (track_at(catalog, id)->ranks) {
            struct track_item *track = track_edit(catalog, id);
            track->rank = track->ranks = 0;
        }
    }
    ranks->best_source = source;
    uint32_t id = process_track(ranks->out, process);
    if (!track_at(catalog, id)->ranks) {
        struct track_item *track = track_edit(catalog, id);
        track->rank = rank;
        track->ranks = count;
    }
}

static uint64_t number_in(const struct buffer *environment, const char *name)
{
    const char *value = environment_find(environment, name);
    return value ? strtoull(value, NULL, 10) : 0;
}

void ranks_find_torchrun(struct ranks *ranks, struct process *process)
{
    struct buffer *scratch = &ranks->scratch;
    environment_read(scratch, process->pid);
    uint64_t rank = number_in(scratch, "RANK"),
             workers = environment_find(scratch, "TORCHELASTIC_RUN_ID")
                           ? number_in(scratch, "WORLD_SIZE")
                           : 0;
    struct proc_stat stat;
    if (workers <= 1 || !proc_read_stat(scratch, process->pid, 0, &stat))
        return;
    // What a worker starts inherits its variables.
    environment_read(scratch, stat.parent);
    if (rank < workers && process_find(ranks->processes, stat.parent) &&
        !environment_find(scratch, "TORCHELASTIC_RUN_ID"))
        ranks_offer(ranks, process, RANK_FROM_TORCHRUN, rank, workers);
}

void ranks_free(struct ranks *ranks)
{
    buffer_free(&ranks->scratch);
    free(ranks);
}

// The views with one row for each thread or process.
#include "analysis/failures/ending.h"
#include "analysis/views/views.h"

#define TEXT_ROWS 100

static void add_usage_columns(struct table *table)
{
    TABLE_COLUMNS(table, {"start_ns", VALUE_NS, COLUMN_MINOR}, {"total_ns", VALUE_NS},
                  {"cpu_ns", VALUE_NS}, {"user_ns", VALUE_NS, COLUMN_MINOR},
                  {"system_ns", VALUE_NS}, {"page_faults", VALUE_COUNT, COLUMN_MINOR},
                  {"context_switches", VALUE_COUNT, COLUMN_MINOR},
                  {"host", VALUE_TEXT, COLUMN_MINOR}, {"ready_ns", VALUE_NS}, {"cpus", VALUE_TEXT});
}

static void put_figure(struct table *table, const struct usage *usage, enum usage_figure figure)
{
    table_put_number_if(table, usage->known[figure], usage->values[figure]);
}

static void put_usage(struct table *table, const struct profile_part *part,
                      const struct track_item *track, const struct usage *usage)
{
    table_put_number(table, excess(track->start_ns, part->capture->start_ns));
    table_put_number(table, profile_track_ns(part, track));
    for (enum usage_figure figure = USAGE_CPU_NS; figure <= USAGE_SWITCHES; figure++)
        put_figure(table, usage, figure);
    table_put_text(table, fact_text(part->catalog, FACT_HOST));
    put_figure(table, usage, USAGE_READY_NS);
    table_put_text(table, track->cpus ? catalog_text(part->catalog, track->cpus) : NULL);
}

static void put_thread(struct table *table, const struct profile_part *part, uint32_t id,
                       UNUSED const struct usage *usage)
{
    const struct track_item *track = track_at(part->catalog, id);
    table_put_number(table, track->tid);
    table_put_text(table,
                   catalog_text(part->catalog, track_at(part->catalog, track->parent)->name));
    table_put_number(table, part->tracks[id].samples);
    table_put_number(table, part->tracks[id].blocked_ns);
    table_put_number(table, part->tracks[id].parked);
}

static void put_process(struct table *table, const struct profile_part *part, uint32_t id,
                        const struct usage *usage)
{
    table_put_number_if(table, track_at(part->catalog, id)->ranks,
                        track_at(part->catalog, id)->rank);
    put_figure(table, usage, USAGE_PEAK_BYTES);
    struct short_text ending = ending_text(track_at(part->catalog, id));
    table_put_text(table, *ending.text ? ending.text : NULL);
    table_put_text(table, catalog_text(part->catalog, track_at(part->catalog, id)->command));
}

static void list_tracks(const struct profile *profile, struct table *table, enum track_kind kind,
                        void (*put)(struct table *, const struct profile_part *, uint32_t,
                                    const struct usage *))
{
    add_usage_columns(table);
    VEC_EACH (part, profile->parts) {
        SCOPED_MEMORY struct usage *usages = usage_of_tracks(part);
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            if (track->kind != kind || !part->filter->tracks[id] || !profile_track_ns(part, track))
                continue;
            table_add_row(table, (double)usages[id].values[USAGE_CPU_NS]);
            table_put_number(table, track->pid);
            table_put_text(table, catalog_text(part->catalog, track->name));
            put(table, part, id, &usages[id]);
            put_usage(table, part, track, &usages[id]);
        }
    }
    table_keep_major(table, TEXT_ROWS);
}

void view_threads(const struct profile *profile, struct table *table)
{
    TABLE_COLUMNS(table, {"pid", VALUE_ID}, {"name", VALUE_TEXT, COLUMN_LABEL}, {"tid", VALUE_ID},
                  {"process", VALUE_TEXT}, {"samples", VALUE_COUNT}, {"blocked_ns", VALUE_NS},
                  {"parked", VALUE_FLAG});
    list_tracks(profile, table, TRACK_THREAD, put_thread);
}

void view_processes(const struct profile *profile, struct table *table)
{
    TABLE_COLUMNS(table, {"pid", VALUE_ID}, {"name", VALUE_TEXT, COLUMN_LABEL}, {"rank", VALUE_ID},
                  {"peak_bytes", VALUE_BYTES}, {"ended", VALUE_TEXT},
                  {"command", VALUE_TEXT, COLUMN_LABEL});
    list_tracks(profile, table, TRACK_PROCESS, put_process);
}

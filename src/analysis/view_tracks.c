// The views with one row for each thread or process.
#include "analysis/views.h"

#define TEXT_ROWS 100

static void add_usage_columns(struct table *table)
{
    TABLE_COLUMNS(table, {"start_ns", VALUE_NS, COLUMN_MINOR}, {"total_ns", VALUE_NS},
                  {"cpu_ns", VALUE_NS}, {"user_ns", VALUE_NS, COLUMN_MINOR},
                  {"system_ns", VALUE_NS}, {"page_faults", VALUE_COUNT, COLUMN_MINOR},
                  {"context_switches", VALUE_COUNT, COLUMN_MINOR},
                  {"host", VALUE_TEXT, COLUMN_MINOR});
}

static void put_usage(struct table *table, const struct profile_part *part,
                      const struct track_item *track)
{
    const uint64_t numbers[] = {excess(track->start_ns, part->capture->start_ns),
                                profile_track_ns(part, track),
                                track->user_ns + track->system_ns,
                                track->user_ns,
                                track->system_ns,
                                track->minor_faults + track->major_faults,
                                track->voluntary_switches + track->involuntary_switches};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        table_put_number(table, numbers[i]);
    table_put_text(table, fact_text(part->catalog, FACT_HOST));
}

static void put_thread(struct table *table, const struct profile_part *part, uint32_t id)
{
    const struct track_item *track = track_at(part->catalog, id);
    table_put_number(table, track->tid);
    table_put_text(table,
                   catalog_text(part->catalog, track_at(part->catalog, track->parent)->name));
    table_put_number(table, part->tracks[id].samples);
    table_put_number(table, part->tracks[id].blocked_ns);
    table_put_number(table, part->tracks[id].parked);
}

static void put_process(struct table *table, const struct profile_part *part, uint32_t id)
{
    table_put_number_if(table, track_at(part->catalog, id)->ranks,
                        track_at(part->catalog, id)->rank);
    table_put_number(table, track_at(part->catalog, id)->peak_bytes);
    table_put_text(table, catalog_text(part->catalog, track_at(part->catalog, id)->command));
}

static void list_tracks(const struct profile *profile, struct table *table, enum track_kind kind,
                        void (*put)(struct table *, const struct profile_part *, uint32_t))
{
    add_usage_columns(table);
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            if (track->kind != kind || !part->filter->tracks[id] || !profile_track_ns(part, track))
                continue;
            table_add_row(table, (double)(track->user_ns + track->system_ns));
            table_put_number(table, track->pid);
            table_put_text(table, catalog_text(part->catalog, track->name));
            put(table, part, id);
            put_usage(table, part, track);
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
                  {"peak_bytes", VALUE_BYTES}, {"command", VALUE_TEXT, COLUMN_LABEL});
    list_tracks(profile, table, TRACK_PROCESS, put_process);
}

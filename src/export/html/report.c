// The web report of a run, and that of a comparison.
#include <inttypes.h>

#include "analysis/views.h"
#include "export/exporters.h"
#include "export/html/page.h"

#define MOST_ROWS 1000
#define MOST_NOTES 8 // the health table has all

static void write_heading(FILE *out, const struct profile *profile)
{
    const struct catalog *catalog = profile->parts.items->catalog;
    fputs(",\n\"host\":", out);
    page_write_text(out, fact_text(catalog, FACT_HOST));
    fprintf(out, ",\"captures\":%zu,\"date\":%" PRIu64 ",\"wall\":%" PRIu64 ",\"cpu\":%" PRIu64,
            profile->parts.count, fact_value(catalog, FACT_CALENDAR_NS) / NS_PER_MS,
            profile_wall_ns(profile), profile_cpu_ns(profile));
    SCOPED(text_vec_free) text_vec notes = profile_notes(profile);
    fputs(",\"notes\":[", out);
    for (size_t i = 0; i < MIN(notes.count, MOST_NOTES); i++) {
        fputs(i ? "," : "", out);
        page_write_text(out, notes.items[i]);
    }
    fputc(']', out);
}

// Of the tree, only what matters fits.
static void write_views(FILE *out, const struct profile *whole)
{
    struct settings settings = *whole->settings;
    struct profile profile = *whole;
    settings.top = MOST_ROWS;
    profile.settings = &settings;
    for (const struct view *view = views; view->name; view++) {
        SCOPED(table_free) struct table table = {0};
        view->make(&profile, &table);
        table_sort_by_rank(&table);
        size_t kept = 0;
        VEC_EACH (row, table.rows)
            if (view->make != view_tree || !row->minor)
                table.rows.items[kept++] = *row;
        table.rows.count = kept;
        if (table.rows.count)
            page_write_table(out, view->name, view->description, &table);
    }
}

struct error *export_html(struct export_job *job)
{
    const struct profile *profile;
    TRY(export_job_profile(job, &profile));
    SCOPED(flame_free) struct flame flame = {0};
    struct profile folded = *profile;
    folded.ends_stacks_at_mpi = true;
    flame_add(&flame, &folded, 0);
    page_begin(job->out, fact_text(profile->parts.items->catalog, FACT_COMMAND));
    write_heading(job->out, profile);
    write_views(job->out, profile);
    page_write_flame(job->out, &flame);
    page_write_sources(job->out, profile);
    page_write_overview(job->out, profile);
    page_end(job->out);
    return NULL;
}

void page_write_difference(FILE *out, const struct profile *old, const struct profile *new,
                           const struct table *changes)
{
    SCOPED(flame_free) struct flame flame = {0};
    flame_add(&flame, new, 0);
    flame_add(&flame, old, 1);
    page_begin(out, fact_text(new->parts.items->catalog, FACT_COMMAND));
    write_heading(out, new);
    fputs(",\"before\":", out);
    page_write_text(out, fact_text(old->parts.items->catalog, FACT_COMMAND));
    page_write_table(out, "changes", "what changed, by function, file, MPI call and kernel",
                     changes);
    page_write_flame(out, &flame);
    page_end(out);
}

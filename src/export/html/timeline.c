// The overview of threads and counters over time.
#include <inttypes.h>
#include <math.h>

#include "analysis/overview.h"
#include "export/html/page.h"

#define LEVELS 25 // of a share, each a letter

static void write_owner(FILE *out, const struct profile *profile, const struct profile_part *part,
                        const struct track_item *track)
{
    const struct catalog *catalog = part->catalog;
    const struct track_item *process =
        track->kind >= TRACK_THREAD ? track_at(catalog, track->parent) : track;
    SCOPED_BUFFER(name);
    if (process->ranks)
        buffer_print(&name, "rank %" PRIu64, process->rank);
    else
        buffer_print(&name, process->pid ? "%s %" PRIu64 : "%s",
                     catalog_text(catalog, process->name), process->pid);
    if (track->kind == TRACK_QUEUE || (track->kind == TRACK_THREAD && track->tid != track->pid))
        buffer_print(&name, track->tid ? ", %s %" PRIu64 : ", %s",
                     track->name == process->name ? "thread" : catalog_text(catalog, track->name),
                     track->tid);
    if (profile->parts.count > 1 && !process->ranks && process->pid)
        buffer_print(&name, " on %s", fact_text(catalog, FACT_HOST));
    fputs("{\"owner\":", out);
    page_write_text(out, buffer_text(&name));
}

static void write_row(FILE *out, const struct overview *overview, const struct overview_row *row)
{
    fputs(",\"shares\":[", out);
    for (unsigned activity = 0; activity < ACTIVITIES; activity++) {
        fputs(activity ? ",\"" : "\"", out);
        for (size_t bin = 0; bin < OVERVIEW_BINS; bin++)
            fputc('a' + (int)MIN((row->ns[activity][bin] * LEVELS + overview->bin_ns / 2) /
                                     overview->bin_ns,
                                 LEVELS),
                  out);
        fputc('"', out);
    }
    fputs("]}", out);
}

static void write_counter(FILE *out, const struct overview_counter *charted)
{
    const struct catalog *catalog = charted->part->catalog;
    const struct counter_item *counter = counter_at(catalog, charted->counter);
    fputs(",\"name\":", out);
    page_write_text(out, catalog_text(catalog, counter->name));
    fputs(",\"unit\":", out);
    page_write_text(out, catalog_text(catalog, counter->unit));
    fputs(",\"values\":[", out);
    for (size_t bin = 0; bin < OVERVIEW_BINS; bin++) {
        fprintf(out, isfinite(charted->values[bin]) ? "%.5g" : "null", charted->values[bin]);
        fputc(bin + 1 < OVERVIEW_BINS ? ',' : ']', out);
    }
    fputc('}', out);
}

void page_write_overview(FILE *out, const struct profile *profile)
{
    SCOPED(overview_free) struct overview overview;
    overview_make(&overview, profile);
    fprintf(out, ",\n\"overview\":{\"bin\":%" PRIu64 ",\"levels\":%d,\"leftOut\":%zu,\"rows\":[",
            overview.bin_ns, LEVELS, overview.rows_left_out);
    VEC_EACH (row, overview.rows) {
        fputs(row == overview.rows.items ? "" : ",\n", out);
        write_owner(out, profile, row->part, track_at(row->part->catalog, row->track));
        write_row(out, &overview, row);
    }
    fputs("],\"counters\":[", out);
    VEC_EACH (counter, overview.counters) {
        const struct catalog *catalog = counter->part->catalog;
        fputs(counter == overview.counters.items ? "" : ",\n", out);
        write_owner(out, profile, counter->part,
                    track_at(catalog, counter_at(catalog, counter->counter)->track));
        write_counter(out, counter);
    }
    fputs("]}", out);
}

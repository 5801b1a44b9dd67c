// The summary's part on NCCL and RCCL.
#include "export/text/summary_page.h"

#include "analysis/nccl/analysis.h"
#include "analysis/views/views.h"
#include "base/units.h"

static void print_overlap(const struct summary *summary, const struct nccl_analysis *nccl)
{
    const struct nccl_figures *all = &nccl->figures;
    const struct nccl_device *latest = nccl->devices.items;
    VEC_EACH (device, nccl->devices)
        latest = device->caused_wait_ns > latest->caused_wait_ns ? device : latest;
    double devices = (double)nccl->chosen_devices;
    SCOPED_BUFFER(line);
    buffer_print(
        &line, "A device was in NCCL for %s on average, and computed during %.0f%% of that.",
        format_ns((double)all->total_ns / devices).text,
        100 * (double)excess(all->total_ns, all->exposed_ns) / (double)MAX(all->total_ns, 1));
    if ((double)all->exposed_wait_ns / devices >= NOTABLE_SHARE * (double)summary->wall_ns &&
        all->exposed_wait_ns) {
        SCOPED_MEMORY char *name = nccl_device_text(nccl, latest);
        buffer_print(&line, " For %s it only waited, %.0f%% of that for %s.",
                     format_ns((double)all->exposed_wait_ns / devices).text,
                     100 * (double)latest->caused_wait_ns / (double)all->exposed_wait_ns, name);
    }
    print_line(summary->out, buffer_text(&line));
}

void summary_print_nccl(const struct summary *summary)
{
    static const char *const shown[] = {"total_ns",    "wait_ns", "late_rank",
                                        "kernels",     "bytes",   "bus_bytes_per_s",
                                        "overlap_pct", "members", "name"};
    const struct nccl_analysis *nccl = profile_nccl(summary->profile);
    if (!nccl->chosen_devices)
        return;
    SCOPED(table_free) struct table view = {0}, part = {0};
    view_nccl(summary->profile, &view);
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        table_add_columns(&part, &view.columns.items[table_column(&view, shown[i])], 1);
    VEC_EACH (row, view.rows) {
        if (part.rows.count == OTHER_ROWS ||
            !strcmp(cell_named(&view, row, "name")->text, WHOLE_ROW_NAME))
            continue;
        table_add_row(&part, row->rank);
        copy_cells(&part, &view, row, 0);
    }
    print_part(summary, "NCCL, summed over the ranks (--view nccl)", &part);
    print_overlap(summary, nccl);
}

// NCCL's kernels, summed by communicator and call; and its collectives one by one.
#include "analysis/views/views.h"

#include "analysis/nccl/analysis.h"

#define TEXT_ROWS 40

struct call_row {
    const struct nccl_kernel *first; // NULL in the row of all
    const char *name;
    uint32_t scope;
    struct nccl_figures figures;
    const struct nccl_device *late;
    uint64_t late_ns;
};

struct call_rows {
    const struct nccl_analysis *nccl;
    VEC(struct call_row) rows;
    struct map index, caused_ns; // the second by row and device
};

static void add_to_row(struct call_rows *all, struct call_row wanted, size_t index)
{
    const struct nccl_kernel *kernel = &all->nccl->kernels.items[index];
    uint64_t key = hash_bytes(wanted.name, strlen(wanted.name)) + hash_word(wanted.scope + 1);
    if (wanted.first)
        key = hash_word(key) + key_pair(kernel->members, kernel->communicator);
    if (!map_get(&all->index, key)) {
        VEC_PUSH(all->rows, wanted);
        map_put(&all->index, key, all->rows.count);
    }
    uint64_t place = map_get(&all->index, key);
    struct call_row *row = &all->rows.items[place - 1];
    uint64_t before_ns = row->figures.wait_ns;
    nccl_figures_add(&row->figures, all->nccl, index);
    const struct nccl_device *late = nccl_late_device(all->nccl, kernel);
    if (!late || row->figures.wait_ns == before_ns)
        return;
    key = key_pair(place, (uint64_t)(late - all->nccl->devices.items));
    uint64_t ns = map_get(&all->caused_ns, key) + row->figures.wait_ns - before_ns;
    map_put(&all->caused_ns, key, ns);
    if (ns > row->late_ns) {
        row->late = late;
        row->late_ns = ns;
    }
}

static void put_late(struct table *table, const struct nccl_device *late)
{
    table_put_number_if(table, late, late ? late->rank : 0);
    table_put_text(table, late ? late->name : NULL);
}

static void put_bandwidths(struct table *table, const struct nccl_flow *flow)
{
    double seconds = MAX(flow->ns, 1) / NS_PER_S, most = (double)INT64_MAX;
    table_put_number_if(table, flow->ns > 0, (uint64_t)MIN(flow->bytes / seconds + 0.5, most));
    table_put_number_if(table, flow->ns > 0, (uint64_t)MIN(flow->bus_bytes / seconds + 0.5, most));
}

static void put_overlap(struct table *table, const struct nccl_figures *figures)
{
    table_put_real(table,
                   100 * (double)excess(figures->total_ns, figures->exposed_ns) /
                       (double)MAX(figures->total_ns, 1),
                   VALUE_NONE);
}

static void put_call_row(const struct profile *profile, struct table *table,
                         const struct call_row *row)
{
    const struct nccl_figures *figures = &row->figures;
    const struct nccl_kernel *first = row->first;
    table_add_row(table, (double)figures->total_ns + (first ? 0 : 0.5));
    scope_put(profile, table, row->scope);
    table_put_text(table, row->name);
    table_put_number_if(table, first && first->has_communicator, first ? first->communicator : 0);
    table_put_number_if(table, first && first->members, first ? first->members : 0);
    table_put_number(table, figures->kernels);
    table_put_number_if(table, figures->calls, figures->calls);
    table_put_number_if(table, figures->calls, figures->bytes);
    table_put_number(table, figures->total_ns);
    table_put_number_if(table, figures->unmatched < figures->kernels, figures->wait_ns);
    put_late(table, row->late);
    put_bandwidths(table, nccl_figures_flow(figures));
    table_put_number(table, figures->exposed_ns);
    put_overlap(table, figures);
    table_put_number(table, figures->unmatched);
}

void view_nccl(const struct profile *profile, struct table *table)
{
    scope_add_columns(profile, table);
    TABLE_COLUMNS(
        table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"communicator", VALUE_ID},
        {"members", VALUE_COUNT}, {"kernels", VALUE_COUNT}, {"calls", VALUE_COUNT, COLUMN_MINOR},
        {"bytes", VALUE_BYTES}, {"total_ns", VALUE_NS}, {"wait_ns", VALUE_NS},
        {"late_rank", VALUE_ID}, {"late_device", VALUE_TEXT, COLUMN_MINOR},
        {"algorithm_bytes_per_s", VALUE_BYTES, COLUMN_MINOR}, {"bus_bytes_per_s", VALUE_BYTES},
        {"exposed_ns", VALUE_NS}, {"overlap_pct", VALUE_PERCENT, COLUMN_ALWAYS},
        {"unmatched", VALUE_COUNT, COLUMN_MINOR});
    struct call_rows all = {.nccl = profile_nccl(profile)};
    for (size_t i = 0; i < all.nccl->kernels.count; i++) {
        const struct nccl_kernel *kernel = &all.nccl->kernels.items[i];
        const struct nccl_device *device = &all.nccl->devices.items[all.nccl->uses[i].device];
        uint32_t scope = device->part->tracks[device->process_track].scope;
        if (all.nccl->uses[i].weight == 0 && !all.nccl->uses[i].total_ns)
            continue;
        add_to_row(&all, (struct call_row){.name = WHOLE_ROW_NAME, .scope = scope}, i);
        add_to_row(&all,
                   (struct call_row){
                       .first = kernel, .name = nccl_kernel_name(profile, kernel), .scope = scope},
                   i);
    }
    VEC_EACH (row, all.rows)
        put_call_row(profile, table, row);
    table_keep_major(table, TEXT_ROWS);
    VEC_FREE(all.rows);
    map_free(&all.index);
    map_free(&all.caused_ns);
}

// A kernel that only has messages is a row by itself.
struct collective_row {
    const struct nccl_kernel *first;
    const struct nccl_device *device; // of its only kernel
    uint64_t start_ns, end_ns, longest_wait_ns;
    struct nccl_figures figures;
    const struct nccl_device *late;
};

static void add_member(struct collective_row *row, const struct nccl_analysis *nccl, size_t index)
{
    const struct nccl_kernel *kernel = &nccl->kernels.items[index];
    struct nccl_figures *figures = &row->figures;
    struct nccl_flow *flow = &figures->flows[!kernel->is_matched];
    row->start_ns = MIN(row->start_ns, kernel->start_ns);
    row->end_ns = MAX(row->end_ns, kernel->end_ns);
    row->late = kernel->wait_ns > row->longest_wait_ns ? nccl_late_device(nccl, kernel) : row->late;
    row->longest_wait_ns = MAX(row->longest_wait_ns, kernel->wait_ns);
    figures->total_ns += nccl->uses[index].total_ns;
    figures->exposed_ns += nccl->uses[index].exposed_ns;
    flow->bytes += (double)kernel->bytes;
    flow->bus_bytes += (double)kernel->bus_bytes;
    flow->ns += (double)(nccl_kernel_ns(kernel) - kernel->wait_ns);
}

static void put_collective(const struct profile *profile, struct table *table,
                           const struct collective_row *row, uint64_t zero_ns)
{
    const struct nccl_kernel *first = row->first;
    table_add_row(table, (double)(row->end_ns - row->start_ns));
    table_put_text(table, nccl_kernel_name(profile, first));
    table_put_number_if(table, first->has_communicator, first->communicator);
    table_put_number_if(table, first->number, first->number);
    table_put_number_if(table, first->members, first->members);
    table_put_number_if(table, row->device, row->device ? row->device->rank : 0);
    table_put_number(table, excess(row->start_ns, zero_ns));
    table_put_number(table, row->end_ns - row->start_ns);
    table_put_number(table, first->bytes);
    table_put_number_if(table, first->is_matched, row->longest_wait_ns);
    put_late(table, row->late);
    put_bandwidths(table, nccl_figures_flow(&row->figures));
    put_overlap(table, &row->figures);
}

void view_collectives(const struct profile *profile, struct table *table)
{
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"communicator", VALUE_ID},
                  {"number", VALUE_ID}, {"members", VALUE_COUNT, COLUMN_MINOR}, {"rank", VALUE_ID},
                  {"start_ns", VALUE_NS}, {"duration_ns", VALUE_NS}, {"bytes", VALUE_BYTES},
                  {"wait_ns", VALUE_NS}, {"late_rank", VALUE_ID},
                  {"late_device", VALUE_TEXT, COLUMN_MINOR},
                  {"algorithm_bytes_per_s", VALUE_BYTES, COLUMN_MINOR},
                  {"bus_bytes_per_s", VALUE_BYTES}, {"overlap_pct", VALUE_PERCENT, COLUMN_ALWAYS});
    const struct nccl_analysis *nccl = profile_nccl(profile);
    VEC(struct collective_row) rows = {0};
    SCOPED(map_free) struct map index = {0};
    for (size_t i = 0; i < nccl->kernels.count; i++) {
        const struct nccl_kernel *kernel = &nccl->kernels.items[i];
        if (!kernel->call || kernel->is_cut || !nccl->uses[i].total_ns)
            continue;
        uint64_t place = map_get(&index, kernel->collective);
        if (!place) {
            VEC_PUSH(
                rows,
                {.first = kernel,
                 .device = kernel->collective ? NULL : &nccl->devices.items[nccl->uses[i].device],
                 .start_ns = kernel->start_ns});
            place = rows.count;
        }
        if (kernel->collective)
            map_put(&index, kernel->collective, place);
        add_member(&rows.items[place - 1], nccl, i);
    }
    uint64_t zero_ns = UINT64_MAX;
    VEC_EACH (capture, profile->run)
        zero_ns = MIN(zero_ns, capture_run_ns(capture, capture->start_ns));
    VEC_EACH (row, rows)
        put_collective(profile, table, row, zero_ns);
    VEC_FREE(rows);
    // Text shows the longest, in the order of time.
    table_keep_major(table, TEXT_ROWS);
    VEC_EACH (row, table->rows)
        row->rank = -(double)number_named(table, row, "start_ns");
    table_sort_by_rank(table);
}

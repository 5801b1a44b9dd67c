// The views of MPI: by function, by rank, and by pair of ranks.
#include "analysis/mpi.h"
#include "analysis/views.h"

#define TEXT_ROWS 40
#define MATRIX_COLUMNS 12

static void add_columns(struct table *table)
{
    TABLE_COLUMNS(table, {"calls", VALUE_COUNT}, {"total_ns", VALUE_NS}, {"wait_ns", VALUE_NS},
                  {"late_rank", VALUE_ID}, {"sent_bytes", VALUE_BYTES},
                  {"received_bytes", VALUE_BYTES}, {"late_sender_ns", VALUE_NS, COLUMN_MINOR},
                  {"late_receiver_ns", VALUE_NS, COLUMN_MINOR},
                  {"late_member_ns", VALUE_NS, COLUMN_MINOR});
}

static void put_figures(struct table *table, const struct mpi_analysis *mpi,
                        const struct mpi_figures *figures)
{
    uint64_t late_rank;
    bool waited = mpi_late_rank(figures, &late_rank);
    table_put_number(table, figures->calls);
    table_put_number(table, figures->total_ns);
    table_put_number_if(table, mpi->has_waits, mpi_wait_ns(figures));
    table_put_number_if(table, waited, late_rank);
    table_put_number(table, figures->sent_bytes);
    table_put_number(table, figures->received_bytes);
    for (int kind = 0; kind < WAIT_KINDS; kind++)
        table_put_number_if(table, mpi->has_waits, figures->wait_ns[kind]);
}

void view_mpi(const struct profile *profile, struct table *table)
{
    const struct mpi_analysis *mpi = profile_mpi(profile);
    TABLE_COLUMNS(table, {"rank", VALUE_ID}, {"name", VALUE_TEXT, COLUMN_LABEL});
    add_columns(table);
    VEC_EACH (row, mpi->rows) {
        const struct track_item *track = mpi->ranks.items[row->rank].track;
        table_add_row(table, (double)row->figures.total_ns);
        table_put_number_if(table, track->ranks, track->rank);
        table_put_text(table, profile->functions.items[row->function].name);
        put_figures(table, mpi, &row->figures);
    }
    table_keep_major(table, TEXT_ROWS);
}

void view_ranks(const struct profile *profile, struct table *table)
{
    const struct mpi_analysis *mpi = profile_mpi(profile);
    TABLE_COLUMNS(table, {"rank", VALUE_ID}, {"host", VALUE_TEXT}, {"pid", VALUE_ID, COLUMN_MINOR},
                  {"wall_ns", VALUE_NS}, {"wait_share_pct", VALUE_PERCENT});
    add_columns(table);
    TABLE_COLUMNS(table, {"caused_wait_ns", VALUE_NS});
    VEC_EACH (rank, mpi->ranks) {
        uint64_t wall_ns = profile_track_ns(rank->part, rank->track);
        table_add_row(table, -(double)rank->track->rank);
        table_put_number_if(table, rank->track->ranks, rank->track->rank);
        table_put_text(table, fact_text(rank->part->catalog, FACT_HOST));
        table_put_number(table, rank->track->pid);
        table_put_number(table, wall_ns);
        table_put_real(table, 100 * (double)mpi_wait_ns(&rank->figures) / (double)MAX(wall_ns, 1),
                       VALUE_NONE);
        put_figures(table, mpi, &rank->figures);
        table_put_number_if(table, mpi->has_waits, rank->caused_ns);
    }
}

void view_traffic(const struct profile *profile, struct table *table)
{
    TABLE_COLUMNS(table, {"from", VALUE_ID}, {"to", VALUE_ID}, {"transfers", VALUE_COUNT},
                  {"bytes", VALUE_BYTES});
    VEC_EACH (pair, profile_mpi(profile)->traffic) {
        table_add_row(table, (double)pair->bytes);
        const uint64_t numbers[] = {pair->from, pair->to, pair->transfers, pair->bytes};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            table_put_number(table, numbers[i]);
    }
    table_keep_major(table, TEXT_ROWS);
}

static const char *block_name(struct table *table, const char *prefix, uint32_t block,
                              uint32_t width, uint32_t ranks)
{
    uint32_t first = block * width, last = MIN(first + width, ranks) - 1;
    SCOPED_MEMORY char *name = text_format(last > first ? "%s%u-%u" : "%s%u", prefix, first, last);
    return strings_text(&table->texts, strings_add(&table->texts, name));
}

// Many ranks are shown in blocks.
void view_matrix(const struct profile *profile, struct table *table)
{
    const struct mpi_analysis *mpi = profile_mpi(profile);
    uint32_t ranks = 0;
    VEC_EACH (pair, mpi->traffic)
        ranks = MAX(ranks, MAX(pair->from, pair->to) + 1);
    uint32_t width = MAX((ranks + MATRIX_COLUMNS - 1) / MATRIX_COLUMNS, 1),
             blocks = (ranks + width - 1) / width;
    uint64_t bytes[MATRIX_COLUMNS][MATRIX_COLUMNS] = {{0}};
    VEC_EACH (pair, mpi->traffic)
        bytes[pair->from / width][pair->to / width] += pair->bytes;
    TABLE_COLUMNS(table, {"from", VALUE_NONE});
    for (uint32_t to = 0; to < blocks; to++)
        TABLE_COLUMNS(table,
                      {block_name(table, "to_", to, width, ranks), VALUE_BYTES, COLUMN_ALWAYS});
    for (uint32_t from = 0; from < blocks; from++) {
        table_add_row(table, 0);
        table_put_cell(
            table, (struct cell){VALUE_TEXT, .text = block_name(table, "", from, width, ranks)});
        for (uint32_t to = 0; to < blocks; to++)
            table_put_number(table, bytes[from][to]);
    }
}

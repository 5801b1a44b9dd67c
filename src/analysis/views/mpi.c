// The views of MPI: by function, by call site, by rank, and by pair of ranks.
#include <inttypes.h>

#include "analysis/summaries/frames.h"
#include "analysis/summaries/tally_rows.h"
#include "analysis/views/views.h"
#include "analysis/waits/mpi.h"

#define TEXT_ROWS 40
#define MATRIX_COLUMNS 12

static void add_columns(struct table *table)
{
    TABLE_COLUMNS(
        table, {"calls", VALUE_COUNT}, {"total_ns", VALUE_NS}, {"wait_ns", VALUE_NS},
        {"late_rank", VALUE_ID}, {"sent_bytes", VALUE_BYTES}, {"received_bytes", VALUE_BYTES},
        {"late_sender_ns", VALUE_NS, COLUMN_MINOR}, {"late_receiver_ns", VALUE_NS, COLUMN_MINOR},
        {"late_member_ns", VALUE_NS, COLUMN_MINOR}, {"no_progress_ns", VALUE_NS, COLUMN_MINOR},
        {"init_wait_ns", VALUE_NS, COLUMN_MINOR}, {"finalize_wait_ns", VALUE_NS, COLUMN_MINOR});
}

static void put_figures(struct table *table, const struct mpi_analysis *mpi,
                        const struct mpi_figures *figures)
{
    uint64_t late_rank;
    bool is_known = mpi_knows_waits(mpi, figures),
         waited = mpi_late_rank(figures, &late_rank) && is_known;
    table_put_number(table, figures->calls);
    table_put_number(table, figures->total_ns);
    table_put_number_if(table, is_known, mpi_wait_ns(figures));
    table_put_number_if(table, waited, late_rank);
    table_put_number(table, figures->sent_bytes);
    table_put_number(table, figures->received_bytes);
    for (int kind = 0; kind < MPI_WAIT_KINDS; kind++)
        table_put_number_if(table, is_known, figures->wait_ns[kind]);
    table_put_number_if(table, is_known, figures->no_progress_ns);
    table_put_number_if(table, is_known, figures->init_wait_ns);
    table_put_number_if(table, is_known, figures->finalize_wait_ns);
}

struct call_site {
    const char *text; // NULL if it is not known
    const char *function, *file;
    uint64_t line;
};

struct site_row {
    uint32_t function;
    struct call_site site, caller;
    const struct mpi_row *longest;
    struct mpi_figures figures;
    uint64_t ranks;
};

static const struct known_function *function_of(const struct profile *profile,
                                                const struct profile_part *part, uint32_t frame)
{
    return &profile->functions.items[part->functions[frame_at(part->catalog, frame)->function]];
}

static bool is_binding(const struct known_function *function)
{
    return function_is_runtime(function) || module_is_mpi(function->module);
}

// How many frames lead up to the site: the caller of MPI, or else the user's own code that reached
// it through a header or from Python.
static size_t frames_to_site(const struct profile *profile, const struct profile_part *part,
                             const id_vec *frames)
{
    size_t count = frames->count;
    while (count > 1 && is_binding(function_of(profile, part, frames->items[count - 1])))
        count--;
    for (size_t i = count; i; i--) {
        const struct known_function *function = function_of(profile, part, frames->items[i - 1]);
        if (function->is_own &&
            (function->kind == FUNCTION_PYTHON ||
             text_equal(function->module,
                        function_of(profile, part, frames->items[count - 1])->module)))
            return i;
    }
    return count;
}

// Equal texts have the same address.
static struct call_site describe_frame(struct table *table, const struct profile *profile,
                                       const struct profile_part *part, uint32_t id)
{
    const struct frame_item *frame = frame_at(part->catalog, id);
    struct call_site site = {.function = function_of(profile, part, id)->name,
                             .file = frame->file ? catalog_text(part->catalog, frame->file) : NULL,
                             .line = frame->line};
    SCOPED_MEMORY char *text = site.file ? text_format("%s (%s:%" PRIu64 ")", site.function,
                                                       text_base_name(site.file), site.line)
                                         : text_copy(site.function);
    site.text = strings_text(&table->texts, strings_add(&table->texts, text));
    return site;
}

static struct site_row site_of_row(struct table *table, const struct profile *profile,
                                   const struct profile_part *part, const struct mpi_row *row)
{
    id_vec frames = {0};
    frames_of_stack(part->catalog, row->stack, &frames);
    size_t count = frames_to_site(profile, part, &frames);
    struct site_row site = {.function = row->function, .longest = row};
    if (count)
        site.site = describe_frame(table, profile, part, frames.items[count - 1]);
    if (count > 1 && !function_is_runtime(function_of(profile, part, frames.items[count - 2])))
        site.caller = describe_frame(table, profile, part, frames.items[count - 2]);
    VEC_FREE(frames);
    return site;
}

static void put_site(struct table *table, const struct profile *profile, struct stack_texts *texts,
                     const struct site_row *row)
{
    const struct mpi_analysis *mpi = profile_mpi(profile);
    const struct mpi_rank *rank = &mpi->ranks.items[row->longest->rank];
    table_add_row(table, (double)row->figures.total_ns);
    table_put_number_if(table, row->ranks == 1 && rank->track->ranks, rank->track->rank);
    table_put_number(table, row->ranks);
    table_put_text(table, profile->functions.items[row->function].name);
    put_figures(table, mpi, &row->figures);
    table_put_number(table, row->figures.lacks_calls);
    table_put_text(table, row->site.text);
    table_put_text(table, row->caller.text);
    table_put_text(table, row->site.function);
    table_put_text(table, row->site.file);
    table_put_number_if(table, row->site.file, row->site.line);
    table_put_text(table, row->site.text
                              ? stack_texts_find(texts, rank->part, row->longest->stack).stack
                              : NULL);
}

// Programs wrap their MPI calls, so a site has a row for each of its callers.
static void list_sites(const struct profile *profile, struct table *table)
{
    const struct mpi_analysis *mpi = profile_mpi(profile);
    SCOPED(map_free) struct map index = {0}, ranks_seen = {0};
    VEC(struct site_row) sites = {0};
    VEC_EACH (row, mpi->rows) {
        struct site_row found = site_of_row(table, profile, mpi->ranks.items[row->rank].part, row);
        const uintptr_t identity[] = {found.function, (uintptr_t)found.site.text,
                                      (uintptr_t)found.caller.text};
        uint64_t key = hash_bytes(identity, sizeof identity), place = map_get(&index, key);
        if (!place) {
            VEC_PUSH(sites, found);
            map_put(&index, key, place = sites.count);
        }
        struct site_row *site = &sites.items[place - 1];
        mpi_figures_add(&site->figures, &row->figures);
        site->longest =
            row->figures.total_ns > site->longest->figures.total_ns ? row : site->longest;
        site->ranks += !map_get(&ranks_seen, key_pair(place, row->rank));
        map_put(&ranks_seen, key_pair(place, row->rank), 1);
    }
    TABLE_COLUMNS(table, {"rank", VALUE_ID, COLUMN_MINOR}, {"ranks", VALUE_COUNT},
                  {"name", VALUE_TEXT, COLUMN_LABEL});
    add_columns(table);
    TABLE_COLUMNS(table, {.name = "partial", .type = VALUE_FLAG},
                  {"site", VALUE_TEXT, COLUMN_LABEL}, {"caller", VALUE_TEXT, COLUMN_LABEL},
                  {"function", VALUE_TEXT, COLUMN_MINOR}, {"file", VALUE_TEXT, COLUMN_MINOR},
                  {"line", VALUE_ID, COLUMN_MINOR}, {"stack", VALUE_TEXT, COLUMN_MINOR});
    SCOPED(stack_texts_free) struct stack_texts texts = {.profile = profile};
    VEC_EACH (site, sites)
        put_site(table, profile, &texts, site);
    VEC_FREE(sites);
    table_keep_major(table, TEXT_ROWS);
}

void view_mpi(const struct profile *profile, struct table *table)
{
    if (profile->settings->per == PER_SITE) {
        list_sites(profile, table);
        return;
    }
    const struct mpi_analysis *mpi = profile_mpi(profile);
    TABLE_COLUMNS(table, {"rank", VALUE_ID}, {"name", VALUE_TEXT, COLUMN_LABEL});
    add_columns(table);
    TABLE_COLUMNS(table, {.name = "partial", .type = VALUE_FLAG});
    VEC_EACH (row, mpi->rows) {
        const struct track_item *track = mpi->ranks.items[row->rank].track;
        table_add_row(table, (double)row->figures.total_ns);
        table_put_number_if(table, track->ranks, track->rank);
        table_put_text(table, profile->functions.items[row->function].name);
        put_figures(table, mpi, &row->figures);
        table_put_number(table, row->figures.lacks_calls);
    }
    table_keep_major(table, TEXT_ROWS);
}

void view_ranks(const struct profile *profile, struct table *table)
{
    const struct mpi_analysis *mpi = profile_mpi(profile);
    TABLE_COLUMNS(table, {"rank", VALUE_ID}, {"host", VALUE_TEXT}, {"pid", VALUE_ID, COLUMN_MINOR},
                  {"wall_ns", VALUE_NS}, {"wait_share_pct", VALUE_PERCENT});
    add_columns(table);
    TABLE_COLUMNS(table, {"caused_wait_ns", VALUE_NS}, {.name = "partial", .type = VALUE_FLAG},
                  {"ready_ns", VALUE_NS}, {"cpus", VALUE_TEXT});
    SCOPED_MEMORY struct usage **usages = NEW_ARRAY(struct usage *, profile->parts.count);
    for (size_t i = 0; i < profile->parts.count && mpi->ranks.count; i++)
        usages[i] = usage_of_tracks(&profile->parts.items[i]);
    VEC_EACH (rank, mpi->ranks) {
        uint64_t wall_ns = profile_track_ns(rank->part, rank->track);
        table_add_row(table, -(double)rank->track->rank);
        table_put_number_if(table, rank->track->ranks, rank->track->rank);
        table_put_text(table, fact_text(rank->part->catalog, FACT_HOST));
        table_put_number(table, rank->track->pid);
        table_put_number(table, wall_ns);
        table_put_cell(table, (struct cell){.type = mpi_knows_waits(mpi, &rank->figures) && wall_ns
                                                        ? VALUE_PERCENT
                                                        : VALUE_NONE,
                                            .real = 100 * (double)mpi_wait_ns(&rank->figures) /
                                                    (double)MAX(wall_ns, 1)});
        put_figures(table, mpi, &rank->figures);
        table_put_number_if(table, mpi->has_causes, rank->caused_ns);
        table_put_number(table, rank->figures.lacks_calls);
        const struct catalog *catalog = rank->part->catalog;
        const struct usage *usage =
            &usages[rank->part - profile->parts.items][rank->track - track_at(catalog, 0)];
        table_put_number_if(table, usage->known[USAGE_READY_NS], usage->values[USAGE_READY_NS]);
        table_put_text(table, rank->track->cpus ? catalog_text(catalog, rank->track->cpus) : NULL);
    }
    for (size_t i = 0; i < profile->parts.count; i++)
        free(usages[i]);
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
    // What a rank sent is not known if it is missing, or filtered out.
    bool is_present[MATRIX_COLUMNS] = {0};
    VEC_EACH (rank, mpi->ranks)
        if (rank->track->rank < ranks)
            is_present[rank->track->rank / width] = true;
    TABLE_COLUMNS(table, {"from", VALUE_NONE});
    for (uint32_t to = 0; to < blocks; to++)
        TABLE_COLUMNS(table,
                      {block_name(table, "to_", to, width, ranks), VALUE_BYTES, COLUMN_ALWAYS});
    for (uint32_t from = 0; from < blocks; from++) {
        table_add_row(table, 0);
        table_put_cell(table, (struct cell){.type = VALUE_TEXT,
                                            .text = block_name(table, "", from, width, ranks)});
        for (uint32_t to = 0; to < blocks; to++)
            table_put_number_if(table, is_present[from] || bytes[from][to], bytes[from][to]);
    }
}

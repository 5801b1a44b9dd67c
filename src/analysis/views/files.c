// The views of I/O: by file, by folder, by mount and by stack.
#include "base/files.h"
#include "analysis/summaries/io_times.h"
#include "analysis/summaries/tally_rows.h"
#include "analysis/views/views.h"
#include "bare/bounds.h"

#define TEXT_ROWS 40
// The loader reads the first page of each library by itself.
#define NOTABLE_UNSEEN_BYTES MIB

enum grouping { BY_FILE, BY_FOLDER, BY_MOUNT };

struct file_row {
    uint32_t scope, files;
    bool has_others; // so the number of its files is not known
    const char *path;
    size_t path_size;
    const struct profile_part *part; // these two of the one that took longest
    const struct file_item *item;
    uint64_t values[FILE_TRANSFER_PERIOD];
    size_t first_member, last_member;
};

// What a row is summed from, as a linked list.
struct member_link {
    struct io_member member;
    size_t next; // 0 at the end
};

typedef VEC(struct file_row) file_row_vec;
typedef VEC(struct member_link) member_link_vec;

static uint64_t time_of(const uint64_t *values)
{
    return values[FILE_READ_TIME] + values[FILE_WRITE_TIME] + values[FILE_METADATA_TIME];
}

// One file's extent is the furthest that anybody read. Those of different files add up.
static void add_row(file_row_vec *rows, member_link_vec *links, struct map *index,
                    const struct file_row *added, bool is_same_file)
{
    uint64_t key = hash_bytes(added->path, added->path_size) + added->scope,
             place = map_get(index, key);
    if (!place) {
        VEC_PUSH(*rows, *added);
        map_put(index, key, rows->count);
        return;
    }
    struct file_row *row = &rows->items[place - 1];
    uint64_t extent = MAX(row->values[FILE_READ_EXTENT], added->values[FILE_READ_EXTENT]);
    for (unsigned i = 0; i < COUNT_OF(row->values); i++)
        row->values[i] += added->values[i];
    row->values[FILE_READ_EXTENT] = is_same_file ? extent : row->values[FILE_READ_EXTENT];
    row->files += !is_same_file;
    row->has_others |= added->has_others;
    links->items[row->last_member].next = added->first_member;
    row->last_member = added->last_member;
    if (time_of(added->item->values) > time_of(row->item->values)) {
        row->part = added->part;
        row->item = added->item;
    }
}

static file_row_vec sum_files(const struct profile *profile, member_link_vec *links)
{
    file_row_vec rows = {0};
    VEC_ADD(*links);
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < file_count(part->catalog); id++) {
            const struct file_item *item = file_at(part->catalog, id);
            const char *path = catalog_text(part->catalog, item->path);
            struct file_row row = {.scope = part->tracks[item->track].scope,
                                   .files = 1,
                                   .has_others = path_is_of_others(path),
                                   .path = path,
                                   .path_size = strlen(path),
                                   .part = part,
                                   .item = item};
            memcpy(row.values, item->values, sizeof row.values);
            if (!part->filter->tracks[item->track] ||
                !(profile->settings->all || path_is_storage(path)))
                continue;
            row.first_member = row.last_member = links->count;
            VEC_PUSH(*links, {.member = {.part = part, .item = item}});
            add_row(&rows, links, &index, &row, true);
        }
    }
    return rows;
}

static void regroup(file_row_vec *rows, member_link_vec *links, enum grouping grouping)
{
    file_row_vec groups = {0};
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (row, *rows) {
        const char *slash = strrchr(row->path, '/');
        if (grouping == BY_MOUNT && row->item->mount)
            row->path_size = strlen(row->path = catalog_text(row->part->catalog, row->item->mount));
        else if (slash)
            row->path_size = MAX((size_t)(slash - row->path), 1);
        add_row(&groups, links, &index, row, false);
    }
    VEC_FREE(*rows);
    *rows = groups;
}

static void add_columns(struct table *table)
{
    static const char *const sizes[FILE_SIZE_CLASSES] = {"under_256", "under_4k",  "under_64k",
                                                         "under_1m",  "under_16m", "from_16m"};
    TABLE_COLUMNS(table, {"path", VALUE_TEXT, COLUMN_LABEL}, {"total_ns", VALUE_NS},
                  {"opens", VALUE_COUNT}, {"reads", VALUE_COUNT}, {"read_bytes", VALUE_BYTES},
                  {"writes", VALUE_COUNT}, {"written_bytes", VALUE_BYTES},
                  {"other_calls", VALUE_COUNT, COLUMN_MINOR}, {"errors", VALUE_COUNT, COLUMN_MINOR},
                  {"read_ns", VALUE_NS, COLUMN_MINOR}, {"write_ns", VALUE_NS, COLUMN_MINOR},
                  {"metadata_ns", VALUE_NS, COLUMN_MINOR},
                  {"mapped_bytes", VALUE_BYTES, COLUMN_MINOR});
    for (unsigned i = 0; i < FILE_SIZE_CLASSES; i++)
        TABLE_COLUMNS(table, {sizes[i], VALUE_COUNT, COLUMN_MINOR});
    TABLE_COLUMNS(table, {"bytes_per_s", VALUE_BYTES}, {"metadata_pct", VALUE_PERCENT},
                  {"sequential_pct", VALUE_PERCENT}, {"times_read", VALUE_REAL},
                  {"file_system", VALUE_TEXT, COLUMN_MINOR}, {"site", VALUE_TEXT, COLUMN_MINOR},
                  {"stack", VALUE_TEXT, COLUMN_MINOR});
}

static void put_ratio(struct table *table, double part, uint64_t whole)
{
    if (whole)
        table_put_real(table, part / (double)whole, VALUE_NONE);
    else
        table_put_cell(table, (struct cell){0});
}

// Transfers that ran side by side count once. 0 if it is not known.
static uint64_t transferring_ns(const struct profile *profile, const member_link_vec *links,
                                const struct file_row *row)
{
    if (profile->skips_io_rates)
        return 0;
    io_member_vec members = {0};
    for (size_t link = row->first_member; link; link = links->items[link].next)
        VEC_PUSH(members, links->items[link].member);
    uint64_t ns = io_covered_ns(profile, &members, IO_TRANSFERS);
    VEC_FREE(members);
    return ns;
}

static void put_figures(struct table *table, const uint64_t *values, uint64_t transfer_ns)
{
    static const unsigned order[] = {FILE_OPENS,         FILE_READS,         FILE_READ_BYTES,
                                     FILE_WRITES,        FILE_WRITTEN_BYTES, FILE_OTHER_CALLS,
                                     FILE_ERRORS,        FILE_READ_TIME,     FILE_WRITE_TIME,
                                     FILE_METADATA_TIME, FILE_MAPPED_BYTES};
    uint64_t transfers = 0;
    table_put_number(table, time_of(values));
    for (size_t i = 0; i < COUNT_OF(order); i++)
        table_put_number(table, values[order[i]]);
    for (unsigned i = 0; i < FILE_SIZE_CLASSES; i++) {
        table_put_number(table, values[FILE_SIZES + i]);
        transfers += values[FILE_SIZES + i];
    }
    table_put_number_if(
        table, transfer_ns,
        (uint64_t)((__uint128_t)(values[FILE_READ_BYTES] + values[FILE_WRITTEN_BYTES]) * NS_PER_S /
                   MAX(transfer_ns, 1)));
    put_ratio(table, 100 * (double)values[FILE_METADATA_TIME], time_of(values));
    put_ratio(table, 100 * (double)excess(transfers, values[FILE_JUMPS]), transfers);
    put_ratio(table, (double)values[FILE_READ_BYTES], values[FILE_READ_EXTENT]);
}

struct unseen_bytes profile_unseen_bytes(const struct profile *profile)
{
    uint64_t kernel[2] = {0}, hooks[2] = {0}, fetched = 0, queued = 0;
    bool is_known = false;
    VEC_EACH (part, profile->parts) {
        bool is_comparable =
            fact_value(part->catalog, FACT_IO) && !fact_value(part->catalog, FACT_EVER_STOPPED);
        if (!is_comparable)
            continue;
        is_known = true;
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            bool counts = track->kind == TRACK_THREAD && part->filter->tracks[track->parent];
            kernel[0] += counts ? track->read_bytes : 0;
            kernel[1] += counts ? track->written_bytes : 0;
            fetched += counts ? track->fetched_bytes : 0;
        }
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *site = tally_at(part->catalog, id);
            if (site->kind != TALLY_IO_SITE || !part->filter->tracks[site->track])
                continue;
            hooks[0] += site->values[SITE_READ_BYTES] - site->values[SITE_QUEUED_READ_BYTES];
            hooks[1] += site->values[SITE_WRITTEN_BYTES] - site->values[SITE_QUEUED_WRITTEN_BYTES];
            queued += site->values[SITE_QUEUED_READ_BYTES];
        }
    }
    // Page faults show only in what came from storage.
    return (struct unseen_bytes){
        .is_known = is_known,
        .read = MAX(excess(kernel[0], hooks[0]), excess(fetched, hooks[0] + queued)),
        .written = excess(kernel[1], hooks[1])};
}

static void put_unseen(const struct profile *profile, struct table *table)
{
    struct unseen_bytes unseen = profile_unseen_bytes(profile);
    if (unseen.read + unseen.written < NOTABLE_UNSEEN_BYTES || profile->settings->per != PER_RUN)
        return;
    table_add_row(table, 1e18);
    table_put_text(table, "(not through libc)");
    // Only the bytes are known.
    for (size_t i = 1; i < table->columns.count; i++) {
        bool is_read = text_equal(table->columns.items[i].name, "read_bytes");
        table_put_number_if(table,
                            is_read || text_equal(table->columns.items[i].name, "written_bytes"),
                            is_read ? unseen.read : unseen.written);
    }
}

static int slowest_first(const void *a, const void *b)
{
    return ORDER_OF(time_of(((const struct file_row *)b)->values),
                    time_of(((const struct file_row *)a)->values));
}

static void list(const struct profile *profile, struct table *table, enum grouping grouping)
{
    const struct settings *settings = profile->settings;
    member_link_vec links = {0};
    file_row_vec rows = sum_files(profile, &links);
    if (grouping != BY_FILE)
        regroup(&rows, &links, grouping);
    VEC_SORT(rows, slowest_first);
    // There may be millions.
    if (settings->top && !settings->name.count && !*settings->sort)
        table->rows_cut = excess(rows.count, settings->top);
    rows.count -= table->rows_cut;
    scope_add_columns(profile, table);
    add_columns(table);
    if (grouping != BY_FILE)
        TABLE_COLUMNS(table, {"files", VALUE_COUNT});
    SCOPED(stack_texts_free) struct stack_texts texts = {.profile = profile};
    VEC_EACH (row, rows) {
        SCOPED_MEMORY char *path = text_copy_part(row->path, row->path_size);
        struct stack_text stack = stack_texts_find(&texts, row->part, row->item->stack);
        table_add_row(table, (double)time_of(row->values));
        scope_put(profile, table, row->scope);
        table_put_text(table, path);
        put_figures(table, row->values, transferring_ns(profile, &links, row));
        table_put_text(table, catalog_text(row->part->catalog, row->item->file_system));
        table_put_text(table, stack.site);
        table_put_text(table, stack.stack);
        if (grouping != BY_FILE)
            table_put_number_if(table, !row->has_others, row->files);
    }
    put_unseen(profile, table);
    table_keep_major(table, TEXT_ROWS);
    VEC_FREE(rows);
    VEC_FREE(links);
}

void view_files(const struct profile *profile, struct table *table)
{
    list(profile, table, BY_FILE);
}

void view_folders(const struct profile *profile, struct table *table)
{
    list(profile, table, BY_FOLDER);
}

void view_mounts(const struct profile *profile, struct table *table)
{
    list(profile, table, BY_MOUNT);
}

void view_io(const struct profile *profile, struct table *table)
{
    SCOPED(tally_rows_free) struct tally_rows sums;
    tally_rows_sum(&sums, profile, TALLY_IO_SITE, 0);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"calls", VALUE_COUNT}, {"total_ns", VALUE_NS},
                  {"read_bytes", VALUE_BYTES}, {"written_bytes", VALUE_BYTES},
                  {"site", VALUE_TEXT, COLUMN_LABEL}, {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, sums.rows) {
        table_add_row(table, (double)row->values[SITE_TIME]);
        scope_put(profile, table, row->scope);
        for (unsigned i = SITE_CALLS; i <= SITE_WRITTEN_BYTES; i++)
            table_put_number(table, row->values[i]);
        table_put_text(table, row->text.site);
        table_put_text(table, row->text.stack);
    }
    table_keep_major(table, TEXT_ROWS);
}

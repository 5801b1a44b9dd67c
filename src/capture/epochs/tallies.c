#include "capture/epochs/tallies.h"

// The two epochs at a range's ends may take this part of the run. It holds from 8 seconds on.
#define RUN_PER_END_EPOCHS 4

// The catalog is read again, up to one epoch's end after another.
struct rereading {
    const struct capture *capture;
    struct catalog catalog;
    size_t chunks; // that it has taken
};

// Tallies and files, each as many as the whole run has.
struct values {
    struct tally_item *tallies;
    struct file_item *files;
};

bool tally_value_adds_up(const struct tally_item *tally, size_t value)
{
    return (tally->kind != TALLY_HEAP && tally->kind != TALLY_DEVICE_MEMORY) ||
           value < HEAP_LIVE_BYTES;
}

bool file_value_adds_up(size_t value)
{
    return value != FILE_READ_EXTENT && value < FILE_TRANSFER_PERIOD;
}

static uint64_t length_around(const struct capture *capture, uint64_t ns)
{
    size_t index = epoch_at(&capture->epochs, ns);
    if (ns <= capture->start_ns || ns >= capture->end_ns)
        return 0;
    return index < capture->epochs.count
               ? capture->epochs.items[index].end_ns - capture->epochs.items[index].start_ns
               : capture->end_ns - VEC_LAST(capture->epochs).end_ns;
}

bool epochs_can_narrow_tallies(const struct capture *capture, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t most_ns = (capture->end_ns - capture->start_ns) / RUN_PER_END_EPOCHS;
    return capture->epochs.count &&
           2 * MAX(MAX(length_around(capture, from_ns), length_around(capture, to_ns)),
                   SHORTEST_EPOCH_NS) <=
               most_ns;
}

// The catalog as it was after that many epochs.
static const struct catalog *reread(struct rereading *work, size_t epochs)
{
    const struct capture *capture = work->capture;
    if (epochs > capture->epochs.count || (epochs && !capture->epochs.items[epochs - 1].own.edges))
        return &capture->catalog;
    SCOPED_BUFFER(content);
    for (; epochs && work->chunks < capture->epochs.items[epochs - 1].catalog_chunks;
         work->chunks++)
        if (!long_content_read(capture->fd, capture->catalog_chunks.items[work->chunks],
                               capture->readable_end, CHUNK_CATALOG, &content) ||
            !catalog_decode(&work->catalog, buffer_bytes(&content)))
            return &capture->catalog;
    return &work->catalog;
}

static struct values values_of(const struct catalog *catalog, const struct catalog *whole)
{
    struct values values = {.tallies = NEW_ARRAY(struct tally_item, tally_count(whole)),
                            .files = NEW_ARRAY(struct file_item, file_count(whole))};
    memcpy(values.tallies, tally_at(catalog, 0),
           MIN(tally_count(catalog), tally_count(whole)) * sizeof *values.tallies);
    memcpy(values.files, file_at(catalog, 0),
           MIN(file_count(catalog), file_count(whole)) * sizeof *values.files);
    return values;
}

static void values_free(struct values *values)
{
    free(values->tallies);
    free(values->files);
}

// A moment between two readings.
struct between {
    size_t epochs; // before it
    uint64_t part_ns, length_ns;
    struct values before, after;
};

static struct between between_readings(const struct capture *capture, uint64_t ns)
{
    const epoch_vec *epochs = &capture->epochs;
    size_t count = VEC_RANK(*epochs, catalog_ns, ns);
    uint64_t before_ns = count ? epochs->items[count - 1].catalog_ns : capture->start_ns,
             after_ns = count < epochs->count ? epochs->items[count].catalog_ns : capture->end_ns,
             length_ns = MAX(excess(after_ns, before_ns), 1);
    return (struct between){.epochs = count,
                            .part_ns = ns >= after_ns ? length_ns : excess(ns, before_ns),
                            .length_ns = length_ns};
}

static uint64_t value_at(const struct between *moment, uint64_t before, uint64_t after)
{
    return before + (uint64_t)(((__uint128_t)excess(after, before) * moment->part_ns +
                                moment->length_ns / 2) /
                               moment->length_ns);
}

#define VALUE_AT(moment, table) \
    value_at(moment, (moment)->before.table[id].values[i], (moment)->after.table[id].values[i])

static void narrow_tallies(struct tally_item *tallies, uint32_t count, const struct between *from,
                           const struct between *to)
{
    for (uint32_t id = 1; id < count; id++) {
        struct tally_item *tally = &tallies[id];
        bool has_gained = false;
        for (size_t i = 0; i < TALLY_VALUES; i++) {
            bool adds_up = tally_value_adds_up(tally, i);
            tally->values[i] = adds_up ? excess(VALUE_AT(to, tallies), VALUE_AT(from, tallies))
                                       : to->after.tallies[id].values[i];
            has_gained |= tally->values[i] && (adds_up || i == HEAP_LIVE_BYTES);
        }
        tally->track = has_gained ? tally->track : 0;
    }
}

static void narrow_files(struct file_item *files, uint32_t count, const struct between *from,
                         const struct between *to, uint64_t from_ns, uint64_t to_ns)
{
    for (uint32_t id = 1; id < count; id++) {
        struct file_item *file = &files[id];
        bool has_gained = false;
        for (size_t i = 0; i < FILE_KEPT_VALUES; i++) {
            uint64_t *value = &file->values[i];
            if (i >= FILE_TRANSFER_PERIOD) {
                *value = *value ? MIN(MAX(*value, from_ns), to_ns) : 0;
            } else if (file_value_adds_up(i)) {
                *value = excess(VALUE_AT(to, files), VALUE_AT(from, files));
                has_gained |= *value > 0;
            }
        }
        file->values[FILE_READ_EXTENT] =
            MIN(file->values[FILE_READ_EXTENT], file->values[FILE_READ_BYTES]);
        file->track = has_gained ? file->track : 0;
    }
}

struct catalog *catalog_narrowed(const struct capture *capture, uint64_t from_ns, uint64_t to_ns)
{
    const struct catalog *whole = &capture->catalog;
    struct rereading work = {.capture = capture};
    catalog_init(&work.catalog);
    struct between from = between_readings(capture, from_ns),
                   to = between_readings(capture, MAX(from_ns, to_ns));
    from.before = values_of(reread(&work, from.epochs), whole);
    if (to.epochs == from.epochs)
        to.before = values_of(reread(&work, to.epochs), whole);
    from.after = values_of(reread(&work, from.epochs + 1), whole);
    if (to.epochs != from.epochs)
        to.before = values_of(reread(&work, to.epochs), whole);
    to.after = values_of(reread(&work, to.epochs + 1), whole);
    catalog_free(&work.catalog);

    struct values narrowed = values_of(whole, whole);
    narrow_tallies(narrowed.tallies, tally_count(whole), &from, &to);
    narrow_files(narrowed.files, file_count(whole), &from, &to, from_ns, to_ns);
    struct values *readings[] = {&from.before, &from.after, &to.before, &to.after};
    for (size_t i = 0; i < COUNT_OF(readings); i++)
        values_free(readings[i]);
    struct catalog *catalog = NEW(struct catalog);
    *catalog = *whole;
    catalog->tables[ITEM_TALLY].fields.items = (uint64_t *)narrowed.tallies;
    catalog->tables[ITEM_FILE].fields.items = (uint64_t *)narrowed.files;
    return catalog;
}

void catalog_narrowed_free(struct catalog *catalog)
{
    free(catalog->tables[ITEM_TALLY].fields.items);
    free(catalog->tables[ITEM_FILE].fields.items);
    free(catalog);
}

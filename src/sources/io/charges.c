#include "sources/io/charges.h"

#include "sources/io/other_files.h"

// Keeps a file's two costliest call sites, as Misra and Gries find frequent items: any other site's
// time is taken off the cheaper one, which is replaced when it reaches zero.
static ALWAYS_INLINE void note_site(uint64_t *sites, uint64_t *times, uint64_t site, uint64_t ticks)
{
    unsigned slot = sites[0] == site ? 0 : sites[1] == site ? 1 : times[1] < times[0];
    if (sites[slot] == site) {
        times[slot] += ticks;
    } else if (ticks < times[slot]) {
        times[slot] -= ticks;
    } else {
        sites[slot] = site;
        times[slot] = ticks;
    }
}

static ALWAYS_INLINE void add_time(struct wire_tally *file, const struct io_charge *charge,
                                   unsigned timed_as)
{
    uint64_t *values = file->values;
    note_site(values + FILE_SITES, values + FILE_SITE_TIMES, charge->site->self, charge->ticks);
    if (charge->failed)
        tally_count(file, FILE_ERRORS, 1);
    file_extend_period(file,
                       timed_as == FILE_METADATA_TIME ? FILE_METADATA_PERIOD : FILE_TRANSFER_PERIOD,
                       charge->ticks, charge->end_ticks);
    tally_add(file, timed_as, charge->ticks);
}

static ALWAYS_INLINE void charge_site(const struct io_charge *charge)
{
    tally_count(charge->site, SITE_CALLS, 1);
    tally_add(charge->site, SITE_TIME, charge->ticks);
}

void charge_metadata(const struct io_charge *charge, unsigned counted_as, unsigned timed_as)
{
    charge_site(charge);
    struct wire_tally *file = charge->file;
    if (!file)
        return;
    tally_count(file, counted_as, 1);
    add_time(file, charge, timed_as);
    if (UNLIKELY(file->key.subject == ROW_OF_OTHER_FILES) &&
        (file = other_file_credit(file, file_last_candidate(), charge->ticks))) {
        tally_count(file, counted_as, 1);
        add_time(file, charge, timed_as);
    }
}

struct transfer {
    bool writes, jumps;
    uint64_t bytes, read_extent;
};

static ALWAYS_INLINE void add_transfer(struct wire_tally *file, const struct io_charge *charge,
                                       struct transfer transfer)
{
    uint64_t *values = file->values;
    tally_count(file, transfer.writes ? FILE_WRITES : FILE_READS, 1);
    tally_count(file, transfer.writes ? FILE_WRITTEN_BYTES : FILE_READ_BYTES, transfer.bytes);
    if (transfer.bytes)
        tally_count(file, FILE_SIZES + file_size_class(transfer.bytes), 1);
    if (transfer.jumps)
        tally_count(file, FILE_JUMPS, 1);
    if (transfer.read_extent > values[FILE_READ_EXTENT])
        values[FILE_READ_EXTENT] = transfer.read_extent;
    add_time(file, charge, transfer.writes ? FILE_WRITE_TIME : FILE_READ_TIME);
}

void charge_transfer(const struct io_charge *charge, struct descriptor *descriptor, bool writes,
                     int64_t offset, uint64_t bytes)
{
    tally_count(charge->site, writes ? SITE_WRITTEN_BYTES : SITE_READ_BYTES, bytes);
    charge_site(charge);
    struct wire_tally *file = charge->file;
    if (!file)
        return;
    struct transfer transfer = {.writes = writes, .bytes = bytes};
    if (bytes && offset >= 0 && descriptor) {
        transfer.jumps = (uint64_t)offset != descriptor->transferred_to;
        descriptor->transferred_to = (uint64_t)offset + bytes;
        transfer.read_extent = writes ? 0 : descriptor->transferred_to;
    }
    add_transfer(file, charge, transfer);
    if (UNLIKELY(descriptor && descriptor->candidate) &&
        (file = other_file_credit(file, descriptor->candidate, charge->ticks)))
        add_transfer(file, charge, transfer);
}

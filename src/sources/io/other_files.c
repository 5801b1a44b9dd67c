#include "sources/io/other_files.h"

#include "agent/events/intern.h"
#include "agent/events/names.h"
#include "agent/state.h"

// The time of a queued request is not known yet, but a disk takes about this long.
#define QUEUED_REQUEST_NS (10 * NS_PER_US)
#define MEMORY_FILE "/memfd:"

struct file_copy {
    uint64_t key;
    struct wire_tally *others; // the row that has its figures meanwhile
    uint64_t tally[sizeof(struct wire_tally) / sizeof(uint64_t) + FILE_VALUES];
};

struct file_candidates {
    struct candidates keys;
    struct file_copy copies[CANDIDATES];
};

PROCESS_STATE(struct file_candidates, file_candidates);

static struct wire_tally *tally_of(struct file_copy *copy)
{
    return (struct wire_tally *)copy->tally;
}

// NULL if it has lost its place.
static struct file_copy *credit(const struct wire_tally *others, uint64_t key, uint64_t ns,
                                uint64_t *weight)
{
    struct file_candidates *all = key ? file_candidates() : NULL;
    if (!all)
        return NULL;
    const struct candidate_key *candidate = candidates_credit(&all->keys, key, ns);
    struct file_copy *copy = &all->copies[candidate - all->keys.items];
    *weight = candidate->weight;
    return copy->key == key && copy->others == others ? copy : NULL;
}

struct wire_tally *other_file_credit(const struct wire_tally *others, uint64_t candidate,
                                     uint64_t ticks)
{
    struct file_copy *copy =
        credit(others, candidate, ticks ? ticks_to_ns(ticks) : QUEUED_REQUEST_NS, &(uint64_t){0});
    // A queued request is corrected later, in the row that it was added to, so it must stay there.
    return copy && ticks ? tally_of(copy) : NULL;
}

bool other_file_stays(const struct wire_tally *others, uint64_t candidate)
{
    uint64_t weight, price = intern_price(TABLE_PATHS);
    // Without a price, it is the arena that is full.
    return credit(others, candidate, 0, &weight) && (weight < price || !price);
}

// A thread that was slow may have added to the copy of another path. So no more is taken from a
// row than it has, and the sums stay exact.
static void move_figures(struct file_copy *copy, struct wire_tally *file)
{
    struct wire_tally *others = EXCHANGE(copy->others, NULL);
    for (unsigned i = 0; others && i < FILE_VALUES; i++) {
        uint64_t value = tally_of(copy)->values[i], had = LOAD(others->values[i]);
        if (i == FILE_READ_EXTENT || i >= FILE_TRANSFER_PERIOD) {
            file->values[i] = value;
            continue;
        }
        while (!COMPARE_SWAP(others->values[i], had, excess(had, value))) {
        }
        FETCH_ADD(file->values[i], MIN(had, value));
    }
    if (others)
        tally_changed(others);
    tally_changed(file);
}

// The row of the nearest folder above that has or gets one.
static struct wire_tally *row_of_others(char *path)
{
    bool is_in_memory = text_after(path, MEMORY_FILE), is_storage = path_is_storage(path);
    char *end = is_in_memory ? path + sizeof MEMORY_FILE - 1 : (char *)text_base_name(path);
    for (;;) {
        char *above = is_in_memory ? path : end - 1;
        while (above > path && above[-1] != '/')
            above--;
        // What is in /proc, /sys or /dev must not end up among the files of a disk.
        bool is_last = above == path || (!is_storage && above == path + 1);
        text_append(end, path + PATH_MAX, OTHER_FILES);
        arena_ref name = name_intern_in(is_last ? TABLE_OWN : TABLE_PARENTS, 1, NAME_PLAIN, path);
        if (name || is_last)
            return name ? tally_for_file(name, ROW_OF_OTHER_FILES) : NULL;
        end = above;
    }
}

static NOINLINE struct wire_tally *row_beyond_bound(char *path, uint64_t *key)
{
    struct file_candidates *all = file_candidates();
    if (!all)
        return row_of_others(path);
    uint64_t hash = hash_bytes(path, text_length(path)) | 1, price = intern_price(TABLE_PATHS);
    const struct candidate_key *candidate = candidates_credit(&all->keys, hash, 0);
    struct file_copy *copy = &all->copies[candidate - all->keys.items];
    arena_ref name = price && candidate->weight >= price
                         ? name_intern_in(TABLE_PATHS, PRICE_UNPAYABLE, NAME_PLAIN, path)
                         : 0;
    if (name) {
        struct wire_tally *file = tally_for_file(name, ROW_OF_FILE);
        if (copy->key == hash)
            move_figures(copy, file);
        return file;
    }
    intern_note_fold(TABLE_PATHS);
    struct wire_tally *others = row_of_others(path);
    if (copy->key != hash || copy->others != others) {
        memset(copy, 0, sizeof *copy);
        tally_of(copy)->queued = 1; // the recorder never reads it
        copy->others = others;
        copy->key = hash;
    }
    *key = hash;
    return others;
}

struct wire_tally *file_row(char *path, uint64_t *candidate)
{
    *candidate = 0;
    // Pipes, sockets and the like are named by their kind.
    arena_ref name = name_intern_in(*path == '/' ? TABLE_PATHS : TABLE_OWN, 0, NAME_PLAIN, path);
    if (LIKELY(name))
        return tally_for_file(name, ROW_OF_FILE);
    return *path == '/' ? row_beyond_bound(path, candidate) : NULL;
}

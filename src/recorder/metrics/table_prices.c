#include "recorder/metrics/table_prices.h"

#include "bare/bounds.h"

// In rows of the catalog. A file has a row for each process, and a large build has that many. The
// weights are those of agent/events/intern.c.
static const struct bound files = {.size = 200000, .step = 4096, .first_price = 100 * NS_PER_US},
                          names = {.size = 100000, .step = 2048, .first_price = 4},
                          tallies = {.size = 250000, .step = 4096, .first_price = 4};
// A tally's stack takes about as much memory as the tally if it has so many nodes of its own.
#define NODES_PER_TALLY 8

static const char *const notes[ARENA_TABLES] = {
    [TABLE_PATHS] = "there are too many different paths, so those that took little time are summed "
                    "as " OTHER_FILES " of their folders",
    [TABLE_NAMES] = "there are too many different names, so rare ones are summed as " OTHER_NAMES
                    " or " OTHER_PYTHON_CODE,
    [TABLE_TALLIES] =
        "there are too many different locks or call sites, so rare ones are summed as " OTHER_LOCKS
        " or under " RARE_PATHS,
};

void table_prices_publish(struct control_page *page, struct catalog *catalog, uint64_t named_rows)
{
    const uint64_t prices[ARENA_TABLES] = {
        [TABLE_PATHS] = bound_price(files, file_count(catalog)),
        [TABLE_NAMES] = bound_price(names, named_rows),
        [TABLE_GENERATED_CODE] = bound_price(names, named_rows),
        [TABLE_TALLIES] =
            bound_price(tallies, tally_count(catalog) + stack_count(catalog) / NODES_PER_TALLY)};
    for (enum arena_table table = 0; table < ARENA_TABLES; table++) {
        STORE(page->tables[table].least_price, prices[table]);
        if (notes[table] && LOAD(page->tables[table].has_folded) &&
            !strings_find(&catalog->strings, notes[table]))
            catalog_note(catalog, "%s", notes[table]);
    }
}

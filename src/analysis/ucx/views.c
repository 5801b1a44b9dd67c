// The views of UCX's calls, which come from tallies.
#include "analysis/views/views.h"

#include <inttypes.h>

#include "analysis/summaries/tally_rows.h"
#include "capture/facts.h"

static void add_figure_columns(struct table *table)
{
    TABLE_COLUMNS(table, {"calls", VALUE_COUNT}, {"total_ns", VALUE_NS},
                  {"sent_bytes", VALUE_BYTES}, {"received_bytes", VALUE_BYTES},
                  {"unsized", VALUE_COUNT});
}

static void put_figures(struct table *table, const uint64_t *values)
{
    for (unsigned i = UCX_CALLS; i <= UCX_UNSIZED; i++)
        table_put_number(table, values[i]);
}

static void add_values(uint64_t *sums, const uint64_t *values)
{
    for (unsigned i = 0; i < TALLY_VALUES; i++)
        sums[i] += values[i];
}

void view_ucx(const struct profile *profile, struct table *table)
{
    SCOPED(tally_rows_free) struct tally_rows by_peer;
    SCOPED(map_free) struct map firsts = {0};
    tally_rows_sum(&by_peer, profile, TALLY_UCX, 0);
    VEC_EACH (row, by_peer.rows) {
        uint64_t key = key_pair(row->scope, row->function);
        struct tally_row *first = (struct tally_row *)map_get(&firsts, key);
        if (first)
            add_values(first->values, row->values);
        else
            map_put(&firsts, key, (uintptr_t)row);
    }
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL});
    add_figure_columns(table);
    TABLE_COLUMNS(table, {"wait_ns", VALUE_NS});
    VEC_EACH (row, by_peer.rows) {
        if (map_get(&firsts, key_pair(row->scope, row->function)) != (uintptr_t)row)
            continue;
        table_add_row(table, (double)row->values[UCX_TIME]);
        scope_put(profile, table, row->scope);
        table_put_text(table, profile->functions.items[row->function].name);
        put_figures(table, row->values);
        table_put_number(table, row->values[UCX_IDLE_TIME]);
    }
}

// A process of the run, or else a socket's address or a worker's id.
struct peer {
    const struct catalog *catalog;
    const struct track_item *process;
    const char *address;
    uint64_t id;
};

struct link {
    const struct catalog *catalog;
    const struct track_item *process;
    struct peer peer;
    uint64_t values[TALLY_VALUES];
};

typedef VEC(struct peer) peer_vec;

// Also those of processes that the report leaves out.
static peer_vec find_peers(const struct profile *profile, struct map *places)
{
    peer_vec peers = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *tally = tally_at(part->catalog, id);
            if (tally->kind != TALLY_UCX_PEER)
                continue;
            VEC_PUSH(peers,
                     {.catalog = part->catalog,
                      .process = tally->name ? NULL : track_at(part->catalog, tally->track),
                      .address = tally->name ? catalog_text(part->catalog, tally->name) : NULL,
                      .id = tally->number});
            map_put(places, tally->number, peers.count);
        }
    }
    return peers;
}

static char *process_label(const struct profile *profile, const struct catalog *catalog,
                           const struct track_item *process)
{
    bool has_hosts = profile->parts.count > 1;
    return process->ranks ? text_format("rank %" PRIu64, process->rank)
                          : text_format("%s %" PRIu64 "%s%s", catalog_text(catalog, process->name),
                                        process->pid, has_hosts ? " on " : "",
                                        has_hosts ? fact_text(catalog, FACT_HOST) : "");
}

static void put_link(const struct profile *profile, struct table *table, const struct link *link)
{
    const struct peer *peer = &link->peer;
    SCOPED_MEMORY char *own = process_label(profile, link->catalog, link->process);
    SCOPED_MEMORY char *other = peer->process ? process_label(profile, peer->catalog, peer->process)
                                : peer->address ? text_copy(peer->address)
                                : peer->id      ? text_format("worker %" PRIx64, peer->id)
                                                : NULL;
    table_add_row(table, (double)(link->values[UCX_SENT_BYTES] + link->values[UCX_RECEIVED_BYTES]));
    table_put_text(table, own);
    table_put_text(table, other);
    put_figures(table, link->values);
}

void view_peers(const struct profile *profile, struct table *table)
{
    SCOPED(map_free) struct map peer_places = {0}, link_places = {0};
    peer_vec peers = find_peers(profile, &peer_places);
    VEC(struct link) links = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *tally = tally_at(part->catalog, id);
            const uint64_t *values = tally->values;
            if (tally->kind != TALLY_UCX || !part->filter->tracks[tally->track] ||
                !(values[UCX_SENT_BYTES] | values[UCX_RECEIVED_BYTES] | values[UCX_UNSIZED]))
                continue;
            uint64_t known = map_get(&peer_places, tally->number);
            struct link link = {.catalog = part->catalog,
                                .process = track_at(part->catalog, tally->track),
                                .peer = known ? peers.items[known - 1]
                                              : (struct peer){.id = tally->number}};
            uint64_t key = hash_word((uintptr_t)link.process) +
                           (link.peer.process ? (uintptr_t)link.peer.process : link.peer.id);
            if (!map_get(&link_places, key)) {
                VEC_PUSH(links, link);
                map_put(&link_places, key, links.count);
            }
            add_values(links.items[map_get(&link_places, key) - 1].values, values);
        }
    }
    TABLE_COLUMNS(table, {"process", VALUE_TEXT, COLUMN_LABEL}, {"peer", VALUE_TEXT, COLUMN_LABEL});
    add_figure_columns(table);
    VEC_EACH (link, links)
        put_link(profile, table, link);
    VEC_FREE(links);
    VEC_FREE(peers);
}

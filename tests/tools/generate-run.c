// Writes the captures of an MPI job that is larger, or has worse clocks, than a test can run.
//
//     generate-run FOLDER NODES RANKS_PER_NODE STEPS SKEW_US DRIFT_PPM
//
// In each step every rank sends to the next and receives from the one before, and then all meet in
// a barrier, to which rank 1 comes 1 ms late. Node n's clock is off by n times the skew and drift.
#include <fcntl.h>
#include <stdio.h>

#include "capture/writer.h"

#define START_NS (1000 * NS_PER_S)
#define STEP_NS (1200 * NS_PER_US)
#define STEPS_PER_FLUSH 400

struct node {
    struct writer writer;
    int64_t skew_ns, drift_ppm;
    uint64_t ranks;
    struct buffer arguments;
};

static uint64_t by_own_clock(const struct node *node, uint64_t ns)
{
    return START_NS + ns + (uint64_t)(node->skew_ns + (int64_t)ns * node->drift_ppm / 1000000);
}

static void add(struct node *node, const char *name, enum argument_type type, uint64_t value)
{
    argument_write(
        &node->arguments,
        &(struct argument){catalog_string(&node->writer.catalog, name), type, value, {0}});
}

static void emit(struct node *node, struct stream *stream, enum event_kind kind, const char *name,
                 uint64_t ns)
{
    struct catalog *catalog = &node->writer.catalog;
    uint32_t function = catalog_function(catalog, name, 0, FUNCTION_CODE);
    if (!function_at(catalog, function)->source)
        function_edit(catalog, function)->source = catalog_string(catalog, SOURCE_MPI);
    stream_emit(&node->writer, stream,
                &(struct event){.kind = kind,
                                .id = function,
                                .ns = by_own_clock(node, ns),
                                .arguments = buffer_bytes(&node->arguments)});
    node->arguments.count = 0;
}

static void write_step(struct node *node, struct stream *stream, uint64_t rank, uint64_t step)
{
    uint64_t ns = step * STEP_NS, before = (rank + node->ranks - 1) % node->ranks;
    add(node, ARG_PEER, ARGUMENT_INT, (rank + 1) % node->ranks);
    add(node, ARG_TAG, ARGUMENT_INT, 1);
    add(node, ARG_MESSAGE, ARGUMENT_LINK_FROM, hash_word(rank + 1) + step);
    emit(node, stream, EVENT_BEGIN, "MPI_Send", ns + 1000);
    add(node, ARG_SENT, ARGUMENT_AMOUNT, 800);
    add(node, ARG_COMPLETES, ARGUMENT_KEY, hash_word(rank + 1) + step);
    emit(node, stream, EVENT_END, "MPI_Send", ns + 2000);
    emit(node, stream, EVENT_BEGIN, "MPI_Recv", ns + 3000);
    add(node, ARG_PEER, ARGUMENT_INT, before);
    add(node, ARG_TAG, ARGUMENT_INT, 1);
    add(node, ARG_RECEIVED, ARGUMENT_AMOUNT, 800);
    add(node, ARG_MESSAGE, ARGUMENT_LINK_TO, hash_word(before + 1) + step);
    emit(node, stream, EVENT_END, "MPI_Recv", ns + 9000);
    add(node, ARG_MEMBERS, ARGUMENT_INT, node->ranks);
    add(node, ARG_PATTERN, ARGUMENT_KEY, MEETING_OF_ALL);
    add(node, ARG_JOINS, ARGUMENT_KEY, step + 1);
    emit(node, stream, EVENT_BEGIN, "MPI_Barrier", ns + 10000 + (rank == 1 ? NS_PER_MS : 0));
    add(node, ARG_COMPLETES, ARGUMENT_KEY, step + 1);
    emit(node, stream, EVENT_END, "MPI_Barrier", ns + 18000 + NS_PER_MS);
}

static struct stream *add_rank(struct node *node, uint64_t rank, uint64_t pid)
{
    struct catalog *catalog = &node->writer.catalog;
    struct track_item track = {.parent = 1,
                               .kind = TRACK_PROCESS,
                               .name = catalog_string(catalog, "ring"),
                               .pid = pid,
                               .start_ns = by_own_clock(node, 0),
                               .rank = rank,
                               .ranks = node->ranks};
    track = (struct track_item){.parent = track_add(catalog, track),
                                .kind = TRACK_THREAD,
                                .name = track.name,
                                .pid = pid,
                                .tid = pid,
                                .start_ns = track.start_ns};
    return stream_open(track_add(catalog, track));
}

static bool write_node(struct node *node, const char *folder, uint64_t number, uint64_t ranks,
                       uint64_t steps)
{
    SCOPED_MEMORY char *host = text_format("node%05u", (unsigned)number),
                       *path = text_format("%s/%s.kymo", folder, host);
    struct catalog *catalog = &node->writer.catalog;
    writer_open(&node->writer, open(path, O_RDWR | O_CREAT | O_EXCL, 0666), path,
                (struct writer_limits){0});
    fact_set(catalog, FACT_START_NS, by_own_clock(node, 0));
    fact_set(catalog, FACT_CALENDAR_NS, by_own_clock(node, 0));
    fact_set_text(catalog, FACT_HOST, host);
    track_add(catalog,
              (struct track_item){.kind = TRACK_SYSTEM, .name = catalog_string(catalog, host)});
    VEC(struct stream *) streams = {0};
    for (uint64_t i = 0; i < ranks; i++)
        VEC_PUSH(streams, add_rank(node, number * ranks + i, 100 + i));
    for (uint64_t step = 0; step < steps; step++) {
        if (step % STEPS_PER_FLUSH == 0)
            writer_flush(&node->writer, by_own_clock(node, step * STEP_NS));
        for (uint64_t i = 0; i < ranks; i++)
            write_step(node, streams.items[i], number * ranks + i, step);
    }
    VEC_EACH (stream, streams)
        stream_release(*stream);
    VEC_FREE(streams);
    buffer_free(&node->arguments);
    return !writer_close(&node->writer, by_own_clock(node, steps * STEP_NS));
}

int main(int count, char **words)
{
    int64_t numbers[5] = {0};
    for (int i = 2; i < count && i < 7; i++)
        numbers[i - 2] = strtoll(words[i], NULL, 10);
    for (int64_t number = 0; number < numbers[0]; number++) {
        struct node node = {.skew_ns = number * numbers[3] * 1000,
                            .drift_ppm = number * numbers[4],
                            .ranks = (uint64_t)(numbers[0] * numbers[1])};
        if (!write_node(&node, words[1], (uint64_t)number, (uint64_t)numbers[1],
                        (uint64_t)numbers[2]))
            return 1;
    }
    return count != 7;
}

// Each packet sequence is one of traced's writers. Its packets go in chunks through the first page
// of the shared buffer, which is free again once the daemon has answered the commit.
#include "export/perfetto/producer.h"

#include "export/perfetto/daemon.h"

// Older daemons allow a producer 1023 writers.
#define WRITERS_PER_CONNECTION 1000
// A chunk's header counts its packets in 10 bits.
#define MOST_PACKETS_PER_CHUNK 1000
#define PAGE_HEADER_BYTES 8
#define CHUNK_HEADER_BYTES 8
#define SIZE_BYTES 4
#define FLAGS_SHIFT 10

enum { CONTINUES_PREVIOUS = 1, CONTINUES_IN_NEXT = 2 };
enum { PAGE_OF_ONE_CHUNK = 1 << 28, CHUNK_COMPLETE = 3 };
enum { COMMIT_MOVE = 1, MOVE_PAGE = 1, MOVE_CHUNK = 2, MOVE_BUFFER = 3 };

struct writer {
    struct buffer chunk;
    uint32_t chunks, packets, flags;
};

struct producer {
    VEC(struct daemon) connections;
    VEC(struct writer) writers; // by sequence
    struct error *error;
};

static struct daemon *connection_for(struct producer *producer, uint64_t sequence)
{
    while (!producer->error && producer->connections.count <= sequence / WRITERS_PER_CONNECTION)
        producer->error = daemon_connect(VEC_ADD(producer->connections));
    return producer->error ? NULL : &producer->connections.items[sequence / WRITERS_PER_CONNECTION];
}

struct error *producer_open(struct producer **producer)
{
    *producer = NEW(struct producer);
    return connection_for(*producer, 0) ? NULL : producer_close(*producer);
}

static void commit(struct producer *producer, uint64_t sequence)
{
    struct writer *writer = &producer->writers.items[sequence];
    struct daemon *daemon = writer->packets ? connection_for(producer, sequence) : NULL;
    if (!daemon)
        return;
    uint8_t *chunk = daemon->shared + PAGE_HEADER_BYTES;
    fixed_write(chunk, writer->chunks++, 4);
    fixed_write(chunk + 4, sequence % WRITERS_PER_CONNECTION + 1, 2);
    fixed_write(chunk + 6, writer->packets | writer->flags << FLAGS_SHIFT, 2);
    memcpy(chunk + CHUNK_HEADER_BYTES, writer->chunk.items, writer->chunk.count);
    STORE(*(uint32_t *)daemon->shared, PAGE_OF_ONE_CHUNK | CHUNK_COMPLETE);
    SCOPED_BUFFER(request);
    PROTO_MESSAGE (&request, COMMIT_MOVE) {
        proto_number(&request, MOVE_PAGE, 0);
        proto_number(&request, MOVE_CHUNK, 0);
        proto_number(&request, MOVE_BUFFER, daemon->target_buffer);
    }
    producer->error = daemon_call(daemon, "CommitData", buffer_bytes(&request));
    writer->chunk.count = writer->packets = 0;
    writer->flags = writer->flags & CONTINUES_IN_NEXT ? CONTINUES_PREVIOUS : 0;
}

static void add_packet(struct producer *producer, uint64_t sequence, struct bytes packet)
{
    const struct daemon *daemon = connection_for(producer, sequence);
    struct writer *writer = VEC_REACH(producer->writers, sequence);
    size_t capacity = daemon ? daemon->page_bytes - PAGE_HEADER_BYTES - CHUNK_HEADER_BYTES : 0;
    while (packet.size && !producer->error) {
        size_t size = MIN(packet.size, capacity - writer->chunk.count - SIZE_BYTES);
        for (unsigned i = 0; i < SIZE_BYTES; i++)
            buffer_fixed(&writer->chunk, (size >> 7 * i & 0x7f) | (i + 1 < SIZE_BYTES ? 0x80 : 0),
                         1);
        buffer_append(&writer->chunk, packet.data, size);
        packet = (struct bytes){packet.data + size, packet.size - size};
        writer->flags |= packet.size ? CONTINUES_IN_NEXT : 0;
        if (++writer->packets == MOST_PACKETS_PER_CHUNK ||
            writer->chunk.count + 2 * (size_t)SIZE_BYTES > capacity)
            commit(producer, sequence);
    }
}

// The daemon numbers the sequences itself, and refuses packets that do.
void producer_send(struct producer *producer, struct bytes packets)
{
    struct proto_field packet, sequence;
    for (struct cursor in = cursor_over(packets); proto_read(&in, &packet);) {
        struct cursor fields = cursor_over(packet.bytes);
        if (proto_read(&fields, &sequence))
            add_packet(producer, sequence.number, cursor_bytes(&fields, cursor_left(&fields)));
    }
}

struct error *producer_close(struct producer *producer)
{
    for (size_t sequence = 0; sequence < producer->writers.count; sequence++) {
        commit(producer, sequence);
        buffer_free(&producer->writers.items[sequence].chunk);
    }
    VEC_EACH (daemon, producer->connections)
        daemon_disconnect(daemon);
    struct error *error = producer->error;
    VEC_FREE(producer->writers);
    VEC_FREE(producer->connections);
    free(producer);
    return error;
}

// A trace being written: packets are gathered, and go out in compressed batches.
#pragma once
#include <libdeflate.h>
#include <stdio.h>

#include "base/map.h"
#include "export/perfetto/fields.h"
#include "export/perfetto/proto.h"

struct packets {
    FILE *out;
    struct producer *producer; // if set, packets go to traced instead of `out`
    struct buffer batch, packed;
    struct libdeflate_compressor *packer;
    uint64_t written_bytes;
    struct map taken_ids; // of processes and threads
    uint32_t spare_ids;
    uint32_t sequences, devices;
    bool has_extensions;
    uint64_t uuids;
    struct map interned; // by sequence, table and id
};

void packets_open(struct packets *packets, FILE *out);
void packets_flush(struct packets *packets);
void packets_close(struct packets *packets);

// Well above deflate's window of 32 KiB, and below the 512 KiB that Perfetto allows a packet.
#define BATCH_BYTES (256 * KIB)

static ALWAYS_INLINE size_t packet_begin(struct packets *packets, uint32_t sequence)
{
    size_t start = proto_begin(&packets->batch, TRACE_PACKET);
    proto_number(&packets->batch, PACKET_SEQUENCE, sequence);

    return start;
}

static ALWAYS_INLINE void packet_end(struct packets *packets, size_t start)
{
    proto_end(&packets->batch, start);
    if (UNLIKELY(packets->batch.count > BATCH_BYTES))
        packets_flush(packets);
}

// The statement that follows writes the packet's fields.
#define PACKET(packets, sequence)                                             \
    for (size_t packet_start = packet_begin(packets, sequence); packet_start; \
         packet_end(packets, packet_start), packet_start = 0)

// True the first time for each entry of an interning table, which the caller must then write.
static inline bool packets_must_intern(struct packets *packets, uint32_t sequence, unsigned table,
                                       uint64_t id)
{
    uint64_t key = key_pair(sequence << 5 | table, id);
    if (LIKELY(map_get(&packets->interned, key)))
        return false;
    map_put(&packets->interned, key, 1);
    return true;
}

// Inside a PACKET_INTERNED message.
void packets_intern_text(struct buffer *out, unsigned table, uint64_t id, struct bytes text);
void packets_write_clock(struct buffer *out, unsigned clock, uint64_t ns);

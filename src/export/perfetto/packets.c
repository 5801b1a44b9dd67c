#include "export/perfetto/packets.h"

#include "export/perfetto/producer.h"

void packets_open(struct packets *packets, FILE *out)
{
    *packets = (struct packets){.out = out, .packer = libdeflate_alloc_compressor(1)};
}

void packets_flush(struct packets *packets)
{
    struct buffer *packed = &packets->packed;
    if (packets->producer)
        producer_send(packets->producer,
                      (struct bytes){packets->batch.items, EXCHANGE(packets->batch.count, 0)});
    if (!packets->batch.count)
        return;
    packed->count = 0;
    PROTO_MESSAGE (packed, TRACE_PACKET) {
        PROTO_MESSAGE (packed, PACKET_COMPRESSED) {
            size_t room = libdeflate_zlib_compress_bound(packets->packer, packets->batch.count);
            uint8_t *to = buffer_room(packed, room);
            packed->count += libdeflate_zlib_compress(packets->packer, packets->batch.items,
                                                      packets->batch.count, to, room);
        }
    }
    fwrite(packed->items, 1, packed->count, packets->out);
    packets->written_bytes += packed->count;
    packets->batch.count = 0;
}

void packets_close(struct packets *packets)
{
    packets_flush(packets);
    libdeflate_free_compressor(packets->packer);
    buffer_free(&packets->batch);
    buffer_free(&packets->packed);
    map_free(&packets->interned);
    map_free(&packets->taken_ids);
}

void packets_intern_text(struct buffer *out, unsigned table, uint64_t id, struct bytes text)
{
    PROTO_MESSAGE (out, table) {
        proto_number(out, ENTRY_ID, id);
        proto_bytes(out, ENTRY_TEXT, text);
    }
}

void packets_write_clock(struct buffer *out, unsigned clock, uint64_t ns)
{
    PROTO_MESSAGE (out, SNAPSHOT_CLOCK) {
        proto_number(out, CLOCK_FIELD_ID, clock);
        proto_number(out, CLOCK_FIELD_TIME, ns);
        if (clock == CLOCK_ID_SEQUENCE)
            proto_number(out, CLOCK_FIELD_INCREMENTAL, 1);
    }
}

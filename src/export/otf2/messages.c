#include "export/otf2/messages.h"

#include <inttypes.h>

// The ids of a channel's messages are consecutive, so their high bits stand for the channel.
#define CHANNEL_SHIFT 24

void otf2_messages_add_rank(struct otf2_messages *messages, uint64_t rank, uint32_t location)
{
    VEC_PUSH(messages->locations, location);
    map_put(&messages->indices, rank, messages->locations.count);
}

static bool is_of_collective(const struct otf2_record *record)
{
    return record->members;
}

// UINT32_MAX, which is also OTF2's root of a collective without one, if the export lacks it.
static uint32_t index_of(const struct otf2_messages *messages, uint64_t rank)
{
    return (uint32_t)map_get(&messages->indices, rank) - 1;
}

// The members of a communicator are those who have used it.
static void join(struct otf2_messages *messages, uint64_t key, uint64_t rank)
{
    if (!key || index_of(messages, rank) == UINT32_MAX)
        return;
    uint64_t id = map_get(&messages->communicator_ids, key);
    if (!id) {
        VEC_ADD(messages->members);
        map_put(&messages->communicator_ids, key, id = messages->members.count);
    }
    if (!map_get(&messages->places, key_pair(id, index_of(messages, rank)))) {
        map_put(&messages->places, key_pair(id, index_of(messages, rank)), true);
        VEC_PUSH(messages->members.items[id - 1], index_of(messages, rank));
    }
}

void otf2_messages_count(struct otf2_messages *messages, const struct otf2_record *record,
                         uint64_t rank)
{
    uint8_t kind = record->kind;
    bool sends = kind == MPI_RECORD_SEND || kind == MPI_RECORD_START_SEND,
         receives = kind == MPI_RECORD_RECEIVE || kind == MPI_RECORD_END_RECEIVE;
    if (!sends && !receives && kind != MPI_RECORD_JOIN && kind != MPI_RECORD_START_JOIN)
        return;
    // MPI_Wait does not tell the communicator, so both ends take the sender's.
    if (sends && record->communicator)
        map_put(&messages->channels, record->id >> CHANNEL_SHIFT, record->communicator);
    if (!receives) {
        join(messages, record->communicator, rank);
        join(messages, record->communicator, record->peer);
    }
    uint64_t lacking = map_get(&messages->lacking, record->id);
    lacking = lacking ? lacking : sends || receives ? 2 : record->members;
    if (lacking > 1)
        map_put(&messages->lacking, record->id, lacking - 1);
    else
        map_remove(&messages->lacking, record->id);
}

void otf2_messages_number_members(struct otf2_messages *messages)
{
    for (size_t id = 1; id <= messages->members.count; id++) {
        number_vec *members = &messages->members.items[id - 1];
        VEC_SORT(*members, number_order);
        for (size_t i = 0; i < members->count; i++)
            map_put(&messages->places, key_pair(id, members->items[i]), i + 1);
    }
}

// A rank's number in a communicator, or UINT32_MAX. MPI_COMM_WORLD is 0.
static uint32_t place_in(const struct otf2_messages *messages, OTF2_CommRef id, uint64_t rank)
{
    uint32_t index = index_of(messages, rank);
    return id ? (uint32_t)map_get(&messages->places, key_pair(id, index)) - 1 : index;
}

// A rank that sends to itself has two requests for one message.
static uint64_t receive_request(const struct otf2_record *record)
{
    return ~record->id;
}

bool otf2_messages_write(struct otf2_messages *messages, const struct otf2_record *record,
                         uint64_t rank, struct otf2_stamp stamp)
{
    OTF2_CommRef group = (OTF2_CommRef)map_get(
        &messages->communicator_ids,
        is_of_collective(record) ? record->communicator
                                 : map_get(&messages->channels, record->id >> CHANNEL_SHIFT));
    // Two channels can have the same high bits.
    if (!is_of_collective(record) && (place_in(messages, group, rank) == UINT32_MAX ||
                                      place_in(messages, group, record->peer) == UINT32_MAX))
        group = 0;
    uint32_t peer = place_in(messages, group, record->peer), tag = record->tag;
    if (map_get(&messages->lacking, record->id) ||
        (peer == UINT32_MAX && !is_of_collective(record)))
        return false;
    uint64_t sent = record->sent_bytes, received = record->received_bytes;
    switch (record->kind) {
    case MPI_RECORD_POST:
        OTF2_WRITE(stamp, MpiIrecvRequest, NULL, receive_request(record));
        break;
    case MPI_RECORD_SEND:
        OTF2_WRITE(stamp, MpiSend, NULL, peer, group, tag, sent);
        break;
    case MPI_RECORD_START_SEND:
        OTF2_WRITE(stamp, MpiIsend, NULL, peer, group, tag, sent, record->id);
        break;
    case MPI_RECORD_JOIN:
        OTF2_WRITE(stamp, MpiCollectiveBegin, NULL);
        break;
    case MPI_RECORD_START_JOIN:
        OTF2_WRITE(stamp, NonBlockingCollectiveRequest, NULL, record->id);
        break;
    case MPI_RECORD_RECEIVE:
        OTF2_WRITE(stamp, MpiRecv, NULL, peer, group, tag, received);
        break;
    case MPI_RECORD_END_RECEIVE:
        OTF2_WRITE(stamp, MpiIrecv, NULL, peer, group, tag, received, receive_request(record));
        break;
    case MPI_RECORD_END_SEND:
        OTF2_WRITE(stamp, MpiIsendComplete, NULL, record->id);
        break;
    case MPI_RECORD_LEAVE:
        OTF2_WRITE(stamp, MpiCollectiveEnd, NULL, record->operation, group, peer, sent, received);
        break;
    default:
        OTF2_WRITE(stamp, NonBlockingCollectiveComplete, NULL, record->operation, group, peer, sent,
                   received, record->id);
    }
    return true;
}

// Group 0 lists the ranks' locations. The members of the others are indices of that.
static void define_communicator(struct otf2_archive *archive, OTF2_CommRef id, const char *name,
                                const number_vec *members)
{
    OTF2_DEFINE(archive, Group, id + 1, 0, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI,
                OTF2_GROUP_FLAG_NONE, (uint32_t)members->count, members->items);
    OTF2_DEFINE(archive, Comm, id, otf2_string(archive, name), id + 1, id ? 0 : OTF2_UNDEFINED_COMM,
                OTF2_COMM_FLAG_NONE);
}

void otf2_messages_define(struct otf2_messages *messages, struct otf2_contexts *contexts)
{
    struct otf2_archive *archive = messages->archive;
    if (!messages->locations.count)
        return;
    otf2_define_paradigm(contexts, OTF2_PARADIGM_MPI);
    OTF2_DEFINE(archive, Group, 0, 0, OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI,
                OTF2_GROUP_FLAG_NONE, (uint32_t)messages->locations.count,
                messages->locations.items);
    number_vec members = {0};
    while (members.count < messages->locations.count)
        VEC_PUSH(members, members.count);
    define_communicator(archive, 0, "MPI_COMM_WORLD", &members);
    OTF2_CommRef id = 0;
    VEC_EACH (communicator, messages->members) {
        SCOPED_MEMORY char *name = text_format("Communicator %" PRIu32, ++id);
        define_communicator(archive, id, name, communicator);
    }
    VEC_FREE(members);
}

void otf2_messages_free(struct otf2_messages *messages)
{
    VEC_EACH (communicator, messages->members)
        VEC_FREE(*communicator);
    VEC_FREE(messages->members);
    VEC_FREE(messages->locations);
    map_free(&messages->indices);
    map_free(&messages->places);
    map_free(&messages->lacking);
    map_free(&messages->channels);
    map_free(&messages->communicator_ids);
}

#include "export/otf2/mpi_calls.h"

#include <ctype.h>

#include "base/files.h"

// How far from its call the time of posting may seem to lie, beside a share of the time since.
#define POSTING_SLACK_NS NS_PER_MS
#define POSTING_SLACK_SHARE 1000

struct posting_call {
    uint64_t start_ns, number;
};

#define COLLECTIVE(name, operation, role)                             \
    {                                                                 \
        name, OTF2_COLLECTIVE_OP_##operation, OTF2_REGION_ROLE_##role \
    }

// Calls that create communicators are not here, since Scalasca 2.6 aborts on their operation.
static const struct collective {
    const char *name;
    OTF2_CollectiveOp operation;
    OTF2_RegionRole role;
} collectives[] = {
    COLLECTIVE("barrier", BARRIER, BARRIER),
    COLLECTIVE("bcast", BCAST, COLL_ONE2ALL),
    COLLECTIVE("broadcast", BCAST, COLL_ONE2ALL),
    COLLECTIVE("scatter", SCATTER, COLL_ONE2ALL),
    COLLECTIVE("scatterv", SCATTERV, COLL_ONE2ALL),
    COLLECTIVE("gather", GATHER, COLL_ALL2ONE),
    COLLECTIVE("gatherv", GATHERV, COLL_ALL2ONE),
    COLLECTIVE("reduce", REDUCE, COLL_ALL2ONE),
    COLLECTIVE("allgather", ALLGATHER, COLL_ALL2ALL),
    COLLECTIVE("allgatherv", ALLGATHERV, COLL_ALL2ALL),
    COLLECTIVE("alltoall", ALLTOALL, COLL_ALL2ALL),
    COLLECTIVE("alltoallv", ALLTOALLV, COLL_ALL2ALL),
    COLLECTIVE("alltoallw", ALLTOALLW, COLL_ALL2ALL),
    COLLECTIVE("allreduce", ALLREDUCE, COLL_ALL2ALL),
    COLLECTIVE("reducescatter", REDUCE_SCATTER, COLL_ALL2ALL),
    COLLECTIVE("reducescatterblock", REDUCE_SCATTER_BLOCK, COLL_ALL2ALL),
    COLLECTIVE("scan", SCAN, COLL_OTHER),
    COLLECTIVE("exscan", EXSCAN, COLL_OTHER),
};

// MPI_Iallreduce_c and torch.distributed.all_reduce are both "allreduce". NULL for other calls.
static const struct collective *collective_named(const char *name)
{
    char word[32];
    size_t size = 0;
    const char *dot = strrchr(name, '.'), *at = dot ? dot + 1 : text_after(name, "MPI_");
    if (!at)
        return NULL;
    for (at += *at == 'I'; *at && !text_equal(at, "_c") && size < sizeof word - 1; at++)
        if (*at != '_')
            word[size++] = (char)tolower((unsigned char)*at);
    word[size] = 0;
    for (size_t i = 0; i < COUNT_OF(collectives); i++)
        if (text_equal(word, collectives[i].name))
            return &collectives[i];
    return NULL;
}

bool otf2_is_mpi(const struct catalog *catalog, uint32_t function)
{
    return text_equal(catalog_text(catalog, function_at(catalog, function)->source), SOURCE_MPI);
}

OTF2_RegionRole otf2_mpi_role(const char *name)
{
    const struct collective *collective = collective_named(name);
    if (collective)
        return collective->role;
    return text_after(name, "MPI_File_")                          ? OTF2_REGION_ROLE_FILE_IO
           : text_after(name, "MPI_Win_")                         ? OTF2_REGION_ROLE_RMA
           : strcasestr(name, "send") || strcasestr(name, "recv") ? OTF2_REGION_ROLE_POINT2POINT
                                                                  : OTF2_REGION_ROLE_FUNCTION;
}

struct call_reading {
    struct otf2_mpi_calls *calls;
    const struct walked_slice *slice;
    const char *name;
    struct otf2_record next; // what the arguments have said so far
    uint64_t posted_ns;      // how long before the call's end
    uint32_t root;
    size_t last_send, last_join; // of this call, from 1
};

static size_t add(struct call_reading *work, struct otf2_record record, uint8_t kind, uint64_t call)
{
    record.kind = kind;
    record.call = call;
    record.order = record.order ? record.order : work->calls->records.count;
    VEC_PUSH(work->calls->records, record);
    return work->calls->records.count;
}

// The call that began nearest to the time of posting; 0 if the export lacks it.
static uint64_t posting_call(const struct call_reading *work, uint64_t ns)
{
    const struct otf2_mpi_calls *calls = work->calls;
    size_t rank = VEC_RANK(calls->postings, start_ns, ns);
    uint64_t number = 0, least_ns = POSTING_SLACK_NS + work->posted_ns / POSTING_SLACK_SHARE;
    for (size_t i = excess(rank, 1); i <= rank && i < calls->postings.count; i++) {
        const struct posting_call *call = &calls->postings.items[i];
        uint64_t distance_ns = MAX(call->start_ns, ns) - MIN(call->start_ns, ns);
        number = distance_ns < least_ns ? call->number : number;
        least_ns = MIN(least_ns, distance_ns);
    }
    return number;
}

static void add_receive(struct call_reading *work)
{
    struct otf2_record post = work->next;
    uint64_t call =
        work->posted_ns ? posting_call(work, excess(work->slice->end_ns, work->posted_ns)) : 0;
    // The receives of one channel have consecutive ids, in the order in which they were posted.
    post.order = post.id;
    if (call)
        add(work, post, MPI_RECORD_POST, call);
    add(work, work->next, call ? MPI_RECORD_END_RECEIVE : MPI_RECORD_RECEIVE, work->slice->number);
    work->posted_ns = work->next.received_bytes = 0;
}

static void start_collective(struct call_reading *work)
{
    const struct collective *collective = collective_named(work->name);
    if (!collective)
        return;
    struct otf2_record join = work->next;
    join.call = work->slice->number;
    join.peer = work->root;
    join.operation = collective->operation;
    VEC_PUSH(work->calls->started, join);
    map_put(&work->calls->joins, join.id, work->last_join = work->calls->started.count);
}

// A collective gets its records only now, so that none is left open.
static void complete(struct call_reading *work, uint64_t id)
{
    struct otf2_mpi_calls *calls = work->calls;
    uint64_t number = work->slice->number, send = map_get(&calls->sends, id),
             join = map_get(&calls->joins, id);
    if (send) {
        struct otf2_record *start = &calls->records.items[send - 1];
        if (start->call == number)
            start->kind = MPI_RECORD_SEND;
        else
            add(work, *start, MPI_RECORD_END_SEND, number);
        map_remove(&calls->sends, id);
    } else if (join) {
        struct otf2_record start = calls->started.items[join - 1];
        bool blocks = start.call == number;
        add(work, start, blocks ? MPI_RECORD_JOIN : MPI_RECORD_START_JOIN, start.call);
        add(work, start, blocks ? MPI_RECORD_LEAVE : MPI_RECORD_END_JOIN, number);
        map_remove(&calls->joins, id);
        calls->started.count = calls->joins.count ? calls->started.count : 0;
        work->last_join = MIN(work->last_join, calls->started.count);
    }
}

static void take_amount(struct call_reading *work, const char *name, uint64_t bytes)
{
    struct otf2_record *join =
        work->last_join ? &work->calls->started.items[work->last_join - 1] : NULL;
    if (text_equal(name, ARG_RECEIVED))
        (join ? join : &work->next)->received_bytes = bytes;
    else if (text_equal(name, ARG_SENT) && join)
        join->sent_bytes = bytes;
    else if (text_equal(name, ARG_SENT) && work->last_send)
        work->calls->records.items[work->last_send - 1].sent_bytes = bytes;
}

static void take_link(struct call_reading *work, const struct argument *argument)
{
    work->next.id = argument->value;
    if (argument->type == ARGUMENT_LINK_TO) {
        add_receive(work);
        return;
    }
    work->last_send = add(work, work->next, MPI_RECORD_START_SEND, work->slice->number);
    map_put(&work->calls->sends, argument->value, work->last_send);
}

static void take_argument(struct call_reading *work, const struct catalog *catalog,
                          const struct argument *argument)
{
    const char *name = catalog_text(catalog, argument->name);
    uint64_t value = argument->value;
    if (argument->type == ARGUMENT_AMOUNT) {
        take_amount(work, name, value);
    } else if (argument->type == ARGUMENT_LINK_FROM || argument->type == ARGUMENT_LINK_TO) {
        take_link(work, argument);
    } else if (text_equal(name, ARG_PEER)) {
        work->next.peer = (uint32_t)value;
    } else if (text_equal(name, ARG_TAG)) {
        work->next.tag = (uint32_t)value;
    } else if (text_equal(name, ARG_MEMBERS)) {
        work->next.members = (uint32_t)value;
    } else if (text_equal(name, ARG_POSTED)) {
        work->posted_ns = value;
    } else if (text_equal(name, "root")) {
        work->root = (uint32_t)value;
    } else if (text_equal(name, "communicator")) {
        work->next.communicator = value;
    } else if (text_equal(name, ARG_GROUP)) {
        const char *group = catalog_text(catalog, value);
        work->next.communicator = hash_bytes(group, strlen(group)) | UINT64_C(1) << 63;
    } else if (text_equal(name, ARG_JOINS)) {
        work->next.id = value;
        start_collective(work);
    } else if (text_equal(name, ARG_COMPLETES)) {
        complete(work, value);
    } else if (text_equal(name, ARG_SITE) && value < stack_count(catalog)) {
        add(work, (struct otf2_record){.id = value}, MPI_RECORD_SITE, work->slice->number);
    }
}

// The numbers of a call that failed are given out again.
static bool has_failed(const struct catalog *catalog, struct bytes arguments)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);)
        if (text_equal(catalog_text(catalog, argument.name), "error"))
            return true;
    return false;
}

void otf2_mpi_calls_take(struct otf2_mpi_calls *calls, const struct catalog *catalog,
                         const struct walked_slice *slice, struct bytes arguments)
{
    if (slice->is_cut_at_start || slice->is_cut_at_end || has_failed(catalog, arguments))
        return;
    struct call_reading work = {
        .calls = calls,
        .slice = slice,
        .name = catalog_text(catalog, function_at(catalog, slice->function)->name),
        .root = UINT32_MAX};
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);)
        take_argument(&work, catalog, &argument);
    if (text_after(work.name, "MPI_Start") || text_ends_with(work.name, ".recv") ||
        (text_after(work.name, "MPI_I") && strstr(work.name, "recv")))
        VEC_PUSH(calls->postings, {.start_ns = slice->start_ns, .number = slice->number});
}

static int record_order(const void *first, const void *second)
{
    const struct otf2_record *a = first, *b = second;
    return a->call != b->call   ? ORDER_OF(a->call, b->call)
           : a->kind != b->kind ? ORDER_OF(a->kind, b->kind)
                                : ORDER_OF(a->order, b->order);
}

void otf2_mpi_calls_end(struct otf2_mpi_calls *calls)
{
    VEC_SORT(calls->records, record_order);
    VEC_FREE(calls->started);
    VEC_FREE(calls->postings);
    map_free(&calls->sends);
    map_free(&calls->joins);
}

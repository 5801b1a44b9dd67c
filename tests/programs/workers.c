// UCX programs with known calls and bytes. A parent talks to its child, or with MPI rank 0 to
// rank 1.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

#define LARGE 1000000
#define MANY 100000
#define THREADS 3

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h other;
static int is_first, line;
static char buffer[LARGE];
static const ucp_request_param_t plain;
static long polls;

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(9)))

// Both sides call it. It does not use UCX, unless MPI does.
static void swap(void *data, int size)
{
#ifdef WITH_MPI
    MPI_Sendrecv_replace(data, size, MPI_BYTE, is_first, 0, is_first, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
#else
    CHECK(write(line, data, size) == size && recv(line, data, size, MSG_WAITALL) == size);
#endif
}

static void meet(void)
{
    swap(buffer, 1);
}

static void progress(void)
{
    __atomic_fetch_add(&polls, 1, __ATOMIC_RELAXED);
    if (!ucp_worker_progress(worker))
        sched_yield();
}

static ucs_status_t finish(void *request)
{
    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
        progress();
    ucp_request_free(request);
    return status;
}

static void connect_workers(ucs_thread_mode_t mode)
{
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_STREAM | UCP_FEATURE_AM |
                                       UCP_FEATURE_RMA | UCP_FEATURE_AMO64};
    CHECK(ucp_init(&wanted, NULL, &context) == UCS_OK);
    ucp_worker_params_t threads = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = mode};
    CHECK(ucp_worker_create(context, &threads, &worker) == UCS_OK);
    ucp_address_t *own;
    size_t size;
    static char address[4096];
    CHECK(ucp_worker_get_address(worker, &own, &size) == UCS_OK && size <= sizeof address);
    swap(memcpy(address, own, size), sizeof address);
    ucp_ep_params_t place = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                             .address = (ucp_address_t *)address};
    CHECK(ucp_ep_create(worker, &place, &other) == UCS_OK);
}

static void sent(void *request, ucs_status_t status)
{
    (void)request, (void)status;
}

static void send_tagged(void)
{
    meet();
    CHECK(finish(ucp_tag_send_nbx(other, buffer, 100, 1, &plain)) == UCS_OK);
    CHECK(finish(ucp_tag_send_nbx(other, buffer, LARGE, 2, &plain)) == UCS_OK);
    CHECK(finish(ucp_tag_send_nb(other, buffer, 5, ucp_dt_make_contig(8), 3, sent)) == UCS_OK);
    ucp_dt_iov_t pieces[] = {{buffer, 3}, {buffer, 4}};
    ucp_request_param_t vector = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                  .datatype = ucp_dt_make_iov()};
    CHECK(finish(ucp_tag_send_nbx(other, pieces, 2, 4, &vector)) == UCS_OK);
    CHECK(finish(ucp_tag_recv_nbx(worker, buffer, LARGE, 5, -1, &plain)) == UCS_OK);
}

// It is called inside ucp_worker_progress, and ends in a jump.
static void answer(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *done)
{
    (void)status, (void)info;
    ucp_request_free(request);
    *(int *)done = 1;
    ucp_tag_send_nbx(other, buffer, 11, 5, &plain);
}

// Each buffer is larger than its message.
static void receive_tagged(void)
{
    int done = 0;
    ucp_request_param_t call = {.op_attr_mask =
                                    UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                .cb.recv = answer,
                                .user_data = &done};
    void *early = ucp_tag_recv_nbx(worker, buffer, LARGE, 2, -1, &plain),
         *never = ucp_tag_recv_nbx(worker, buffer, LARGE, 9, -1, &plain);
    ucp_tag_recv_nbx(worker, buffer, 500, 4, -1, &call);
    meet();
    CHECK(finish(early) == UCS_OK);
    while (!done)
        progress();
    CHECK(ucp_tag_recv_nbx(worker, buffer, 500, 1, -1, &plain) == NULL);
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message = ucp_tag_probe_nb(worker, 3, -1, 1, &info);
    CHECK(finish(ucp_tag_msg_recv_nbx(worker, buffer, 500, message, &plain)) == UCS_OK);
    ucp_request_cancel(worker, never);
    CHECK(finish(never) == UCS_ERR_CANCELED);
}

static ucs_status_t take(void *taken, const void *header, size_t header_size, void *data,
                         size_t size, const ucp_am_recv_param_t *parameters)
{
    (void)header, (void)data, (void)parameters;
    *(size_t *)taken = header_size + size;
    return UCS_OK;
}

static void stream_and_message(void)
{
    static size_t taken;
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .cb = take,
                                      .arg = &taken};
    CHECK(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK);
    size_t size;
    void *request = is_first ? NULL : ucp_stream_recv_nbx(other, buffer, 500, &size, &plain);
    meet();
    if (is_first) {
        CHECK(finish(ucp_stream_send_nbx(other, buffer, 30, &plain)) == UCS_OK);
        CHECK(finish(ucp_am_send_nbx(other, 0, buffer, 6, buffer, 20, &plain)) == UCS_OK);
        return;
    }
    while (ucp_stream_recv_request_test(request, &size) == UCS_INPROGRESS || !taken)
        progress();
    ucp_request_free(request);
    CHECK(size == 30 && taken == 26);
}

// The second side only lends its memory, until it is told to stop.
static ucp_rkey_h share_memory(uint64_t *remote)
{
    ucp_mem_map_params_t wanted = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .length = 4096,
                                   .flags = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_h memory;
    ucp_mem_attr_t place = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    void *packed;
    size_t size;
    char key[1024];
    ucp_rkey_h unpacked;
    CHECK(ucp_mem_map(context, &wanted, &memory) == UCS_OK && ucp_mem_query(memory, &place) == 0);
    CHECK(ucp_rkey_pack(context, memory, &packed, &size) == UCS_OK && size <= sizeof key);
    swap(memcpy(key, packed, size), sizeof key);
    *remote = (uintptr_t)place.address;
    swap(remote, sizeof *remote);
    CHECK(ucp_ep_rkey_unpack(other, key, &unpacked) == UCS_OK);
    return unpacked;
}

static uint64_t remote;
static ucp_rkey_h key;

static void one_sided(void)
{
    uint64_t values[2] = {40, 41}, back[3], added = 2, before;
    CHECK(finish(ucp_put_nbx(other, values, sizeof values, remote, key, &plain)) == UCS_OK);
    CHECK(ucp_ep_flush(other) == UCS_OK);
    ucp_request_param_t fetch = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                 .datatype = ucp_dt_make_contig(8),
                                 .reply_buffer = &before};
    CHECK(finish(ucp_atomic_op_nbx(other, UCP_ATOMIC_OP_ADD, &added, 1, remote, key, &fetch)) == 0);
    CHECK(ucp_get(other, back, sizeof back, remote, key) == UCS_OK);
    CHECK(before == 40 && back[0] == 42 && back[1] == 41);
}

static void *put_many(void *unused)
{
    for (long i = 0; i < MANY; i++)
        CHECK(finish(ucp_put_nbx(other, &i, sizeof i, remote, key, &plain)) == UCS_OK);
    return unused;
}

static void put_in_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, put_many, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void put_until_stopped(void)
{
    puts("ready");
    fflush(stdout);
    for (long i = 0; access("stop", F_OK); i++, usleep(1000))
        CHECK(finish(ucp_put_nbx(other, &i, sizeof i, remote, key, &plain)) == UCS_OK);
}

int main(int count, char **words)
{
    const char *mode = count > 1 ? words[1] : "";
#ifdef WITH_MPI
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &line);
    is_first = !line;
#else
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    line = ends[is_first = fork() != 0];
    close(ends[!is_first]);
#endif
    connect_workers(strcmp(mode, "threads") ? UCS_THREAD_MODE_SINGLE : UCS_THREAD_MODE_MULTI);
    if (!*mode) {
        (is_first ? send_tagged : receive_tagged)();
        stream_and_message();
    }
    key = share_memory(&remote);
    if (is_first)
        (!*mode ? one_sided : strcmp(mode, "threads") ? put_until_stopped : put_in_threads)();
    CHECK(finish(is_first ? ucp_tag_send_sync_nbx(other, buffer, 0, 6, &plain)
                          : ucp_tag_recv_nbx(worker, buffer, 0, 6, -1, &plain)) == UCS_OK);
    meet();
    printf("%s %d\npolls_of_%s %ld\n", is_first ? "first" : "second", getpid(),
           is_first ? "first" : "second", polls);
#ifdef WITH_MPI
    MPI_Finalize();
#else
    int status = 0;
    CHECK(!is_first || (wait(&status) > 0 && !status));
#endif
    return 0;
}

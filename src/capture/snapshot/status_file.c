#include "capture/snapshot/status_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "bare/sys.h"
#include "bare/text.h"
#include "base/files.h"
#include "base/parallel.h"
#include "capture/chunk.h"

#define STATUS_MAGIC "KYMONOW\n"
#define REQUEST_NAME ".status-request"
#define CATALOG_CHUNK_BYTES MIB
#define ANSWER_POLL_US 50000
// Recorders write at least every 10 seconds. The rest allows for caches and for clocks that differ.
#define STALE_AFTER_NS (30 * NS_PER_S)
// A node that has been silent for so long gets only the time to show that its clock is to blame.
#define STALE_PATIENCE_NS (750 * NS_PER_MS)

static char *status_path(const char *capture_path)
{
    SCOPED_MEMORY char *folder = path_folder(capture_path);
    return text_format("%s/.%s.status", folder, text_base_name(capture_path));
}

static char *request_path(const char *capture_path)
{
    SCOPED_MEMORY char *folder = path_folder(capture_path);
    return text_format("%s/" REQUEST_NAME, folder);
}

static struct error *write_chunks(FILE *out, const struct snapshot *snapshot)
{
    SCOPED(catalog_free) struct catalog catalog;
    catalog_init(&catalog);
    snapshot_store(snapshot, &catalog);
    SCOPED_BUFFER(content);
    SCOPED_BUFFER(packed);
    ZSTD_CCtx *packer = ZSTD_createCCtx();
    struct error *error = NULL;
    fputs(STATUS_MAGIC, out);
    while (!error && catalog_encode(&catalog, &content, CATALOG_CHUNK_BYTES)) {
        error = chunk_pack(packer, &(struct chunk){.kind = CHUNK_CATALOG}, buffer_bytes(&content),
                           0, &packed);
        fwrite(packed.items, 1, packed.count, out);
    }
    ZSTD_freeCCtx(packer);
    return error;
}

static int open_request(const char *capture_path, int flags)
{
    SCOPED_MEMORY char *path = request_path(capture_path);
    return open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
}

struct error *status_file_write(const char *capture_path, const struct snapshot *snapshot)
{
    // NFS remembers for up to a minute that a file is missing, so it must exist before it is used.
    if (!snapshot->request) {
        int fd = open_request(capture_path, O_RDONLY | O_CREAT);
        close_fd_at(&fd);
    }
    SCOPED_MEMORY char *path = status_path(capture_path);
    struct output output;
    TRY(output_open(&output, path, 0666));
    return output_close(&output, write_chunks(output.file, snapshot));
}

uint64_t status_file_read_request(const char *capture_path)
{
    SCOPED_FD int fd = open_request(capture_path, O_RDONLY);
    uint64_t request;
    return fd >= 0 && fd_read_at(fd, &request, sizeof request, 0) ? request : 0;
}

// 0 if this user may not write there.
static uint64_t write_request(const char *capture_path)
{
    SCOPED_FD int fd = open_request(capture_path, O_WRONLY | O_CREAT);
    uint64_t request = sys_clock_ns(CLOCK_REALTIME);
    return fd >= 0 && fd_write_all(fd, &request, sizeof request) ? request : 0;
}

void status_file_remove(const char *capture_path)
{
    SCOPED_MEMORY char *status = status_path(capture_path);
    SCOPED_MEMORY char *request = request_path(capture_path);
    unlink(status);
    unlink(request);
}

static bool read_chunks(int fd, struct catalog *catalog)
{
    char magic[sizeof STATUS_MAGIC] = "";
    uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END), offset = sizeof magic - 1;
    if (!fd_read_at(fd, magic, offset, 0) || !text_equal(magic, STATUS_MAGIC))
        return false;
    SCOPED_BUFFER(content);
    for (struct chunk chunk; offset < size; offset = chunk_end(&chunk))
        if (chunk_read_header(fd, offset, size, &chunk) != CHUNK_WHOLE ||
            !chunk_read_content(fd, &chunk, NULL, &content) ||
            !catalog_decode(catalog, buffer_bytes(&content)))
            return false;
    catalog_settle(catalog);
    return snapshot_count(catalog) > 1;
}

// Replaces `snapshot` if the file can be read.
static bool status_file_read(const char *capture_path, struct snapshot *snapshot)
{
    SCOPED_MEMORY char *path = status_path(capture_path);
    SCOPED_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct catalog *catalog = NEW(struct catalog);
    catalog_init(catalog);
    if (!read_chunks(fd, catalog)) {
        catalog_free(catalog);
        free(catalog);
        return false;
    }
    snapshot_free(snapshot);
    snapshot_load(snapshot, catalog);
    snapshot->own_catalog = catalog;
    if (snapshot->calendar_ns + STALE_AFTER_NS < sys_clock_ns(CLOCK_REALTIME))
        snapshot->kind = SNAPSHOT_STALE;
    return true;
}

void snapshots_of_run(snapshot_vec *snapshots, const struct run *run)
{
    for (const struct capture *capture = run->items; capture < run->items + run->count; capture++) {
        struct snapshot *snapshot = VEC_ADD(*snapshots);
        snapshot_load(snapshot, &capture->catalog);
        if (snapshot->kind == SNAPSHOT_NONE && !capture->complete)
            status_file_read(capture->path, snapshot);
    }
}

// A file of the run. A bundle has several nodes.
struct member {
    const char *path;
    struct snapshot live;
    capture_vec captures; // opened only if it has no status file
    struct error *error;
    uint64_t first_seen_ns; // the time of the snapshot that was there before the request
    bool is_settled;
};

struct inquiry {
    struct member *members;
    uint64_t request, latest_request; // this reader's, and that of whoever asked last
};

static bool has_answered(const struct inquiry *inquiry, const struct member *member)
{
    return inquiry->request ? member->live.request == inquiry->request ||
                                  member->live.request == inquiry->latest_request
                            : member->live.ns != member->first_seen_ns;
}

static void read_member(void *context, size_t index)
{
    const struct inquiry *inquiry = context;
    struct member *member = &inquiry->members[index];
    if (member->is_settled)
        return;
    if (status_file_read(member->path, &member->live)) {
        run_close(&member->captures);
        member->first_seen_ns = member->first_seen_ns ? member->first_seen_ns : member->live.ns;
        member->is_settled = has_answered(inquiry, member);
        return;
    }
    snapshot_free(&member->live);
    run_close(&member->captures);
    error_free(member->error);
    member->error = run_open(&member->captures, member->path);
    member->is_settled = member->error || member->captures.items->complete ||
                         fact_value(&member->captures.items->catalog, FACT_REDUCED);
}

static bool all_are_settled(const struct member *members, size_t count, bool skips_stale)
{
    for (size_t i = 0; i < count; i++)
        if (!members[i].is_settled && !(skips_stale && members[i].live.kind == SNAPSHOT_STALE))
            return false;
    return true;
}

static void await_answers(struct inquiry *inquiry, size_t count, uint64_t patience_ns)
{
    const char *path = inquiry->members->path;
    uint64_t start_ns = sys_clock_ns(CLOCK_MONOTONIC);
    inquiry->request = write_request(path);
    for (uint64_t waited_ns = 0;
         waited_ns < patience_ns &&
         !all_are_settled(inquiry->members, count, waited_ns > STALE_PATIENCE_NS);
         waited_ns = sys_clock_ns(CLOCK_MONOTONIC) - start_ns) {
        usleep(ANSWER_POLL_US);
        uint64_t latest = status_file_read_request(path);
        inquiry->latest_request = latest ? latest : inquiry->request;
        parallel_for(count, read_member, inquiry);
    }
    // Without the right to ask, only its age tells whether a snapshot is stale.
    for (struct member *member = inquiry->members; member < inquiry->members + count; member++)
        if (member->live.kind != SNAPSHOT_NONE && (member->is_settled || inquiry->request))
            member->live.kind = member->is_settled ? SNAPSHOT_LIVE : SNAPSHOT_STALE;
}

// A run that ends within moments has no snapshot.
static void load_stored(struct snapshot *snapshot, const struct capture *capture)
{
    const struct catalog *catalog = &capture->catalog;
    snapshot_load(snapshot, catalog);
    if (snapshot->kind != SNAPSHOT_NONE || !capture->complete)
        return;
    snapshot->kind = SNAPSHOT_LAST;
    snapshot->ns = capture->end_ns;
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id),
                                *process = track_at(catalog, track->parent);
        if (track->kind != TRACK_THREAD)
            continue;
        struct thread_state *thread =
            snapshot_add_thread(snapshot, (int)track->pid, (int)track->tid);
        thread->rank = (uint32_t)process->rank;
        thread->ranks = (uint32_t)process->ranks;
        thread->track = id;
        thread->program = catalog_text(catalog, process->name);
        thread->name = catalog_text(catalog, track->name);
        thread->activity = process->ending == ENDING_LEFT_RUNNING ? THREAD_UNKNOWN : THREAD_ENDED;
    }
    snapshot_sort(snapshot);
}

struct error *run_status_open(struct run_status *status, const char *path, uint64_t patience_ns)
{
    *status = (struct run_status){0};
    SCOPED(text_vec_free) text_vec files = {0};
    TRY(run_list_files(path, &files));
    SCOPED_MEMORY struct member *members = NEW_ARRAY(struct member, files.count);
    for (size_t i = 0; i < files.count; i++)
        members[i].path = files.items[i];
    struct inquiry inquiry = {.members = members};
    parallel_for(files.count, read_member, &inquiry);
    if (patience_ns && !all_are_settled(members, files.count, false))
        await_answers(&inquiry, files.count, patience_ns);

    struct error *error = NULL;
    for (struct member *member = members; member < members + files.count; member++) {
        if (member->live.kind != SNAPSHOT_NONE)
            VEC_PUSH(status->nodes, member->live);
        VEC_PUSH(status->opened, member->captures);
        VEC_EACH (capture, member->captures)
            if (!member->error)
                load_stored(VEC_ADD(status->nodes), capture);
        if (error)
            error_free(member->error);
        else
            error = member->error;
    }
    return error;
}

void run_status_close(struct run_status *status)
{
    snapshots_free(&status->nodes);
    VEC_EACH (captures, status->opened)
        run_close(captures);
    VEC_FREE(status->opened);
}

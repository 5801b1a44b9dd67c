// Joins runs into one file. Under a launcher each rank prepares its share of the captures, learns
// where in the file they belong, and writes them there.
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "base/progress_meter.h"
#include "base/units.h"
#include "capture/bundle.h"
#include "cli/commands.h"
#include "cli/percent_done.h"
#include "launch/ranks/rank_tree.h"

// A scheduler may start the ranks far apart, and none can be done without.
#define PATIENCE_NS (3600 * NS_PER_S)
#define SIZE_BYTES 8u

struct merging {
    struct rank_tree tree;
    capture_vec captures; // of this rank
    VEC(struct bundle_member) members;
    uint64_t bytes;
};

static void merging_free(struct merging *work)
{
    VEC_EACH (member, work->members)
        bundle_member_free(member);
    VEC_FREE(work->members);
    run_close(&work->captures);
    rank_tree_close(&work->tree);
}

// Shares are stretches of the list, so the result does not depend on the number of ranks.
static struct error *prepare_share(struct merging *work, const text_vec *files)
{
    size_t first = rank_tree_share(&work->tree, work->tree.rank, files->count),
           end = rank_tree_share(&work->tree, work->tree.rank + 1, files->count);
    for (size_t i = first; i < end; i++)
        TRY(run_add(&work->captures, files->items[i]));
    SCOPED_PROGRESS(progress, NULL, work->captures.count);
    VEC_EACH (capture, work->captures) {
        if (capture->being_recorded)
            return error_new("%s is still being recorded", capture->path);
        TRY(bundle_member_make(VEC_ADD(work->members), capture));
        work->bytes += VEC_LAST(work->members).bytes;
        meter_advance(&progress, 1);
    }
    return NULL;
}

// The lock makes NFS write only these bytes of a page that two nodes share. File systems that have
// no locks need none.
static struct error *write_share(const struct merging *work, const char *path, uint64_t offset)
{
    int fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno("cannot write %s", path);
    if (work->bytes)
        fcntl(fd, F_SETLKW,
              &(struct flock){.l_type = F_WRLCK,
                              .l_whence = SEEK_SET,
                              .l_start = (off_t)offset,
                              .l_len = (off_t)work->bytes});
    lseek(fd, (off_t)offset, SEEK_SET);
    SCOPED_PROGRESS(progress, "merging", work->bytes);
    struct error *error = NULL;
    for (size_t i = 0; !error && i < work->members.count; i++)
        error = bundle_member_write(&work->members.items[i], fd, path, &progress);
    return close(fd) < 0 && !error ? error_errno("cannot write %s", path) : error;
}

static struct error *begin_file(const char *path)
{
    SCOPED_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    return fd >= 0 && bundle_write_header(fd) ? NULL : error_errno("cannot write %s", path);
}

// Only the first rank gives an error that the tree has brought to it.
static struct error *merge_into(struct merging *work, const text_vec *files, const char *path)
{
    struct rank_tree *tree = &work->tree;
    SCOPED_BUFFER(sizes);
    struct error *error = prepare_share(work, files);
    buffer_fixed(&sizes, work->bytes, SIZE_BYTES);
    error = rank_tree_gather(tree, &sizes, error);
    if (!tree->rank && !error)
        error = begin_file(path);
    error = rank_tree_broadcast(tree, &sizes, error);
    uint64_t offset = CAPTURE_HEADER_BYTES;
    struct cursor in = cursor_over(buffer_bytes(&sizes));
    for (uint64_t rank = 0; rank < tree->rank; rank++)
        offset += cursor_fixed(&in, SIZE_BYTES);
    SCOPED_BUFFER(nothing);
    return rank_tree_gather(tree, &nothing, error ? error : write_share(work, path, offset));
}

struct error *command_merge(struct invocation *invocation)
{
    const char *output = invocation->settings.output;
    if (!invocation->line.operands.count || !*output || strcmp(output, "-") == 0)
        return error_usage("name the runs and the file to write: kymo merge RUN... -o FILE");
    if (access(output, F_OK) == 0)
        return error_usage("%s exists; remove it, or choose another file", output);
    SCOPED(text_vec_free) text_vec files = {0};
    VEC_EACH (run, invocation->line.operands)
        TRY(run_list_files(*run, &files));
    struct rank_info rank_info;
    // A launcher that does not say how many ranks there are leaves it all to the first.
    if (rank_info_find(&rank_info) && !rank_info.ranks && rank_info.rank)
        return NULL;
    if (rank_info.ranks <= 1) {
        rank_info = (struct rank_info){.ranks = 1};
        snprintf(rank_info.job, sizeof rank_info.job, "%d", getpid());
    }
    signal(SIGXFSZ, SIG_IGN);
    if (!rank_info.rank)
        percent_done_enable();
    SCOPED(merging_free) struct merging work = {0};
    TRY(rank_tree_open(&work.tree, &rank_info, output, PATIENCE_NS));
    SCOPED_MEMORY char *draft = text_format("%s.part", work.tree.prefix);
    struct error *error = merge_into(&work, &files, draft);
    if (!rank_info.rank && !error && rename(draft, output) < 0)
        error = error_errno("cannot write %s", output);
    if (!rank_info.rank && error)
        unlink(draft);
    return error;
}

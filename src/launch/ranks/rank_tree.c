#include "launch/ranks/rank_tree.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "base/progress_meter.h"
#include "base/units.h"

// Three levels do for 4,096 ranks.
#define FAN_IN 16
// A rank that was killed leaves its file behind, so waiting for one that has come ends too.
#define MOST_WAIT_NS (3600 * NS_PER_S)
// Thousands of ranks may be asking one file server.
#define FIRST_POLL_US 2000
#define LONGEST_POLL_US 250000

// Round 0 is the file that says that a rank takes part.
#define BROADCAST_ROUND UINT32_MAX

static char *file_of(const struct rank_tree *tree, unsigned round, uint64_t rank)
{
    return text_format("%s-%u-%" PRIu64, tree->prefix, round, rank);
}

// A file holds the size and text of an error, if any, and the data.
static struct error *deliver(const struct rank_tree *tree, unsigned round,
                             const struct buffer *data, const struct error *error)
{
    SCOPED_MEMORY char *path = file_of(tree, round, tree->rank);
    SCOPED_BUFFER(head);
    buffer_sized(&head, error ? error->message : "", error ? strlen(error->message) : 0);
    struct output output;
    TRY(output_open(&output, path, 0600));
    fwrite(head.items, 1, head.count, output.file);
    if (data->count)
        fwrite(data->items, 1, data->count, output.file);
    return output_close(&output, NULL);
}

// A rank delivers before it leaves, so the order of the two looks matters.
static int await(const struct rank_tree *tree, const char *path, uint64_t rank,
                 struct progress_meter *progress)
{
    SCOPED_MEMORY char *presence = file_of(tree, 0, rank);
    uint64_t start_ns = now_ns();
    bool has_come = false;
    for (useconds_t us = FIRST_POLL_US;; us = MIN(us + us / 4, LONGEST_POLL_US)) {
        bool is_there = access(presence, F_OK) == 0;
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        has_come |= is_there;
        if (fd >= 0 || (is_there ? now_ns() - start_ns > MOST_WAIT_NS
                                 : has_come || now_ns() > tree->absent_ns))
            return fd;
        meter_advance(progress, 0);
        usleep(us);
    }
}

// Appends to `data`.
static struct error *receive(const struct rank_tree *tree, unsigned round, uint64_t rank,
                             struct buffer *data, struct progress_meter *progress)
{
    SCOPED_MEMORY char *path = file_of(tree, round, rank);
    SCOPED_FD int fd = await(tree, path, rank, progress);
    if (fd < 0)
        return error_new("rank %" PRIu64 " has not delivered %s", rank, path);
    struct bytes content = file_map(fd);
    struct cursor in = cursor_over(content);
    struct bytes message = cursor_sized(&in);
    buffer_append(data, in.at, cursor_left(&in));
    struct error *error = in.failed      ? error_new("cannot read %s", path)
                          : message.size ? error_new("%.*s", (int)message.size, message.data)
                                         : NULL;
    file_unmap(content);
    if (round != BROADCAST_ROUND)
        unlink(path);
    return error;
}

static struct error *first_of(struct error *first, struct error *second)
{
    if (first)
        error_free(second);
    return first ? first : second;
}

struct error *rank_tree_open(struct rank_tree *tree, const struct rank_info *rank_info,
                             const char *prefix, uint64_t patience_ns)
{
    *tree = (struct rank_tree){.rank = rank_info->rank,
                               .ranks = MAX(rank_info->ranks, 1),
                               .prefix = text_format("%s.%s", prefix, rank_info->job),
                               .absent_ns = now_ns() + patience_ns};
    return tree->ranks > 1 ? deliver(tree, 0, &(struct buffer){0}, NULL) : NULL;
}

void rank_tree_close(struct rank_tree *tree)
{
    if (tree->ranks > 1) {
        SCOPED_MEMORY char *presence = file_of(tree, 0, tree->rank),
                           *broadcast = file_of(tree, BROADCAST_ROUND, 0);
        if (tree->has_broadcast)
            unlink(broadcast);
        unlink(presence);
    }
    free(tree->prefix);
    *tree = (struct rank_tree){0};
}

struct error *rank_tree_gather(struct rank_tree *tree, struct buffer *data, struct error *error)
{
    unsigned round = ++tree->rounds;
    // Only the first rank tells of its progress.
    SCOPED_PROGRESS(progress, tree->rank ? NULL : "waiting for the other ranks", tree->ranks - 1);
    for (uint64_t stride = 1; stride < tree->ranks; stride *= FAN_IN) {
        if (tree->rank % (stride * FAN_IN)) {
            struct error *failure = deliver(tree, round, data, error);
            error_free(error);
            return failure;
        }
        for (uint64_t child = tree->rank + stride;
             child < MIN(tree->rank + stride * FAN_IN, tree->ranks); child += stride) {
            error = first_of(error, receive(tree, round, child, data, &progress));
            meter_advance(&progress, stride);
        }
    }
    return error;
}

struct error *rank_tree_broadcast(struct rank_tree *tree, struct buffer *data, struct error *error)
{
    if (tree->ranks == 1)
        return error;
    if (!tree->rank) {
        tree->has_broadcast = true;
        return first_of(error, deliver(tree, BROADCAST_ROUND, data, error));
    }
    SCOPED_PROGRESS(progress, NULL, 1);
    data->count = 0;
    return first_of(error, receive(tree, BROADCAST_ROUND, 0, data, &progress));
}

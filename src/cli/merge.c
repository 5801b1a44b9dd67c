// Joins runs into one file. Under a launcher each rank sums up its share of the captures into a
// part, and the first rank joins the parts.
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "capture/bundle.h"
#include "cli/commands.h"
#include "cli/placement.h"

#define POLL_US 20000
#define PATIENCE_POLLS (3600 * (1000000 / POLL_US))

static struct error *add_file(FILE *out, const char *path)
{
    SCOPED(run_close) capture_vec run = {0};
    TRY(run_add_file(&run, path));
    VEC_EACH (capture, run) {
        if (capture->being_recorded)
            return error_new("%s is still being recorded", path);
        TRY(bundle_add(out, capture));
    }
    return NULL;
}

// Shares are stretches of the list, so the result does not depend on the number of ranks.
static struct error *add_share(FILE *out, const text_vec *files, const struct placement *placement)
{
    bundle_write_header(out);
    uint64_t each = (files->count + placement->ranks - 1) / placement->ranks;
    for (uint64_t i = placement->rank * each; i < MIN((placement->rank + 1) * each, files->count);
         i++)
        TRY(add_file(out, files->items[i]));
    return NULL;
}

static char *part_path(const char *output, const struct placement *placement, uint64_t rank)
{
    return text_format("%s.%s-%" PRIu64, output, placement->job, rank);
}

// An empty part says that its rank has failed.
static struct error *write_part(const char *output, const text_vec *files,
                                const struct placement *placement)
{
    SCOPED_MEMORY char *path = part_path(output, placement, placement->rank);
    struct output part;
    TRY(output_open(&part, path, 0600));
    struct error *error = output_close(&part, add_share(part.file, files, placement));
    if (error)
        close(creat(path, 0600));
    return error;
}

static struct error *append_part(FILE *out, const char *path, uint64_t rank)
{
    for (int polls = 0; access(path, F_OK) < 0 && polls < PATIENCE_POLLS; polls++)
        usleep(POLL_US);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("rank %" PRIu64 " has not delivered %s", rank, path);
    struct bytes part = file_map(fd);
    unlink(path);
    if (part.size < CAPTURE_HEADER_BYTES)
        return error_new("rank %" PRIu64 " has failed", rank);
    fwrite(part.data + CAPTURE_HEADER_BYTES, 1, part.size - CAPTURE_HEADER_BYTES, out);
    file_unmap(part);
    return NULL;
}

static struct error *write_whole(const char *path, const text_vec *files,
                                 const struct placement *placement)
{
    struct output output;
    TRY(output_open(&output, path, 0666));
    struct error *error = add_share(output.file, files, placement);
    for (uint64_t rank = 1; rank < placement->ranks; rank++) {
        SCOPED_MEMORY char *part = part_path(path, placement, rank);
        struct error *failure = append_part(output.file, part, rank);
        if (error)
            error_free(failure);
        else
            error = failure;
    }
    return output_close(&output, error);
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
    struct placement placement;
    if (!placement_find(&placement))
        placement = (struct placement){.ranks = 1};
    signal(SIGXFSZ, SIG_IGN);
    return placement.rank ? write_part(output, &files, &placement)
                          : write_whole(output, &files, &placement);
}

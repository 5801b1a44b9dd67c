#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "cli/top/display.h"
#include "cli/top/screen.h"
#include "cli/top/visit.h"

#define FIRST_WINDOW_NS (5 * NS_PER_S)
#define LEAST_PERIOD_NS NS_PER_S
// Reading shares the node with the job, so it takes a fifth of the time at most.
#define PAUSE_IN_COSTS 4
// Signals may go to the reading thread, so a resize is also looked for this often.
#define KEY_POLL_MS 200

// Frames are read on a thread, so that keys work meanwhile.
struct reading {
    char *run;
    uint64_t window_ns, start_ns;
    struct io_history history;
    bool is_busy;
    pthread_t thread;
    int done[2]; // a pipe
};

static void *read_frame(void *context)
{
    struct reading *reading = context;
    struct frame *frame = frame_read(reading->run, reading->window_ns, &reading->history);
    while (write(reading->done[1], "", 1) < 0 && errno == EINTR) {
    }
    return frame;
}

static struct error *begin_reading(struct reading *reading, uint64_t window_ns)
{
    reading->window_ns = window_ns;
    reading->start_ns = now_ns();
    errno = pthread_create(&reading->thread, NULL, read_frame, reading);
    reading->is_busy = !errno;
    return errno ? error_errno("cannot start a thread") : NULL;
}

// A run that can no longer be read, as when it was removed, keeps its last frame.
static struct error *end_reading(struct reading *reading, struct display *display)
{
    char byte;
    struct frame *frame = NULL;
    if (read(reading->done[0], &byte, 1) != 1)
        return NULL;
    pthread_join(reading->thread, (void **)&frame);
    reading->is_busy = false;
    struct error *error = EXCHANGE(frame->error, NULL);
    if (!error) {
        display_set_frame(display, frame);
        return NULL;
    }
    frame_free(frame);
    if (!display->frame)
        return error;
    free(display->frame->heading);
    display->frame->heading = text_copy(error->message);
    error_free(error);
    return NULL;
}

static struct error *follow(struct reading *reading, struct display *display)
{
    for (uint64_t due_ns = 0;;) {
        bool follows = !display->is_paused && !(display->frame && display->frame->has_ended);
        if (!reading->is_busy &&
            ((follows && now_ns() >= due_ns) || reading->window_ns != display->window_ns))
            TRY(begin_reading(reading, display->window_ns));
        struct pollfd polled[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                  {.fd = reading->done[0], .events = POLLIN}};
        bool has_changed = poll(polled, COUNT_OF(polled), KEY_POLL_MS) != 0 || !display->frame;
        if (polled[0].revents & (POLLHUP | POLLERR | POLLNVAL))
            return NULL;
        if (polled[1].revents) {
            TRY(end_reading(reading, display));
            uint64_t cost_ns = now_ns() - reading->start_ns;
            due_ns = reading->start_ns + MAX(LEAST_PERIOD_NS, (1 + PAUSE_IN_COSTS) * cost_ns);
        }
        for (int key; (key = screen_read_key()) != PRESSED_NOTHING; has_changed = true)
            if (!display_take_key(display, key))
                return NULL;
        if (has_changed)
            display_draw(display);
    }
}

static struct error *show_on_screen(const char *run)
{
    // The thread may still use this while the process exits.
    static struct reading reading;
    reading.run = text_copy(run);
    if (pipe2(reading.done, O_CLOEXEC) < 0)
        return error_errno("cannot make a pipe");
    SCOPED(display_free) struct display display = {.window_ns = FIRST_WINDOW_NS};
    TRY(screen_open());
    struct error *error = follow(&reading, &display);
    screen_close();
    return error;
}

// The I/O of a job that is running takes two looks.
static struct error *print_one_frame(const char *run)
{
    SCOPED(io_history_free) struct io_history history = {0};
    struct frame *frame = frame_read(run, FIRST_WINDOW_NS, &history);
    if (!frame->error && !frame->has_ended) {
        frame_free(frame);
        sleep(1);
        frame = frame_read(run, FIRST_WINDOW_NS, &history);
    }
    struct error *error = EXCHANGE(frame->error, NULL);
    if (!error)
        frame_print(stdout, frame);
    frame_free(frame);
    return error;
}

struct error *command_top(struct invocation *invocation)
{
    const text_vec *operands = &invocation->line.operands;
    if (operands->count > 1)
        return error_usage("top takes one run or pid, not %zu", operands->count);
    int pid = 0;
    SCOPED_MEMORY char *run = NULL;
    TRY(runs_find_live(operands->count ? operands->items[0] : NULL, &run, &pid));
    SCOPED(visit_end) struct visit visit = {0};
    if (!run)
        TRY(visit_begin(&visit, pid, &run));
    const char *terminal = getenv("TERM");
    bool has_screen =
        isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    return has_screen ? show_on_screen(run) : print_one_frame(run);
}

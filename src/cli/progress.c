#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/replay.h"

#define QUIET_NS (300 * NS_PER_MS)
#define REFRESH_NS (100 * NS_PER_MS)
#define LINE_WIDTH 32

// It is wiped at the end of each pass, so that whatever is printed next has the line to itself.
static void show(double share)
{
    static uint64_t due_ns;
    static bool is_shown;
    uint64_t ns = now_ns();
    if (share >= 1 && EXCHANGE(is_shown, false))
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    if (!due_ns || share >= 1) {
        due_ns = share >= 1 ? 0 : ns + QUIET_NS;
    } else if (ns >= due_ns) {
        fprintf(stderr, "\rkymo: reading events, %2d%%", (int)(100 * share));
        is_shown = true;
        due_ns = ns + REFRESH_NS;
    }
}

void progress_show_on_terminal(void)
{
    if (isatty(STDERR_FILENO))
        replay_watch(show);
}

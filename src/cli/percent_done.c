#include "cli/percent_done.h"

#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/progress_meter.h"
#include "base/units.h"

// Work that is over sooner shows nothing on a terminal, since the line would only flicker.
#define QUIET_NS (300 * NS_PER_MS)
// Often enough to look live, and seldom enough for a slow terminal.
#define REFRESH_NS (100 * NS_PER_MS)
// Enough spaces to wipe the line.
#define LINE_WIDTH 48
// A log gets a line after the shorter time, and later ones ever more seldom.
#define SHORTEST_LOG_PERIOD_NS (10 * NS_PER_S)
#define LONGEST_LOG_PERIOD_NS (60 * NS_PER_S)

// The line is wiped at the end, so that whatever is printed next has the line to itself.
static void show_on_terminal(const char *name, double share)
{
    static uint64_t due_ns;
    static bool is_shown;
    uint64_t ns = now_ns();
    if (!name && EXCHANGE(is_shown, false))
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    if (!due_ns || !name) {
        due_ns = name ? ns + QUIET_NS : 0;
    } else if (ns >= due_ns) {
        char line[LINE_WIDTH];
        snprintf(line, sizeof line, "kymo: %s, %d%%", name, (int)(100 * share));
        fprintf(stderr, "\r%-*s", LINE_WIDTH, line);
        is_shown = true;
        due_ns = ns + REFRESH_NS;
    }
}

// Pieces of work count as one unless there is a long rest between them.
static void show_in_log(const char *name, double share)
{
    static uint64_t start_ns, due_ns, ended_ns;
    uint64_t ns = now_ns();
    if (!name) {
        ended_ns = ns;
        return;
    }
    if (!start_ns || (ended_ns && ns - ended_ns > SHORTEST_LOG_PERIOD_NS)) {
        start_ns = ns;
        due_ns = ns + SHORTEST_LOG_PERIOD_NS;
    }
    ended_ns = 0;
    if (ns < due_ns)
        return;
    log_message("%s, %d%% (%.0f s so far)", name, (int)(100 * share),
                (double)(ns - start_ns) / NS_PER_S);
    due_ns = ns + MIN(ns - start_ns, LONGEST_LOG_PERIOD_NS);
}

static bool is_disabled;

void percent_done_enable(void)
{
    if (!is_disabled)
        meter_watch(isatty(STDERR_FILENO) ? show_on_terminal : show_in_log);
}

void percent_done_disable(void)
{
    is_disabled = true;
    meter_watch(NULL);
}

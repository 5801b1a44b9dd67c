#include "export/text/print_status.h"

#include <stdarg.h>

#include "analysis/status/state_text.h"
#include "base/escape.h"
#include "base/units.h"
#include "export/text/print.h"

// So that the first groups are still on the screen.
#define MOST_GROUPS 24
#define MOST_FRAMES 16
#define MOST_MINOR_FRAMES 3
#define MOST_NAMED_HOSTS 16

PRINTF_LIKE(2) static void print_formatted(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    SCOPED_MEMORY char *line = NULL;
    if (vasprintf(&line, format, arguments) < 0)
        alloc_fail();
    va_end(arguments);
    print_line(out, line);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void print_heading(FILE *out, const snapshot_vec *nodes)
{
    size_t threads = 0, processes = 0, ranks = 0, kinds[SNAPSHOT_CANCELLED + 1] = {0};
    uint64_t age_ns = 0;
    VEC_EACH (snapshot, *nodes) {
        kinds[snapshot->kind]++;
        threads += snapshot->threads.count;
        age_ns = MAX(age_ns, excess(snapshot->ns, snapshot->start_ns));
        VEC_EACH (thread, snapshot->threads) {
            bool is_first = thread == snapshot->threads.items || thread[-1].pid != thread->pid;
            processes += is_first;
            ranks += is_first && thread->ranks;
        }
    }
    SCOPED_BUFFER(text);
    buffer_print(&text, "%s",
                 kinds[SNAPSHOT_LIVE]        ? "Now"
                 : kinds[SNAPSHOT_CANCELLED] ? "The run was cancelled. Before the signal"
                 : kinds[SNAPSHOT_STALE]     ? "When it was last heard of"
                                             : "The run has ended. When it was last looked at");
    if (age_ns)
        buffer_print(&text, ", %s into the recording", format_ns((double)age_ns).text);
    buffer_print(&text, ": %zu thread%s in ", threads, plural(threads));
    if (ranks)
        buffer_print(&text, "%zu rank%s%s", ranks, plural(ranks), processes > ranks ? " and " : "");
    if (processes > ranks || !ranks)
        buffer_print(&text, "%zu %sprocess%s", processes - ranks, ranks ? "other " : "",
                     processes - ranks == 1 ? "" : "es");
    if (nodes->count == 1)
        buffer_print(&text, " on %s", nodes->items->host);
    else
        buffer_print(&text, " on %zu nodes", nodes->count - kinds[SNAPSHOT_NONE]);
    print_line(out, buffer_text(&text));
}

// Innermost first. The frames of a thread's start are left out.
static void print_frames(FILE *out, const shown_frame_vec *frames, size_t most)
{
    const struct shown_frame *site = frames_site(frames);
    size_t outermost = 0;
    while (most != SIZE_MAX && frames->items + outermost != site && outermost < frames->count &&
           frames->items[outermost].relevance <= RELEVANCE_RUNTIME &&
           site->relevance > RELEVANCE_RUNTIME)
        outermost++;
    for (size_t i = frames->count, shown = 0, left_out = 0; i-- > outermost;) {
        const struct shown_frame *frame = &frames->items[i];
        if (shown >= most && frame != site && (i > outermost || most == MOST_MINOR_FRAMES)) {
            if (!left_out++)
                print_line(out, "      ...");
            continue;
        }
        SCOPED_MEMORY char *text = frame_text(frame);
        print_formatted(out, "      %s", text);
        shown++;
        left_out = 0;
    }
}

static void print_group(FILE *out, const struct status_group *group, bool names_hosts, bool all)
{
    const struct thread_state *first = group->members.items->thread;
    SCOPED_MEMORY char *who = group_who_text(group, names_hosts),
                       *call = group_shared_text(group, member_call_text),
                       *waits_for = group_shared_text(group, member_waits_for_text);
    SCOPED_BUFFER(title);
    buffer_print(&title, "%s: %s", who, state_word(first));
    struct short_text shortest = format_ns((double)group->shortest_ns),
                      longest = format_ns((double)group->longest_ns);
    // Nodes are not looked at in the same moment, so only a large difference means something.
    if (group->shortest_ns < group->longest_ns / 2)
        buffer_print(&title, " for %s to %s", shortest.text, longest.text);
    else if (group->longest_ns >= NS_PER_MS)
        buffer_print(&title, " for %s", longest.text);
    if (*call)
        buffer_print(&title, " in %s", call);
    fputc('\n', out);
    print_title(out, buffer_text(&title));
    if (*waits_for)
        print_formatted(out, "    waits for %s", waits_for);
    print_frames(out, &group->frames,
                 all               ? SIZE_MAX
                 : group->is_major ? MOST_FRAMES
                                   : MOST_MINOR_FRAMES);
    if (!group->frames.count && first->activity != THREAD_ENDED)
        print_line(out, "      (its stack is not known)");
    else if (first->flags & STATE_STACK_IS_CUT)
        print_line(out, "      (its callers are not known)");
}

void print_status(FILE *out, const snapshot_vec *nodes, const status_group_vec *groups, bool all)
{
    print_heading(out, nodes);
    size_t shown = all ? groups->count : MIN(groups->count, MOST_GROUPS), left_out = 0;
    for (size_t i = 0; i < groups->count; i++) {
        if (i < shown)
            print_group(out, &groups->items[i], nodes->count > 1, all);
        else
            left_out += groups->items[i].members.count;
    }
    if (left_out)
        fprintf(out, "\n--all shows %zu more thread%s.\n", left_out, plural(left_out));
}

static void note_hosts(text_vec *notes, const snapshot_vec *nodes, enum snapshot_kind kind)
{
    SCOPED_BUFFER(hosts);
    size_t count = 0;
    uint64_t oldest_ns = UINT64_MAX;
    VEC_EACH (snapshot, *nodes) {
        if (snapshot->kind != kind)
            continue;
        if (++count <= MOST_NAMED_HOSTS)
            buffer_print(&hosts, count > 1 ? ", %s" : "%s", snapshot->host);
        oldest_ns = MIN(oldest_ns, snapshot->calendar_ns);
    }
    if (count > MOST_NAMED_HOSTS)
        buffer_print(&hosts, " and %zu more nodes", count - MOST_NAMED_HOSTS);
    if (count && kind == SNAPSHOT_NONE)
        VEC_PUSH(*notes,
                 text_format("no answer from %s, whose threads are missing", buffer_text(&hosts)));
    else if (count)
        VEC_PUSH(*notes,
                 text_format("no answer from %s, whose threads are shown as they were %s%s ago",
                             buffer_text(&hosts), count > 1 ? "up to " : "",
                             format_ns((double)excess(calendar_now_ns(), oldest_ns)).text));
}

text_vec status_notes(const snapshot_vec *nodes)
{
    text_vec notes = {0};
    note_hosts(&notes, nodes, SNAPSHOT_STALE);
    note_hosts(&notes, nodes, SNAPSHOT_NONE);
    return notes;
}

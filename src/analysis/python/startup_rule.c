// The finding that describes a run's start-up.
#include "analysis/findings/rules.h"
#include "analysis/python/python_totals.h"
#include "analysis/python/startup.h"
#include "analysis/summaries/window.h"
#include "base/units.h"

// Every Python takes some tens of milliseconds to start, which nobody can mend.
#define LEAST_STARTUP_NS (100 * NS_PER_MS)
// As for a hot function, since it is no fault in itself.
#define LEAST_STARTUP_PERCENT 15

static const struct {
    const char *all, *before_name, *advice;
} phases[] = {
    [STARTUP_LOADING] = {.all = "loading libraries",
                         .before_name = "",
                         .advice = "Load fewer libraries, or do less in their constructors."},
    [STARTUP_IMPORT] = {.all = "imports",
                        .before_name = "import ",
                        .advice = "Import what is seldom needed where it is used, or keep one "
                                  "process running. --view startup has each package."},
    [STARTUP_COMPILE] = {.all = "compiling",
                         .before_name = "",
                         .advice = "Keep the compiler's cache between runs, and avoid shapes that "
                                   "change, which compile again. --from shows the steady state."},
    [STARTUP_MPI] = {.all = "starting MPI",
                     .before_name = "",
                     .advice = "This does not grow with the work. Profile a longer run, or leave "
                               "it out with --from."},
};

void rule_startup(struct evidence *evidence)
{
    SCOPED(startup_totals_free) struct startup_totals totals;
    startup_totals_sum(&totals, evidence->profile);
    // What is spread over threads that run side by side counts once.
    double busy_ns = (double)MAX(MAX(profile_cpu_ns(evidence->profile), evidence->wall_ns), 1);
    uint64_t cost_ns = MIN(evidence->wall_ns,
                           MAX(totals.most_ns, (uint64_t)((double)totals.cpu_ns *
                                                          (double)evidence->wall_ns / busy_ns)));
    if (cost_ns < LEAST_STARTUP_NS || evidence_percent(evidence, cost_ns) < LEAST_STARTUP_PERCENT)
        return;
    const struct startup_row *largest = totals.rows.items;
    uint64_t phase_ns[COUNT_OF(phases)] = {0};
    VEC_EACH (row, totals.rows) {
        phase_ns[row->phase] += row->self_ns;
        largest = row->outermost_ns > largest->outermost_ns ? row : largest;
    }
    SCOPED_BUFFER(message);
    buffer_print(&message, "Start-up took %s", format_ns((double)cost_ns).text);
    const char *separator = ":";
    for (size_t phase = 1; phase < COUNT_OF(phases); phase++) {
        double percent = 100 * (double)phase_ns[phase] / (double)totals.all_ns;
        if (percent >= 1)
            buffer_print(&message, "%s %s %.0f%%", EXCHANGE(separator, ","), phases[phase].all,
                         percent);
    }
    char *subject = text_format("%s%s", phases[largest->phase].before_name, largest->name);
    buffer_print(&message, ". Most went to %s (%.0f%%)", subject,
                 100 * (double)largest->outermost_ns / (double)totals.all_ns);
    bool is_own = evidence_function(evidence, largest->place.function)->is_own;
    struct user_place place = is_own ? largest->place : (struct user_place){0};
    SCOPED_MEMORY char *origin = user_place_text(evidence->profile, &place);
    buffer_print(&message, "%s%s.", origin ? ", in " : "", origin ? origin : "");
    evidence_report(evidence, (struct finding){.kind = FINDING_STARTUP,
                                               .subject = subject,
                                               .message = text_copy(buffer_text(&message)),
                                               .advice = phases[largest->phase].advice,
                                               .cost_ns = cost_ns,
                                               .function = place.function,
                                               .file = place.file,
                                               .line = place.line});
}

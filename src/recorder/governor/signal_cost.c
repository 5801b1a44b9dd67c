#include "recorder/governor/signal_cost.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/files.h"
#include "base/units.h"
#include "base/vec.h"

// Cold caches and preemptions only add to a trial, so the lower quartile is taken.
#define TRIALS 20
// Twice the slowest deliveries seen, so that the thread runs between them.
#define PERIOD_NS (130 * NS_PER_US)
// For all trials, in case the perf event never fires.
#define TIMEOUT_NS (20 * NS_PER_MS)

static volatile sig_atomic_t deliveries;

static void count_delivery(UNUSED int number)
{
    deliveries = deliveries + 1;
}

// The interrupt of a perf event is an extra one. It shows as a gap between readings of the clock.
static void time_perf_signals(const struct counter_choice *clock, number_vec *times_ns)
{
    SCOPED_FD int fd = (int)counter_open(clock, PERIOD_NS);
    struct f_owner_ex owner = {.type = F_OWNER_TID, .pid = (pid_t)SYS(gettid)};
    if (fd < 0 || fcntl(fd, F_SETOWN_EX, &owner) < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 ||
        fcntl(fd, F_SETFL, O_ASYNC) < 0)
        return;
    uint64_t start_ns = now_ns(), earlier_ns = start_ns;
    for (sig_atomic_t seen = deliveries;
         times_ns->count < TRIALS && earlier_ns < start_ns + TIMEOUT_NS;) {
        uint64_t ns = now_ns();
        if (deliveries != seen) {
            // The signal came on one side of that reading or the other.
            VEC_PUSH(*times_ns, now_ns() - earlier_ns);
            seen = deliveries;
            ns = now_ns();
        }
        earlier_ns = ns;
    }
}

// A CPU timer fires on a tick, which comes anyway.
static void time_plain_signals(number_vec *times_ns)
{
    while (times_ns->count < TRIALS) {
        uint64_t start_ns = now_ns();
        raise(SIGURG);
        VEC_PUSH(*times_ns, now_ns() - start_ns);
    }
}

static uint64_t measure_ns(const struct agent_options *options)
{
    struct sigaction before;
    sigaction(SIGURG, &(struct sigaction){.sa_handler = count_delivery, .sa_flags = SA_RESTART},
              &before);
    number_vec times_ns = {0};
    if (options->use_perf && !*options->trigger.name)
        time_perf_signals(&options->trigger, &times_ns);
    if (!times_ns.count)
        time_plain_signals(&times_ns);
    sigaction(SIGURG, &before, NULL);
    VEC_SORT(times_ns, number_order);
    uint64_t quartile_ns = times_ns.items[times_ns.count / 4];
    VEC_FREE(times_ns);
    return MAX(quartile_ns, 1);
}

void signal_cost_charge(struct signal_cost *cost, struct sink *out)
{
    if (!cost->delivery_ns && cost->uncharged_samples >= TRIALS)
        cost->delivery_ns = measure_ns(&out->options);
    if (cost->delivery_ns)
        fact_increase(out->catalog, FACT_SAMPLING_NS,
                      EXCHANGE(cost->uncharged_samples, 0) * cost->delivery_ns);
}

#include "recorder/hangs/watch.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare/sys.h"
#include "bare/text.h"
#include "capture/snapshot/sources.h"

// A shell waits for its child all the time, so a long wait alone says little. It is judged again
// so many times in each --hang-after, which is also how much too late a verdict can come.
#define JUDGEMENTS_PER_LIMIT 10
#define SHORTEST_JUDGING_PERIOD_NS (500 * NS_PER_MS)
// A young run that is cancelled gets a verdict if a snapshot has shown a wait of a second. In an
// older one the wait must be longer than snapshots lie apart anyway.
#define SUSPECT_WAIT_NS (20 * NS_PER_MS)
#define SURE_WAIT_NS (2 * NS_PER_S)
#define YOUNG_RUN_NS (30 * NS_PER_S)
// The detail before a stall shows how it came about. A few steps of most programs fit in this.
#define LEAD_UP_NS (3 * NS_PER_S)

struct hang_watch {
    struct sink *out;
    const struct recording *recording;
    uint64_t longest_wait_ns;
    uint64_t due_ns;
    int judge_pid;           // 0 if none is at work
    struct verdict *verdict; // shared with the judge; NULL until there has been one
    uint32_t open_stall;     // in the catalog, while its witness still waits
    uint64_t verdict_ns;
};

struct hang_watch *hang_watch_new(struct sink *out, const struct recording *recording)
{
    struct hang_watch *watch = NEW(struct hang_watch);
    *watch = (struct hang_watch){.out = out, .recording = recording};
    return watch;
}

// The start of a job takes long by its nature, and says nothing about its later waits.
static bool counts_as_usual(const struct thread_state *thread)
{
    return thread->since_ns && wait_should_be_short(thread->kind) &&
           !text_after(thread->call, "MPI_Init");
}

void hang_watch_compare(struct hang_watch *watch, const struct snapshot *before,
                        struct snapshot *now)
{
    for (size_t i = 0; before && i < before->threads.count; i++) {
        const struct thread_state *old = &before->threads.items[i],
                                  *thread = counts_as_usual(old)
                                                ? snapshot_find(now, old->pid, old->tid)
                                                : NULL;
        if (thread && (!thread->since_ns || thread->since_ns > before->ns))
            watch->longest_wait_ns = MAX(watch->longest_wait_ns, excess(before->ns, old->since_ns));
    }
    if (watch->longest_wait_ns)
        VEC_PUSH(now->sources, {.kind = SOURCE_LONGEST_WAIT,
                                .name = "",
                                .text = "",
                                .number = watch->longest_wait_ns});
}

// Whether the thread, or with no pid any, has waited since then for another, or has queued nothing
// more on a GPU. Idle workers do not count unless all threads wait.
static bool has_wait_since(const struct snapshot *snapshot, int pid, int tid, uint64_t ns)
{
    bool all_wait = snapshot->threads.count > 1;
    VEC_EACH (thread, snapshot->threads) {
        bool waits = thread->since_ns && thread->since_ns <= ns && wait_is_for_track(thread->kind);
        all_wait &= waits || thread->activity == THREAD_ENDED;
        if (waits && (pid ? thread->pid == pid && thread->tid == tid
                          : thread->targets.count || wait_should_be_short(thread->kind)))
            return true;
    }
    uint64_t queued_ns = 0;
    VEC_EACH (source, snapshot->sources) {
        if (source->kind != SOURCE_GROUP || !source->since_ns)
            continue;
        if (!pid && source->since_ns <= ns)
            return true;
        if (source->pid == pid && source->tid == tid)
            queued_ns = MAX(queued_ns, source->since_ns);
    }
    return pid ? queued_ns && queued_ns <= ns : all_wait;
}

bool hang_may_be_starting(const struct snapshot *snapshot)
{
    VEC_EACH (thread, snapshot->threads)
        if (counts_as_usual(thread) && thread->since_ns + SUSPECT_WAIT_NS < snapshot->ns &&
            snapshot->ns < thread->since_ns + SURE_WAIT_NS)
            return snapshot->ns < snapshot->start_ns + YOUNG_RUN_NS;
    return false;
}

static void start_judge(struct hang_watch *watch, uint64_t least_ns, uint64_t period_ns)
{
    if (!watch->verdict) {
        void *memory = mmap(NULL, sizeof *watch->verdict, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return;
        watch->verdict = memory;
    }
    watch->verdict->kind = VERDICT_NONE;
    int pid = fork();
    if (!pid) {
        SYS(prctl, PR_SET_PDEATHSIG, SIGKILL);
        watch->recording->judge(watch->recording, least_ns, period_ns, watch->verdict);
        _exit(0);
    }
    watch->judge_pid = MAX(pid, 0);
}

static void note_stall(struct hang_watch *watch)
{
    const struct verdict *verdict = watch->verdict;
    struct catalog *catalog = watch->out->catalog;
    if (verdict->kind == VERDICT_NONE)
        return;
    watch->verdict_ns = verdict->start_ns + verdict->stuck_ns;
    struct detail_budget *budget = &watch->out->writer.detail;
    detail_budget_want(budget, (struct stretch){.start_ns = excess(verdict->start_ns, LEAD_UP_NS),
                                                .end_ns = watch->verdict_ns});
    watch->open_stall = stall_add(
        catalog, (struct stall_item){.kind = verdict->kind,
                                     .start_ns = verdict->start_ns,
                                     .subject = catalog_string(catalog, verdict->subject),
                                     .message = catalog_string(catalog, verdict->message),
                                     .advice = catalog_string(catalog, verdict->advice),
                                     .function = catalog_string(catalog, verdict->function),
                                     .file = catalog_string(catalog, verdict->file),
                                     .line = verdict->line});
}

static void check_stall(struct hang_watch *watch, const struct snapshot *latest)
{
    const struct verdict *verdict = watch->verdict;
    if (latest->ns <= watch->verdict_ns ||
        has_wait_since(latest, verdict->witness_pid, verdict->witness_tid, watch->verdict_ns))
        return;
    const struct thread_state *witness =
        snapshot_find(latest, verdict->witness_pid, verdict->witness_tid);
    stall_edit(watch->out->catalog, EXCHANGE(watch->open_stall, 0))->end_ns =
        witness && witness->since_ns > watch->verdict_ns ? witness->since_ns : latest->ns;
}

void hang_watch_step(struct hang_watch *watch, const struct snapshot *latest)
{
    uint64_t limit_ns = watch->out->settings->hang_after;
    if (watch->judge_pid && waitpid(watch->judge_pid, NULL, WNOHANG)) {
        watch->judge_pid = 0;
        note_stall(watch);
    }
    if (!latest || watch->judge_pid || limit_ns == SETTING_OFF || !watch->recording->judge)
        return;
    if (watch->open_stall)
        check_stall(watch, latest);
    uint64_t ns = sink_now_ns(watch->out);
    if (watch->open_stall || ns < watch->due_ns)
        return;
    uint64_t least_ns = MAX(limit_ns, TIMES_THE_LONGEST_WAIT * watch->longest_wait_ns),
             period_ns = MAX(least_ns / JUDGEMENTS_PER_LIMIT, SHORTEST_JUDGING_PERIOD_NS);
    watch->due_ns = ns + SHORTEST_JUDGING_PERIOD_NS;
    if (!has_wait_since(latest, 0, 0, excess(latest->ns, least_ns)))
        return;
    watch->due_ns = ns + period_ns;
    start_judge(watch, least_ns, period_ns);
}

void hang_watch_end(struct hang_watch *watch)
{
    if (!watch->judge_pid)
        return;
    kill(watch->judge_pid, SIGKILL);
    waitpid(EXCHANGE(watch->judge_pid, 0), NULL, 0);
    note_stall(watch);
}

void hang_watch_free(struct hang_watch *watch)
{
    if (watch->verdict) {
        munmap(watch->verdict, sizeof *watch->verdict);
        verdict_turn_remove(watch->recording->capture_path);
    }
    free(watch);
}

// The first process to fail. Those that a launcher then ended are only counted.
#include <inttypes.h>
#include <signal.h>

#include "analysis/failures/ending.h"
#include "analysis/failures/stack_text.h"
#include "analysis/findings/memory/growth.h"
#include "analysis/findings/rules.h"

// A fault this close to the low end of a thread's stack, or below it, is an overflow.
#define GUARD_BYTES MIB
// Nothing is mapped below this.
#define NULL_PAGES_BYTES (64 * KIB)
// Ranks that are killed within this time of each other were all killed by one hand.
#define AT_ONCE_NS (5 * NS_PER_MS)

struct failure {
    const struct profile_part *part;
    uint32_t id;
    const struct track_item *process;
    const struct fault_item *fault; // NULL if the agent saw none
    uint64_t ns;                    // on the run's clock
};

typedef VEC(struct failure) failure_vec;

static bool is_signaled(const struct track_item *process, int number)
{
    return process->ending == ENDING_SIGNALED && process->status == (uint64_t)number;
}

// The others are how a user, a scheduler or a closed pipe asks a process to end.
static bool is_crash_signal(uint64_t number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS || number == SIGXCPU ||
           number == SIGXFSZ;
}

static bool has_crashed(const struct failure *failure)
{
    return (failure->fault && failure->fault->signal) ||
           failure->process->ending == ENDING_OUT_OF_MEMORY ||
           (failure->process->ending == ENDING_SIGNALED &&
            is_crash_signal(failure->process->status));
}

static int failure_order(const void *left, const void *right)
{
    const struct failure *a = left, *b = right;
    return a->ns != b->ns ? ORDER_OF(a->ns, b->ns) : ORDER_OF(a->process->pid, b->process->pid);
}

// All processes that did not exit with 0, in the order of time.
static failure_vec list_failures(const struct profile *profile)
{
    failure_vec failures = {0};
    VEC_EACH (part, profile->parts) {
        SCOPED(map_free) struct map faults = {0};
        for (uint32_t id = 1; id < fault_count(part->catalog); id++)
            if (fault_was_fatal(part->catalog, fault_at(part->catalog, id)))
                map_put(&faults, fault_at(part->catalog, id)->track, id);
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *process = track_at(part->catalog, id);
            if (!process->status || !part->filter->tracks[id])
                continue;
            uint64_t number = map_get(&faults, id);
            const struct fault_item *fault = number ? fault_at(part->catalog, number) : NULL;
            uint64_t ns = fault ? fault->ns : process->end_ns;
            if (ns <= part->filter->to_ns)
                VEC_PUSH(failures, {.part = part,
                                    .id = id,
                                    .process = process,
                                    .fault = fault,
                                    .ns = capture_run_ns(part->capture, ns)});
        }
    }
    VEC_SORT(failures, failure_order);
    return failures;
}

// Other ranks that a signal ended after it.
static uint64_t count_victims(const failure_vec *failures, const struct failure *first)
{
    uint64_t count = 0;
    VEC_EACH (other, *failures)
        count += first->process->ranks && other->process->ranks && other > first &&
                 !has_crashed(other) && other->process->ending == ENDING_SIGNALED;
    return count;
}

// A rank that exits with an error, or is killed alone, brings its job down too.
static bool has_ended_job(const failure_vec *failures, const struct failure *first)
{
    if (first->process->ending == ENDING_EXITED)
        return count_victims(failures, first);
    if (!is_signaled(first->process, SIGKILL))
        return false;
    VEC_EACH (other, *failures)
        if (other > first && other->process->ranks && other->ns < first->ns + AT_ONCE_NS &&
            is_signaled(other->process, SIGKILL))
            return false;
    return count_victims(failures, first);
}

static const struct failure *find_first(const failure_vec *failures)
{
    const struct failure *first_rank = NULL;
    VEC_EACH (failure, *failures) {
        if (!first_rank && failure->process->ranks) {
            first_rank = failure;
            if (has_ended_job(failures, failure))
                return failure;
        }
        if (has_crashed(failure))
            return failure;
    }
    return NULL;
}

static const struct track_item *thread_of(const struct failure *failure)
{
    const struct catalog *catalog = failure->part->catalog;
    for (uint32_t id = track_count(catalog); failure->fault && --id > failure->id;)
        if (track_at(catalog, id)->parent == failure->id &&
            track_at(catalog, id)->tid == failure->fault->tid)
            return track_at(catalog, id);
    return NULL;
}

static bool is_stack_overflow(const struct failure *failure)
{
    const struct track_item *thread = thread_of(failure);
    return thread && failure->fault->signal == SIGSEGV && thread->stack_low > GUARD_BYTES &&
           failure->fault->address - (thread->stack_low - GUARD_BYTES) < 2 * GUARD_BYTES &&
           failure->fault->address < thread->stack_high;
}

// Gives the advice.
static const char *describe_signal(struct buffer *message, const struct failure *failure)
{
    const struct fault_item *fault = failure->fault;
    uint64_t number = fault && fault->signal ? fault->signal : failure->process->status;
    buffer_print(message, "died of %s", signal_name(number).text);
    if (fault && fault->sender_pid) {
        buffer_print(message, ", which process %" PRIu64 " sent,", fault->sender_pid);
        return "The process did not fail by itself: find out why it was sent that signal.";
    }
    if (fault && is_stack_overflow(failure)) {
        buffer_print(message, ", a stack overflow,");
        return "End the recursion, move large arrays off the stack, or enlarge it (ulimit -s, "
               "OMP_STACKSIZE).";
    }
    bool is_access = fault && (number == SIGSEGV || number == SIGBUS) && (int32_t)fault->code > 0 &&
                     fault->code != SI_KERNEL;
    if (is_access)
        buffer_print(message, " at the address %#" PRIx64 "%s", fault->address,
                     fault->address < NULL_PAGES_BYTES ? ", a null pointer," : "");
    return number == SIGKILL ? "Something outside the job killed it: see the logs of the scheduler "
                               "and of its node."
           : number == SIGXCPU || number == SIGXFSZ ? "Raise that limit; ulimit -a shows it."
           : number == SIGABRT ? "The program gave up by itself: its standard error says why."
           : number == SIGILL  ? "Check that it was built for this processor."
           : number == SIGBUS  ? "Check whether a mapped file was cut short, or /dev/shm is full."
           : number == SIGFPE  ? "Look for a division by zero, or for a trapped exception of "
                                 "floating point."
           : number == SIGSEGV ? "Check the pointers and indices there; a build with "
                                 "-fsanitize=address finds where they went wrong."
                               : "Run it in a debugger, or read its core file.";
}

static const char *describe_death(struct buffer *message, const struct failure *failure)
{
    if (failure->process->ending == ENDING_OUT_OF_MEMORY) {
        buffer_print(message, "ran out of memory: the kernel killed it (SIGKILL)");
        return "Make it hold less, or give the job more memory. --heap shows where it allocates.";
    }
    if (failure->process->ending != ENDING_EXITED || has_crashed(failure))
        return describe_signal(message, failure);
    buffer_print(message, "exited with the status %" PRIu64, failure->process->status);
    return "Its standard error should say why.";
}

static void describe_others(struct buffer *message, const failure_vec *failures,
                            const struct failure *first)
{
    uint64_t victims = count_victims(failures, first), crashes = 0;
    VEC_EACH (other, *failures)
        crashes += other != first && has_crashed(other);
    if (crashes)
        buffer_print(message, " %" PRIu64 " more crashed after it.", crashes);
    if (victims)
        buffer_print(message, " The launcher then ended %" PRIu64 " other rank%s.", victims,
                     victims == 1 ? "" : "s");
}

static void report(struct evidence *evidence, const failure_vec *failures,
                   const struct failure *failure)
{
    const struct profile_part *part = failure->part;
    const struct track_item *process = failure->process, *thread = thread_of(failure);
    const char *name = catalog_text(part->catalog, process->name);
    uint64_t ns = failure->fault ? failure->fault->ns : process->end_ns;
    SCOPED_BUFFER(message);
    if (process->ranks)
        buffer_print(&message, "Rank %" PRIu64, process->rank);
    else
        buffer_print(&message, "%s (pid %" PRIu64 ")", name, process->pid);
    if (evidence->profile->parts.count > 1)
        buffer_print(&message, " on %s", fact_text(part->catalog, FACT_HOST));
    buffer_print(&message, " ");
    const char *advice = describe_death(&message, failure);
    buffer_print(&message, " after %s",
                 format_ns((double)excess(ns, part->capture->start_ns)).text);
    if (thread && thread->tid != process->pid)
        buffer_print(&message, ", on its thread '%s'", catalog_text(part->catalog, thread->name));
    struct user_place place = {0};
    if (failure->fault && failure->fault->stack) {
        SCOPED_MEMORY char *stack = stack_text(evidence->profile, part, failure->fault->stack);
        place = user_place_of_stack(evidence->profile, part, failure->fault->stack, 0);
        buffer_print(&message, ", in %s", stack);
    }
    buffer_print(&message, ".");
    if (process->ending == ENDING_OUT_OF_MEMORY)
        place = growth_describe(&message, evidence->profile, part, failure->id);
    describe_others(&message, failures, failure);
    evidence_report(evidence,
                    (struct finding){.kind = FINDING_CRASH,
                                     .subject = process->ranks
                                                    ? text_format("rank %" PRIu64, process->rank)
                                                    : text_copy(name),
                                     .message = text_copy(buffer_text(&message)),
                                     .advice = advice,
                                     .cost_ns = process->ranks ? evidence->wall_ns
                                                               : profile_track_ns(part, process),
                                     .function = place.function,
                                     .file = place.file,
                                     .line = place.line});
}

void rule_crash(struct evidence *evidence)
{
    failure_vec failures = list_failures(evidence->profile);
    const struct failure *first = find_first(&failures);
    if (first)
        report(evidence, &failures, first);
    VEC_FREE(failures);
}

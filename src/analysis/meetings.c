#include "analysis/meetings.h"

#include "capture/replay.h"

// Where partners were not recorded, meetings stay open. Beyond this many, they are given up.
#define MAX_OPEN_MEETINGS (1024 * 1024)

enum word {
    WORD_PEER,
    WORD_TAG,
    WORD_SENT,
    WORD_RECEIVED,
    WORD_MESSAGE,
    WORD_POSTED,
    WORD_MEMBERS,
    WORD_PATTERN,
    WORD_JOINS,
    WORD_COMPLETES,
    WORD_PROBES,
    WORDS
};
static const char *const word_texts[WORDS] = {ARG_PEER,    ARG_TAG,       ARG_SENT,    ARG_RECEIVED,
                                              ARG_MESSAGE, ARG_POSTED,    ARG_MEMBERS, ARG_PATTERN,
                                              ARG_JOINS,   ARG_COMPLETES, ARG_PROBES};

// It lives until it has ended and all that it awaits is settled.
struct call {
    struct mpi_wait wait;
    unsigned references;
};

struct awaiter {
    struct call *call;
    struct moment_at done;
    bool receives;
};

struct meeting {
    uint32_t members, completions; // no members until one has arrived
    bool is_collective, needs_all, has_root, has_sender, has_receiver;
    uint64_t opened_ns;
    struct moment_at root, sender, receiver;
    VEC(struct moment_at) arrivals; // at a collective
    VEC(struct awaiter) awaiters;
};

// What the arguments have said so far.
struct context {
    uint64_t peer, posted_ns, members, pattern;
    bool has_peer, is_message;
};

struct thread_state {
    uint32_t function; // 0 outside MPI
    uint64_t start_ns;
    struct call *call; // NULL until it awaits something
    struct context context;
};

struct matcher {
    struct meeting_sink sink;
    struct map meetings;
    VEC(struct meeting *) spares;
};

struct reading {
    struct matcher *matcher;
    const struct capture *capture;
    uint32_t index, source;
    VEC(uint8_t) words; // by string, each plus one
    struct thread_state *threads;
};

bool capture_has_ranks(const struct capture *capture)
{
    for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
        if (track_at(&capture->catalog, id)->ranks)
            return true;
    return false;
}

static void call_release(struct matcher *matcher, struct call *call)
{
    if (!call || --call->references)
        return;
    if (call->wait.late.ns > call->wait.start_ns && matcher->sink.wait)
        matcher->sink.wait(matcher->sink.context, &call->wait);
    free(call);
}

static void call_waits_for(const struct awaiter *awaiter, struct moment_at late,
                           enum wait_kind kind)
{
    struct mpi_wait *wait = &awaiter->call->wait;
    late.ns = MIN(late.ns, awaiter->done.ns);
    if (late.ns > wait->late.ns) {
        wait->late = late;
        wait->kind = kind;
    }
}

static void tell_order(const struct matcher *matcher, struct moment_at before,
                       struct moment_at after)
{
    if (matcher->sink.order && before.capture != after.capture)
        matcher->sink.order(matcher->sink.context, before, after);
}

// A send that ended before its receive was posted was buffered, and did not wait for it.
static void settle_message(const struct matcher *matcher, const struct meeting *meeting)
{
    VEC_EACH (awaiter, meeting->awaiters) {
        if (awaiter->receives && meeting->has_sender) {
            call_waits_for(awaiter, meeting->sender, WAIT_FOR_SENDER);
            tell_order(matcher, meeting->sender, awaiter->done);
        } else if (!awaiter->receives && meeting->has_receiver &&
                   meeting->receiver.ns <= awaiter->done.ns) {
            call_waits_for(awaiter, meeting->receiver, WAIT_FOR_RECEIVER);
        }
    }
}

// Where a member need not wait for all, it is taken to have waited for the last that came in time.
static void settle_collective(const struct matcher *matcher, struct meeting *meeting)
{
    VEC_SORT(meeting->arrivals, number_order);
    const struct awaiter *first_done = meeting->awaiters.items;
    VEC_EACH (awaiter, meeting->awaiters) {
        size_t in_time = meeting->needs_all ? meeting->arrivals.count
                                            : VEC_RANK(meeting->arrivals, ns, awaiter->done.ns);
        bool is_root = meeting->root.capture == awaiter->done.capture &&
                       meeting->root.process == awaiter->done.process;
        if (meeting->has_root && !is_root)
            call_waits_for(awaiter, meeting->root, WAIT_FOR_MEMBER);
        else if (in_time)
            call_waits_for(awaiter, meeting->arrivals.items[in_time - 1], WAIT_FOR_MEMBER);
        if (meeting->needs_all)
            tell_order(matcher, VEC_LAST(meeting->arrivals), awaiter->done);
        first_done = awaiter->done.ns < first_done->done.ns ? awaiter : first_done;
    }
    VEC_EACH (arrival, meeting->arrivals)
        if (meeting->needs_all && first_done)
            tell_order(matcher, *arrival, first_done->done);
}

static void meeting_close(struct matcher *matcher, struct meeting *meeting)
{
    if (meeting->is_collective && meeting->awaiters.count)
        settle_collective(matcher, meeting);
    else
        settle_message(matcher, meeting);
    VEC_EACH (awaiter, meeting->awaiters)
        call_release(matcher, awaiter->call);
    if (meeting->is_collective) {
        VEC_FREE(meeting->arrivals);
        VEC_FREE(meeting->awaiters);
    }
    meeting->awaiters.count = 0;
    *meeting = (struct meeting){.awaiters = meeting->awaiters};
    VEC_PUSH(matcher->spares, meeting);
}

// Those that were opened up to that time.
static void close_meetings(struct matcher *matcher, uint64_t until_ns)
{
    struct map kept = {0};
    for (size_t i = 0; i < matcher->meetings.capacity; i++) {
        const struct map_entry *entry = &matcher->meetings.entries[i];
        struct meeting *meeting = (struct meeting *)entry->value;
        if (meeting && meeting->opened_ns > until_ns)
            map_put(&kept, entry->key, entry->value);
        else if (meeting)
            meeting_close(matcher, meeting);
    }
    map_free(&matcher->meetings);
    matcher->meetings = kept;
}

static void close_older_half(struct matcher *matcher)
{
    number_vec times = {0};
    for (size_t i = 0; i < matcher->meetings.capacity; i++)
        if (matcher->meetings.entries[i].value)
            VEC_PUSH(times, ((struct meeting *)matcher->meetings.entries[i].value)->opened_ns);
    VEC_SORT(times, number_order);
    close_meetings(matcher, times.count ? times.items[times.count / 2] : 0);
    VEC_FREE(times);
}

static struct meeting *meeting_open(struct matcher *matcher, uint64_t id, uint64_t ns)
{
    struct meeting *meeting = (struct meeting *)map_get(&matcher->meetings, id);
    if (meeting)
        return meeting;
    if (matcher->meetings.count >= MAX_OPEN_MEETINGS)
        close_older_half(matcher);
    meeting = matcher->spares.count ? matcher->spares.items[--matcher->spares.count]
                                    : NEW(struct meeting);
    meeting->opened_ns = ns;
    map_put(&matcher->meetings, id, (uintptr_t)meeting);
    return meeting;
}

static void await(const struct reading *reading, const struct event *event, struct moment_at now,
                  uint64_t id, enum word word)
{
    struct matcher *matcher = reading->matcher;
    struct thread_state *thread = &reading->threads[event->track];
    struct meeting *meeting = meeting_open(matcher, id, now.ns);
    if (!thread->call) {
        thread->call = NEW(struct call);
        *thread->call =
            (struct call){{reading->index, event->track, thread->function, thread->start_ns}, 1};
    }
    thread->call->references++;
    VEC_PUSH(meeting->awaiters, {thread->call, now, word != WORD_COMPLETES});
    meeting->completions += word != WORD_PROBES;
    if (meeting->members && meeting->completions >= meeting->members) {
        map_remove(&matcher->meetings, id);
        meeting_close(matcher, meeting);
    }
}

static void take_message(const struct reading *reading, const struct event *event,
                         struct moment_at now, const struct argument *link, uint64_t posted_ns)
{
    struct meeting *meeting = meeting_open(reading->matcher, link->value, now.ns);
    meeting->members = 2;
    if (link->type == ARGUMENT_LINK_FROM) {
        meeting->sender = now;
        meeting->has_sender = true;
        return;
    }
    meeting->receiver = now;
    meeting->receiver.ns =
        posted_ns ? excess(now.ns, posted_ns) : reading->threads[event->track].start_ns;
    meeting->has_receiver = true;
    await(reading, event, now, link->value, WORD_MESSAGE);
}

static void take_collective(struct matcher *matcher, struct moment_at now, uint64_t id,
                            const struct context *context)
{
    struct meeting *meeting = meeting_open(matcher, id, now.ns);
    meeting->members = (uint32_t)context->members;
    meeting->is_collective = true;
    meeting->needs_all = context->pattern == MEETING_OF_ALL;
    if (context->pattern == MEETING_AS_ROOT) {
        meeting->root = now;
        meeting->has_root = true;
    }
    VEC_PUSH(meeting->arrivals, now);
}

static void take_arguments(const struct reading *reading, const struct event *event,
                           struct moment_at now, struct context *context)
{
    const struct meeting_sink *sink = &reading->matcher->sink;
    struct argument argument;
    bool has_send = context->has_peer && context->is_message;
    uint64_t send_peer = context->peer;
    for (struct cursor in = cursor_over(event->arguments); argument_read(&in, &argument);) {
        enum word word = argument.name < reading->words.count && reading->words.items[argument.name]
                             ? (enum word)(reading->words.items[argument.name] - 1)
                             : WORDS;
        uint64_t *places[WORDS] = {[WORD_PEER] = &context->peer,
                                   [WORD_POSTED] = &context->posted_ns,
                                   [WORD_MEMBERS] = &context->members,
                                   [WORD_PATTERN] = &context->pattern};
        if (word < WORDS && places[word])
            *places[word] = argument.value;
        context->has_peer |= word == WORD_PEER;
        context->is_message |= word == WORD_TAG;
        if (word == WORD_MESSAGE)
            take_message(reading, event, now, &argument, context->posted_ns);
        else if (word == WORD_JOINS)
            take_collective(reading->matcher, now, argument.value, context);
        else if (word == WORD_COMPLETES || word == WORD_PROBES)
            await(reading, event, now, argument.value, word);
        else if (sink->traffic && context->has_peer &&
                 (word == WORD_SENT || (word == WORD_RECEIVED && !context->is_message)))
            sink->traffic(sink->context, reading->index, event->track, event->ns,
                          has_send ? send_peer : context->peer, argument.value,
                          word == WORD_RECEIVED);
    }
}

static void take_event(void *context, const struct event *event)
{
    const struct reading *reading = context;
    const struct catalog *catalog = &reading->capture->catalog;
    struct thread_state *thread = &reading->threads[event->track];
    bool begins = event->kind == EVENT_BEGIN &&
                  function_at(catalog, event->id)->source == reading->source,
         ends = event->kind == EVENT_END && thread->function && event->id == thread->function;
    if (!begins && !ends && !(event->kind == EVENT_DETAIL && thread->function))
        return;
    struct moment_at now = {capture_run_ns(reading->capture, event->ns), reading->index,
                            (uint32_t)track_at(catalog, event->track)->parent};
    if (begins) {
        call_release(reading->matcher, thread->call);
        *thread = (struct thread_state){event->id, now.ns};
    }
    take_arguments(reading, event, now, begins || ends ? &thread->context : &(struct context){0});
    if (ends) {
        call_release(reading->matcher, thread->call);
        *thread = (struct thread_state){0};
    }
}

void meetings_replay(capture_vec *run, struct meeting_sink sink)
{
    struct matcher matcher = {sink};
    SCOPED_MEMORY struct reading *readings = NEW_ARRAY(struct reading, run->count);
    SCOPED_MEMORY struct event_sink *sinks = NEW_ARRAY(struct event_sink, run->count);
    for (uint32_t i = 0; i < run->count; i++) {
        struct catalog *catalog = &run->items[i].catalog;
        readings[i] =
            (struct reading){&matcher, &run->items[i], i, catalog_string(catalog, SOURCE_MPI),
                             .threads = NEW_ARRAY(struct thread_state, track_count(catalog))};
        for (unsigned word = 0; word < WORDS; word++)
            *VEC_REACH(readings[i].words, catalog_string(catalog, word_texts[word])) =
                (uint8_t)(word + 1);
        if (capture_has_ranks(&run->items[i]))
            sinks[i] = (struct event_sink){take_event, &readings[i]};
    }
    run_replay(run, sinks);
    close_meetings(&matcher, UINT64_MAX);
    for (struct reading *reading = readings; reading < readings + run->count; reading++) {
        for (uint32_t id = 0; id < track_count(&reading->capture->catalog); id++)
            call_release(&matcher, reading->threads[id].call);
        free(reading->threads);
        VEC_FREE(reading->words);
    }
    VEC_EACH (meeting, matcher.spares) {
        VEC_FREE((*meeting)->awaiters);
        free(*meeting);
    }
    VEC_FREE(matcher.spares);
}

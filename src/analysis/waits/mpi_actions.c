#include "analysis/waits/mpi_actions.h"

#include "bare/communication.h"
#include "bare/late_id.h"
#include "base/parallel.h"
#include "capture/detail/stretch_replay.h"
#include "capture/sums/pass.h"

// A round covers up to this much of the run. Longer rounds make better use of the cache, but the
// first of a burst of messages has to hold all of them.
#define LONGEST_ROUND_NS (16 * NS_PER_MS)
#define SHORTEST_ROUND_NS (100 * NS_PER_US)
// Rounds are sized for this many actions of each process, which pays for bringing its state into
// the cache, and for enough in all to pay for starting threads.
#define ROUND_ACTIONS_EACH 48
#define LEAST_ROUND_ACTIONS ((size_t)1 << 15)

enum word {
    WORD_OTHER,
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
    WORD_SITE,
    WORD_POLLED,
    WORD_GROUP,
    WORD_SENDS,
    WORD_WRITES,
    WORD_WATCHES,
    WORDS
};
static const char *const word_texts[WORDS] = {
    [WORD_PEER] = ARG_PEER,           [WORD_TAG] = ARG_TAG,         [WORD_SENT] = ARG_SENT,
    [WORD_RECEIVED] = ARG_RECEIVED,   [WORD_MESSAGE] = ARG_MESSAGE, [WORD_POSTED] = ARG_POSTED,
    [WORD_MEMBERS] = ARG_MEMBERS,     [WORD_PATTERN] = ARG_PATTERN, [WORD_JOINS] = ARG_JOINS,
    [WORD_COMPLETES] = ARG_COMPLETES, [WORD_PROBES] = ARG_PROBES,   [WORD_SITE] = ARG_SITE,
    [WORD_POLLED] = ARG_POLLED,       [WORD_GROUP] = ARG_GROUP,     [WORD_SENDS] = ARG_SENDS,
    [WORD_WRITES] = ARG_WRITES,       [WORD_WATCHES] = ARG_WATCHES};

// What a call's arguments have said so far.
struct call_facts {
    uint64_t peer, posted_ns, members, pattern, received_bytes;
    bool has_peer, is_message;
    bool moves_by_itself; // torch.distributed has threads for that, whatever a message's size
};

struct open_call {
    uint32_t function; // 0 outside MPI
    bool is_announced; // by an ACTION_CALL
    uint32_t stack;
    uint64_t start_ns;
    struct call_facts facts;
};

// One round is read while the one before is handed on.
struct process_actions {
    uint32_t track;
    mpi_action_vec rounds[2];
};

// Reads the processes of one share.
struct reader {
    const struct capture *capture;
    uint32_t index;
    struct mpi_sources sources;
    VEC(uint8_t) words;      // by string
    uint32_t *groups;        // by track; the threads of a process are one
    struct open_call *calls; // by track
    VEC(struct process_actions) processes;
    unsigned round; // 0 or 1
    size_t action_count;
    struct replay *replay;
    uint64_t next_ns; // on the capture's clock
};

struct reading {
    struct mpi_action_sink sink;
    VEC(struct reader) readers;
    uint64_t from_ns, length_ns;
    unsigned round;
};

bool capture_has_ranks(const struct capture *capture)
{
    for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
        if (track_at(&capture->catalog, id)->ranks)
            return true;
    return false;
}

// The caller fills in the rest. Copying a whole action that has just been put together would stall.
static ALWAYS_INLINE struct mpi_action *add(struct reader *reader, const struct event *event,
                                            enum mpi_action_kind kind, uint64_t ns, uint64_t id)
{
    mpi_action_vec *actions =
        &reader->processes.items[reader->groups[event->track] - GROUP_FIRST_FREE]
             .rounds[reader->round];
    VEC_RESERVE(*actions, actions->count + 1);
    struct mpi_action *action = &actions->items[actions->count++];
    action->kind = (uint8_t)kind;
    action->track = event->track;
    action->ns = ns;
    action->id = id;
    reader->action_count++;
    return action;
}

static struct mpi_action *add_waiting(struct reader *reader, const struct event *event,
                                      enum mpi_action_kind kind, uint64_t ns, uint64_t id)
{
    struct open_call *call = &reader->calls[event->track];
    if (!call->is_announced)
        add(reader, event, ACTION_CALL, call->start_ns, call->stack)->function = call->function;
    call->is_announced = true;
    return add(reader, event, kind, ns, id);
}

static void add_receive(struct reader *reader, const struct event *event, uint64_t ns, uint64_t id,
                        const struct call_facts *facts)
{
    struct mpi_action *action = add_waiting(reader, event, ACTION_RECEIVE, ns, id);
    action->posted_ns =
        facts->posted_ns ? excess(ns, facts->posted_ns) : reader->calls[event->track].start_ns;
    action->kibibytes =
        facts->moves_by_itself ? 0 : (uint16_t)MIN(facts->received_bytes >> 10, UINT16_MAX);
}

static void take_arguments(struct reader *reader, const struct event *event, uint64_t ns,
                           struct call_facts *facts)
{
    // The end of MPI_Sendrecv names the sender too, but its sent bytes went to the first peer.
    bool has_send = facts->has_peer && facts->is_message;
    uint64_t send_peer = facts->peer;
    struct open_call *call = &reader->calls[event->track];
    struct argument argument;
    for (struct cursor in = cursor_over(event->arguments); argument_read(&in, &argument);) {
        enum word word =
            argument.name < reader->words.count ? reader->words.items[argument.name] : WORD_OTHER;
        switch (word) {
        case WORD_PEER:
            facts->peer = argument.value;
            facts->has_peer = true;
            break;
        case WORD_TAG:
            facts->is_message = true;
            break;
        case WORD_GROUP:
            facts->moves_by_itself = true;
            break;
        case WORD_POSTED:
            facts->posted_ns = argument.value;
            break;
        case WORD_MEMBERS:
            facts->members = argument.value;
            break;
        case WORD_PATTERN:
            facts->pattern = argument.value;
            break;
        case WORD_MESSAGE:
        case WORD_SENDS:
            if (argument.type == ARGUMENT_LINK_FROM || word == WORD_SENDS)
                add(reader, event, ACTION_SEND, ns, argument.value);
            else
                add_receive(reader, event, ns, argument.value, facts);
            break;
        case WORD_SITE:
            call->stack = argument.value < stack_count(&reader->capture->catalog)
                              ? (uint32_t)argument.value
                              : 0;
            break;
        case WORD_POLLED:
            call->start_ns = excess(call->start_ns, argument.value);
            break;
        case WORD_JOINS: {
            struct mpi_action *join =
                add(reader, event, ACTION_JOIN,
                    facts->pattern == COLLECTIVE_OF_INIT ? call->start_ns : ns, argument.value);
            join->members = facts->members;
            join->pattern = (uint8_t)facts->pattern;
            break;
        }
        case WORD_COMPLETES:
        case WORD_PROBES:
            add_waiting(reader, event, word == WORD_PROBES ? ACTION_PROBE : ACTION_COMPLETE, ns,
                        argument.value);
            break;
        case WORD_WRITES:
            add(reader, event, ACTION_WRITE, ns, argument.value);
            break;
        case WORD_WATCHES:
            add_waiting(reader, event, ACTION_WATCH, ns, argument.value);
            break;
        case WORD_SENT:
        case WORD_RECEIVED:
            facts->received_bytes = word == WORD_RECEIVED ? argument.value : 0;
            // A message counts at its sender.
            if (facts->has_peer && (word == WORD_SENT || !facts->is_message))
                add(reader, event, word == WORD_SENT ? ACTION_PUT : ACTION_GET, event->ns,
                    has_send ? send_peer : facts->peer)
                    ->bytes = argument.value;
            break;
        default:
            break;
        }
    }
}

static void take_event(void *context, const struct event *event)
{
    struct reader *reader = context;
    struct open_call *call = &reader->calls[event->track];
    bool begins = event->kind == EVENT_BEGIN &&
                  mpi_sources_have(reader->sources,
                                   function_at(&reader->capture->catalog, event->id)->source),
         ends = event->kind == EVENT_END && call->function && event->id == call->function;
    bool is_lost = event->kind == EVENT_CLOSE && event->detail == CLOSE_FOR_JUMP;
    if (!begins && !ends && !((event->kind == EVENT_DETAIL || is_lost) && call->function))
        return;
    uint64_t ns = capture_run_ns(reader->capture, event->ns);
    // Until then it has waited for a message that nobody is known to have sent.
    if (is_lost)
        add_waiting(reader, event, ACTION_PROBE, ns, hash_word(ns) + event->track);
    if (begins)
        *call = (struct open_call){.function = event->id, .start_ns = ns};
    take_arguments(reader, event, ns, begins || ends ? &call->facts : &(struct call_facts){0});
    if (ends || is_lost)
        call->function = 0;
}

// A thread is read with the share that its process is in.
static void reader_add(struct reading *work, const struct run *run, const struct share *share)
{
    const struct capture *capture = &run->items[share->capture];
    const struct catalog *catalog = &capture->catalog;
    struct reader reader = {
        .capture = capture, .index = (uint32_t)share->capture, .sources = mpi_sources_of(catalog)};
    if (!(reader.sources.mpi | reader.sources.shmem) || !capture_has_ranks(capture))
        return;
    for (unsigned word = WORD_OTHER + 1; word < WORDS; word++)
        *VEC_REACH(reader.words, strings_find(&catalog->strings, word_texts[word])) = (uint8_t)word;
    reader.words.items[0] = WORD_OTHER;
    reader.calls = NEW_ARRAY(struct open_call, track_count(catalog));
    reader.groups = NEW_ARRAY(uint32_t, track_count(catalog));
    SCOPED_MEMORY uint32_t *of_process = NEW_ARRAY(uint32_t, track_count(catalog));
    for (uint32_t id = share->first; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        if (track->kind == TRACK_PROCESS && id < share->end) {
            of_process[id] = GROUP_FIRST_FREE + (uint32_t)reader.processes.count;
            VEC_PUSH(reader.processes, {.track = id});
        }
        reader.groups[id] =
            track->kind == TRACK_THREAD ? of_process[track->parent] : GROUP_LEFT_OUT;
    }
    VEC_PUSH(work->readers, reader);
}

static void reader_free(struct reader *reader)
{
    replay_close(reader->replay);
    VEC_EACH (process, reader->processes) {
        VEC_FREE(process->rounds[0]);
        VEC_FREE(process->rounds[1]);
    }
    VEC_FREE(reader->processes);
    VEC_FREE(reader->words);
    free(reader->groups);
    free(reader->calls);
}

// On the run's clock. UINT64_MAX at the end.
static uint64_t next_run_ns(const struct reader *reader)
{
    return reader->next_ns == UINT64_MAX
               ? UINT64_MAX
               : MIN(reader->next_ns + reader->capture->shift_ns, UINT64_MAX - 1);
}

static void hand_on_last_round(const struct reading *work)
{
    VEC_EACH (reader, work->readers) {
        VEC_EACH (process, reader->processes) {
            mpi_action_vec *actions = &process->rounds[!work->round];
            if (actions->count)
                work->sink.take(work->sink.context, reader->index, process->track, actions);
            actions->count = 0;
        }
    }
    work->sink.caught_up(work->sink.context);
}

static void hand_on_unfinished(const struct reading *work, const struct reader *reader)
{
    const struct catalog *catalog = &reader->capture->catalog;
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct open_call *call = &reader->calls[id];
        struct mpi_action action = {.kind = ACTION_UNFINISHED,
                                    .ns = call->start_ns,
                                    .function = call->function,
                                    .track = id};
        if (call->function && !call->is_announced)
            work->sink.take(work->sink.context, reader->index,
                            (uint32_t)track_at(catalog, id)->parent,
                            &(mpi_action_vec){.items = &action, .count = 1});
    }
}

static void do_part_of_round(void *context, size_t part)
{
    const struct reading *work = context;
    if (!part) {
        hand_on_last_round(work);
        return;
    }
    struct reader *reader = &work->readers.items[part - 1];
    uint64_t ahead_ns = next_run_ns(reader) - work->from_ns;
    reader->round = work->round;
    reader->action_count = 0;
    if (reader->next_ns != UINT64_MAX && ahead_ns <= work->length_ns)
        reader->next_ns = replay_until(
            reader->replay, MAX(reader->next_ns, reader->next_ns + work->length_ns - ahead_ns));
}

void mpi_actions_replay(const struct run *run, struct mpi_action_sink sink)
{
    struct reading work = {.sink = sink, .length_ns = SHORTEST_ROUND_NS};
    share_vec shares = run_divide(run);
    VEC_EACH (share, shares)
        reader_add(&work, run, share);
    VEC_FREE(shares);
    size_t processes = 0;
    VEC_EACH (reader, work.readers) {
        reader->replay = replay_open(
            reader->capture, reader->groups,
            (struct event_sink){.take = take_event, .context = reader, .take_calls = skip_calls});
        reader->next_ns = replay_until(reader->replay, 0);
        processes += reader->processes.count;
    }
    size_t wanted = MAX(ROUND_ACTIONS_EACH * processes, LEAST_ROUND_ACTIONS);
    for (size_t actions = 0;; work.round = !work.round) {
        work.from_ns = UINT64_MAX;
        VEC_EACH (reader, work.readers)
            work.from_ns = MIN(work.from_ns, next_run_ns(reader));
        if (actions >= LEAST_ROUND_ACTIONS / 8)
            parallel_for(1 + work.readers.count, do_part_of_round, &work);
        else
            for (size_t part = 0; part <= work.readers.count; part++)
                do_part_of_round(&work, part);
        actions = 0;
        VEC_EACH (reader, work.readers)
            actions += reader->action_count;
        if (work.from_ns == UINT64_MAX)
            break;
        work.length_ns = MIN(work.length_ns * wanted / MAX(actions, wanted / 2), LONGEST_ROUND_NS);
        work.length_ns = MAX(work.length_ns, SHORTEST_ROUND_NS);
    }
    VEC_EACH (reader, work.readers) {
        hand_on_unfinished(&work, reader);
        reader_free(reader);
    }
    VEC_FREE(work.readers);
}

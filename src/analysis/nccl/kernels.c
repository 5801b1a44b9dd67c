#include "analysis/nccl/kernels.h"

#include "bare/communication.h"
#include "base/parallel.h"
#include "capture/operation.h"
#include "capture/replay.h"
#include "capture/sums/pass.h"

// clang-format off
#define WORDS(X)                                                                               \
    X(CALL) X(CALLS) X(COMMUNICATOR) X(NUMBER) X(RANK) X(MEMBERS) X(BYTES)           \
    X(BUS_BYTES) X(PATTERN) X(JOINS) X(SENDS) X(RECEIVES)
// clang-format on
#define WORD_CONSTANT(word) WORD_##word,
enum word { WORD_OTHER, WORDS(WORD_CONSTANT) WORD_COUNT };

// One kernel's part in a collective or a message.
struct arrival {
    uint64_t id, start_ns;
    uint32_t kernel;
    enum word role;
};

typedef VEC(struct arrival) arrival_vec;

struct reading {
    const struct capture *capture;
    uint32_t index;
    bool wants_computations;
    VEC(uint8_t) words; // by string
    bool *is_of_nccl;   // by function
    nccl_kernel_vec kernels;
    arrival_vec arrivals;
    computation_vec computations;
};

struct matching {
    nccl_kernel_vec kernels;
    arrival_vec arrivals;
    void (*order)(void *context, struct rank_time before, struct rank_time after);
    void *context;
};

static bool is_kernel_of_nccl(const struct catalog *catalog, uint32_t function)
{
    const struct function_item *item = function_at(catalog, function);
    return item->kind == FUNCTION_OPERATION &&
           nccl_is_kernel_name(catalog_text(catalog, item->name));
}

bool capture_has_nccl(const struct capture *capture)
{
    const struct catalog *catalog = &capture->catalog;
    for (uint32_t id = 1; id < function_count(catalog); id++)
        if (is_kernel_of_nccl(catalog, id) ||
            text_equal(catalog_text(catalog, function_at(catalog, id)->source), SOURCE_NCCL))
            return true;
    return false;
}

// Gives whether the operation has a call.
static bool read_arguments(struct reading *reading, struct bytes arguments,
                           struct nccl_kernel *kernel)
{
    uint64_t values[WORD_COUNT] = {[WORD_CALLS] = 1, [WORD_PATTERN] = COLLECTIVE_LOOSE};
    struct cursor in = cursor_over(arguments);
    for (struct argument argument; argument_read(&in, &argument);) {
        enum word word =
            argument.name < reading->words.count ? reading->words.items[argument.name] : WORD_OTHER;
        if (word == WORD_CALL && argument.type != ARGUMENT_NAME)
            continue;
        values[word] = argument.value;
        kernel->has_communicator |= word == WORD_COMMUNICATOR;
        if (word >= WORD_JOINS && values[WORD_CALL])
            VEC_PUSH(reading->arrivals, {.id = argument.value,
                                         .start_ns = kernel->start_ns,
                                         .kernel = (uint32_t)reading->kernels.count,
                                         .role = word});
    }
    if (!values[WORD_CALL])
        return false;
    kernel->call = (uint32_t)values[WORD_CALL];
    kernel->calls = (uint32_t)values[WORD_CALLS];
    kernel->communicator = values[WORD_COMMUNICATOR];
    kernel->number = values[WORD_NUMBER];
    kernel->rank = (uint32_t)values[WORD_RANK];
    kernel->members = (uint32_t)values[WORD_MEMBERS];
    kernel->bytes = values[WORD_BYTES];
    kernel->bus_bytes = values[WORD_BUS_BYTES];
    kernel->collective = values[WORD_JOINS];
    kernel->is_barrier = kernel->collective && values[WORD_PATTERN] == COLLECTIVE_OF_ALL &&
                         !values[WORD_SENDS] && !values[WORD_RECEIVES];
    kernel->is_matched = kernel->has_communicator;
    return true;
}

static void take_event(void *context, const struct event *event)
{
    struct reading *reading = context;
    if (event->kind != EVENT_OPERATION)
        return;
    struct operation operation = operation_read(event);
    uint64_t start_ns = capture_run_ns(reading->capture, operation.start_ns);
    struct nccl_kernel kernel = {.start_ns = start_ns,
                                 .end_ns = start_ns + operation.duration_ns,
                                 .capture = reading->index,
                                 .track = event->track,
                                 .function = event->id};
    if (kernel.end_ns < start_ns || operation.kind == OPERATION_RANGE)
        return;
    if (read_arguments(reading, operation.arguments, &kernel) || reading->is_of_nccl[event->id])
        VEC_PUSH(reading->kernels, kernel);
    else if (operation.kind == OPERATION_KERNEL && reading->wants_computations)
        VEC_PUSH(reading->computations, {.start_ns = start_ns,
                                         .end_ns = kernel.end_ns,
                                         .capture = reading->index,
                                         .track = event->track});
}

static void read_capture(void *context, size_t index)
{
#define WORD_TEXT(word) [WORD_##word] = ARG_##word,
    static const char *const texts[WORD_COUNT] = {WORDS(WORD_TEXT)};
    struct reading *reading = (struct reading *)context + index;
    const struct catalog *catalog = &reading->capture->catalog;
    if (!capture_has_nccl(reading->capture))
        return;
    for (unsigned word = WORD_OTHER + 1; word < WORD_COUNT; word++)
        *VEC_REACH(reading->words, strings_find(&catalog->strings, texts[word])) = (uint8_t)word;
    reading->words.items[0] = WORD_OTHER;
    SCOPED_MEMORY bool *is_of_nccl = reading->is_of_nccl = NEW_ARRAY(bool, function_count(catalog));
    for (uint32_t id = 1; id < function_count(catalog); id++)
        is_of_nccl[id] = is_kernel_of_nccl(catalog, id);
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, track_count(catalog));
    for (uint32_t id = 1; id < track_count(catalog); id++)
        wanted[id] = track_at(catalog, id)->kind == TRACK_QUEUE;
    SCOPED_MEMORY uint32_t *groups = groups_by_track(catalog, wanted);
    replay_groups(reading->capture, groups,
                  (struct event_sink){.take = take_event, .context = reading});
    VEC_FREE(reading->words);
}

static int kernel_order(const void *left, const void *right)
{
    const struct nccl_kernel *a = left, *b = right;
    return a->track != b->track         ? ORDER_OF(a->track, b->track)
           : a->start_ns != b->start_ns ? ORDER_OF(a->start_ns, b->start_ns)
                                        : ORDER_OF(a->partner, b->partner);
}

// Until they are matched, `partner` remembers where each kernel stood.
static void append_in_order(struct matching *matching, struct reading *reading)
{
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, reading->kernels.count);
    VEC_EACH (kernel, reading->kernels)
        kernel->partner = (uint32_t)(kernel - reading->kernels.items);
    VEC_SORT(reading->kernels, kernel_order);
    VEC_EACH (kernel, reading->kernels) {
        places[EXCHANGE(kernel->partner, 0)] = (uint32_t)matching->kernels.count;
        VEC_PUSH(matching->kernels, *kernel);
    }
    VEC_EACH (arrival, reading->arrivals) {
        if (arrival->kernel >= reading->kernels.count)
            continue;
        arrival->kernel = places[arrival->kernel];
        VEC_PUSH(matching->arrivals, *arrival);
    }
    VEC_FREE(reading->kernels);
    VEC_FREE(reading->arrivals);
}

static int arrival_order(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    return a->id != b->id               ? ORDER_OF(a->id, b->id)
           : a->start_ns != b->start_ns ? ORDER_OF(a->start_ns, b->start_ns)
                                        : ORDER_OF(a->kernel, b->kernel);
}

static void tell_order(const struct matching *matching, const struct nccl_kernel *begun,
                       const struct nccl_kernel *ended)
{
    if (matching->order && begun->capture != ended->capture)
        matching->order(matching->context,
                        (struct rank_time){.ns = begun->start_ns, .capture = begun->capture},
                        (struct rank_time){.ns = ended->end_ns, .capture = ended->capture});
}

static void add_partner(const struct matching *matching, struct nccl_kernel *kernel,
                        const struct nccl_kernel *partner, uint64_t wait_ns)
{
    const struct nccl_kernel *kernels = matching->kernels.items;
    bool is_later = !kernel->partner || wait_ns > kernel->wait_ns ||
                    (!kernel->wait_ns && partner->start_ns > kernels[kernel->partner - 1].start_ns);
    if (partner == kernel || !is_later)
        return;
    kernel->partner = (uint32_t)(partner - kernels) + 1;
    kernel->wait_ns = MIN(wait_ns, nccl_kernel_ns(kernel));
}

// All members end together. So across nodes, whose clocks agree only as closely as their shortest
// collective lasts, the last to come is the one with the shortest kernel.
static void match_barrier(const struct matching *matching, const struct arrival *first,
                          size_t count)
{
    struct nccl_kernel *kernels = matching->kernels.items,
                       *last = &kernels[first[count - 1].kernel], *shortest = last;
    bool spans_nodes = false;
    for (size_t i = 0; i < count; i++) {
        struct nccl_kernel *member = &kernels[first[i].kernel];
        spans_nodes |= member->capture != last->capture;
        shortest = nccl_kernel_ns(member) < nccl_kernel_ns(shortest) ? member : shortest;
    }
    last = spans_nodes ? shortest : last;
    for (size_t i = 0; i < count; i++) {
        struct nccl_kernel *member = &kernels[first[i].kernel];
        add_partner(matching, member, last,
                    member->capture == last->capture
                        ? excess(last->start_ns, member->start_ns)
                        : nccl_kernel_ns(member) - nccl_kernel_ns(last));
        tell_order(matching, last, member);
        tell_order(matching, member, last);
    }
}

// A little data fits into buffers, so a kernel may end before a partner has begun. It has then not
// waited for that one.
static void match_loosely(const struct matching *matching, const struct arrival *first,
                          size_t count)
{
    struct {
        const struct arrival *items;
        size_t count;
    } all = {first, count};
    struct nccl_kernel *kernels = matching->kernels.items;
    for (size_t i = 0; i < count; i++) {
        struct nccl_kernel *member = &kernels[first[i].kernel];
        size_t begun = VEC_RANK(all, start_ns, excess(member->end_ns, 1));
        begun -= begun == i + 1;
        if (begun)
            add_partner(matching, member, &kernels[first[begun - 1].kernel],
                        excess(first[begun - 1].start_ns, member->start_ns));
        if (first[i].role == WORD_SENDS)
            tell_order(matching, member, &kernels[first[!i].kernel]);
    }
}

static void match_one(const struct matching *matching, const struct arrival *first, size_t count)
{
    struct nccl_kernel *kernels = matching->kernels.items;
    bool is_whole = first->id, is_barrier = true;
    for (size_t i = 0; i < count; i++) {
        const struct nccl_kernel *member = &kernels[first[i].kernel];
        is_whole &= count == (first[i].role == WORD_JOINS ? member->members : 2);
        is_barrier &= member->is_barrier;
    }
    for (size_t i = 0; i < count; i++) {
        kernels[first[i].kernel].is_matched &= is_whole;
        kernels[first[i].kernel].is_barrier &= is_whole && is_barrier;
    }
    if (is_whole)
        (is_barrier ? match_barrier : match_loosely)(matching, first, count);
}

// `computations` may be NULL.
static void read_and_match(const struct run *run, struct matching *matching,
                           computation_vec *computations)
{
    SCOPED_MEMORY struct reading *readings = NEW_ARRAY(struct reading, run->count);
    for (uint32_t i = 0; i < run->count; i++)
        readings[i] = (struct reading){
            .capture = &run->items[i], .index = i, .wants_computations = computations};
    parallel_for(run->count, read_capture, readings);
    for (size_t i = 0; i < run->count; i++) {
        append_in_order(matching, &readings[i]);
        VEC_EACH (computation, readings[i].computations)
            VEC_PUSH(*computations, *computation);
        VEC_FREE(readings[i].computations);
    }
    VEC_SORT(matching->arrivals, arrival_order);
    const struct arrival *arrivals = matching->arrivals.items;
    for (size_t first = 0, end = 0; first < matching->arrivals.count; first = end) {
        while (end < matching->arrivals.count && arrivals[end].id == arrivals[first].id)
            end++;
        match_one(matching, &arrivals[first], end - first);
    }
    VEC_EACH (kernel, matching->kernels) {
        if (!kernel->is_matched)
            kernel->wait_ns = kernel->partner = 0;
    }
    VEC_FREE(matching->arrivals);
}

void nccl_read(const struct run *run, nccl_kernel_vec *kernels, computation_vec *computations)
{
    struct matching matching = {0};
    read_and_match(run, &matching, computations);
    *kernels = matching.kernels;
}

void nccl_tell_order(const struct run *run,
                     void (*order)(void *context, struct rank_time before, struct rank_time after),
                     void *context)
{
    struct matching matching = {.order = order, .context = context};
    read_and_match(run, &matching, NULL);
    VEC_FREE(matching.kernels);
}

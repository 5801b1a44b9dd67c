// Needs nothing of a processor, so it also builds for others.
//
//     every-record write FILE    a small capture with every kind of chunk, item, event and argument
//     every-record read FILE     its grouped CPU and GPU statistics, as JSON
#include <fcntl.h>

#include "analysis/views/views.h"
#include "capture/operation.h"
#include "capture/writer.h"
#include "export/text/print.h"

#define START_NS (1000 * NS_PER_S)
#define STACK_TOP UINT64_C(0x7ffc00100000)
#define TEXT(text) catalog_string(catalog, text)

enum { SYSTEM = 1, PROCESS, THREAD, QUEUE, SUMMED_THREAD };
enum { MAIN = 1, SOLVE, HELPER, LOOP, STEP, MARK, ROUND, KERNEL, COPY, READ, SEND, SCRIPT, WAIT };

static void add_code(struct catalog *catalog)
{
    static const struct {
        const char *name, *source;
        enum function_kind kind;
    } functions[] = {{"main"},
                     {"solve"},
                     {"helper"},
                     {"loop at app.c:21-23 in solve", NULL, FUNCTION_LOOP},
                     {"step", NULL, FUNCTION_REGION},
                     {"mark", NULL, FUNCTION_INSTANT},
                     {"round", NULL, FUNCTION_PROGRESS},
                     {"axpy", "gpu", FUNCTION_OPERATION},
                     {COPY_TO_DEVICE, "gpu", FUNCTION_OPERATION},
                     {"read", SOURCE_IO},
                     {"MPI_Send", SOURCE_MPI},
                     {"train", "python", FUNCTION_PYTHON},
                     {"mutex wait", "pthread", FUNCTION_WAIT}};
    uint32_t module =
        module_add(catalog, (struct module_item){TEXT("/opt/app"), TEXT("app"), TEXT("c0ffee")});
    for (uint64_t i = 0; i < COUNT_OF(functions); i++)
        function_add(catalog, (struct function_item){TEXT(functions[i].name), module,
                                                     functions[i].kind, TEXT("app.c"), 10 * (i + 1),
                                                     i + 1 == HELPER, TEXT(functions[i].source)});
    for (uint64_t function = MAIN; function <= HELPER; function++) {
        uint32_t frame =
            frame_add(catalog, (struct frame_item){function == HELPER ? SOLVE : 0, function,
                                                   TEXT("app.c"), 10 * function + 2});
        stack_add(
            catalog,
            (struct stack_item){
                function > MAIN,
                location_add(catalog, (struct location_item){module, 0x1000 * function, frame})});
    }
}

static void add_totals(struct catalog *catalog)
{
    counter_add(catalog, (struct counter_item){PROCESS, TEXT("process.resident_memory"),
                                               TEXT("bytes"), true});
    coverage_add(catalog, (struct coverage_item){SOLVE, TEXT("app.c"), 20, 0x2000, true, 8});
    catalog_note(catalog, "this capture is made up");
    tally_add(catalog, (struct tally_item){PROCESS, TALLY_CALLS, READ, .values = {5, 5000}});
    tally_add(catalog, (struct tally_item){PROCESS,
                                           TALLY_LOCK,
                                           0,
                                           TEXT("mutex"),
                                           TEXT("table_lock"),
                                           SOLVE,
                                           0x5000,
                                           {3, 9000, 4, 12000, 9000}});
    tally_add(catalog, (struct tally_item){PROCESS, TALLY_HEAP, .stack = SOLVE,
                                           .values = {7, 7000, 6, 1000, 3000}});
    tally_add(catalog,
              (struct tally_item){PROCESS, TALLY_REGION, STEP, .values = {8000, 2, 9000, 9000}});
    tally_add(catalog, (struct tally_item){PROCESS, TALLY_IO_SITE, .stack = SOLVE,
                                           .values = {13, 13000, 53248}});
    file_add(catalog, (struct file_item){
                          PROCESS,
                          TEXT("/data/input"),
                          TEXT("/data"),
                          TEXT("ext4"),
                          SOLVE,
                          {1, 13, 53248, [FILE_READ_TIME] = 13000, [FILE_READ_EXTENT] = 53248}});
    place_add(catalog, (struct place_item){TEXT("solve"), 1, 0x2000, .time_ns = 4 * NS_PER_MS});
    for (uint64_t i = 0; i < 8; i++) {
        uint64_t duration_ns = (i % 2 ? 800 : 1000) * NS_PER_US + i * 1000;
        uint32_t experiment = experiment_add(
            catalog, (struct experiment_item){TEXT("solve"), i % 2 * 20, i / 2 + 1, 0,
                                              START_NS + i * NS_PER_MS, duration_ns});
        visits_add(catalog, (struct visits_item){experiment, ROUND, false, true, 10, duration_ns});
    }
    // What `--summary-only` keeps in place of events.
    node_add(catalog, (struct node_item){0, SUMMED_THREAD, SOLVE, 1, 3000, 1, 3000, 3000, 3000});
    weight_add(catalog, (struct weight_item){SUMMED_THREAD, 1, SOLVE, 1, 2000});
    amount_add(catalog, (struct amount_item){SUMMED_THREAD, 1, 0, TEXT(METRIC_CPU), 2000});
    work_add(catalog, (struct work_item){QUEUE, KERNEL, OPERATION_KERNEL, 1, 50000, 50000, 50000});
}

static void add_round(struct writer *writer, struct stream *const *streams, uint64_t round)
{
    struct catalog *catalog = &writer->catalog;
    SCOPED_BUFFER(all);
    SCOPED_BUFFER(amount);
    SCOPED_BUFFER(path);
    for (uint64_t type = 0; type < ARGUMENT_TYPES; type++)
        argument_write(&all, &(struct argument){TEXT("detail"),
                                                type,
                                                type == ARGUMENT_NAME ? TEXT("a name") : round + 1,
                                                {(const uint8_t *)"text", 4}});
    argument_write(&amount, &(struct argument){TEXT(METRIC_CPU), ARGUMENT_AMOUNT, 50000 + round});
    argument_write(&path, &(struct argument){TEXT(ARG_PATH), ARGUMENT_NAME, TEXT("/data/input")});
    const struct event events[] = {
        {EVENT_BEGIN, STEP, .arguments = buffer_bytes(&all)},
        {EVENT_ENTER, SOLVE, .sp = STACK_TOP - 64},
        {EVENT_ENTER, LOOP, .sp = STACK_TOP - 96},
        {EVENT_SAMPLE, HELPER, .value = 40000 + round},
        {EVENT_CHARGE, HELPER, .arguments = buffer_bytes(&amount)},
        {EVENT_EXIT, LOOP, .sp = STACK_TOP - 96},
        {EVENT_ENTER, HELPER, .sp = STACK_TOP - 128},
        {EVENT_UNWOUND, .sp = STACK_TOP - 96},
        {EVENT_BEGIN, READ, .arguments = buffer_bytes(&path)},
        {EVENT_BLOCKED, SOLVE, .value = 9000},
        {EVENT_END, READ},
        {EVENT_BEGIN, SEND},
        {EVENT_END, SEND},
        {EVENT_BEGIN, SCRIPT},
        {EVENT_BEGIN, WAIT},
        {EVENT_END, WAIT},
        {EVENT_END, SCRIPT},
        {EVENT_CHARGE, .arguments = buffer_bytes(&amount)},
        {EVENT_TAIL_EXIT, SOLVE, .detail = TEXT("helper"), .sp = STACK_TOP - 64},
        {EVENT_ENTER, HELPER, .sp = STACK_TOP - 64},
        {EVENT_EXIT, HELPER, .sp = STACK_TOP - 64},
        {EVENT_DETAIL, .arguments = buffer_bytes(&amount)},
        {EVENT_INSTANT, MARK},
        {EVENT_INSTANT, ROUND},
        {EVENT_END, STEP}};
    uint64_t ns = START_NS + (round + 1) * NS_PER_MS;
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        struct event event = events[i];
        event.ns = ns += 10 * NS_PER_US + 1000 * round * (i % 3);
        stream_emit(writer, streams[THREAD], &event);
    }
    stream_emit(writer, streams[PROCESS],
                &(struct event){EVENT_COUNTER, 1, .ns = ns,
                                .value = double_bits(1e6 * (double)(round + 1) / 3)});
    SCOPED_BUFFER(work);
    operation_write(&work,
                    &(struct operation){round % 2, round + 1, ns - 200 * NS_PER_US,
                                        (100 + 7 * round) * NS_PER_US, 5000, THREAD},
                    ns);
    argument_write(&work, &(struct argument){TEXT(ARG_BYTES), ARGUMENT_AMOUNT, round % 2 * MIB});
    stream_emit(writer, streams[QUEUE],
                &(struct event){EVENT_OPERATION, round % 2 ? COPY : KERNEL, .ns = ns,
                                .arguments = buffer_bytes(&work)});
}

static struct error *write_capture(const char *path)
{
    struct writer writer;
    struct catalog *catalog = &writer.catalog;
    uint64_t end_ns = START_NS + 10 * NS_PER_MS;
    writer_open(&writer, open(path, O_RDWR | O_CREAT | O_TRUNC, 0666), path,
                (struct writer_limits){0});
    fact_set(catalog, FACT_START_NS, START_NS);
    fact_set(catalog, FACT_CALENDAR_NS, START_NS);
    fact_set(catalog, FACT_SAMPLING_HZ, 250);
    fact_set_text(catalog, FACT_COMMAND, "app --size 8");
    fact_set_text(catalog, FACT_TRIGGER, "timers");
    fact_set_text(catalog, FACT_HOST, "node");
    add_code(catalog);
    track_add(catalog, (struct track_item){0, TRACK_SYSTEM, TEXT("node"), .start_ns = START_NS});
    track_add(catalog, (struct track_item){SYSTEM, TRACK_PROCESS, TEXT("app"), TEXT("app --size 8"),
                                           70, 0, START_NS, end_ns, .user_ns = 7 * NS_PER_MS,
                                           .peak_bytes = 3000000, .ranks = 1});
    track_add(catalog, (struct track_item){PROCESS, TRACK_THREAD, TEXT("app"), 0, 70, 70, START_NS,
                                           end_ns, STACK_TOP - MIB, STACK_TOP, 7 * NS_PER_MS});
    track_add(catalog, (struct track_item){PROCESS, TRACK_QUEUE, TEXT("queue 1"), TEXT("device 0"),
                                           70, 0, START_NS, end_ns, .api = TEXT("opencl")});
    track_add(catalog, (struct track_item){PROCESS, TRACK_THREAD, TEXT("summed"), 0, 70, 71,
                                           START_NS, end_ns});
    add_totals(catalog);
    struct stream *const streams[] = {NULL, stream_open(SYSTEM), stream_open(PROCESS),
                                      stream_open(THREAD), stream_open(QUEUE)};
    stream_emit(&writer, streams[SYSTEM],
                &(struct event){EVENT_SWITCH, .detail = 1, .ns = START_NS});
    stream_emit(&writer, streams[THREAD],
                &(struct event){EVENT_ENTER, MAIN, .ns = START_NS, .sp = STACK_TOP - 32});
    for (uint64_t round = 0; round < 8; round++) {
        add_round(&writer, streams, round);
        if (round == 3)
            writer_flush(&writer, START_NS + 4 * NS_PER_MS);
    }
    stream_emit(&writer, streams[PROCESS],
                &(struct event){EVENT_DEMOTED, HELPER, .ns = end_ns - 2});
    stream_emit(&writer, streams[PROCESS],
                &(struct event){EVENT_LOSS, .ns = end_ns - 1, .value = writer.lost_events = 3});
    stream_emit(&writer, streams[THREAD], &(struct event){EVENT_CLOSE, .ns = end_ns});
    for (size_t track = SYSTEM; track <= QUEUE; track++)
        stream_release(streams[track]);
    return writer_close(&writer, end_ns);
}

static struct error *read_capture(const char *path)
{
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    SCOPED(run_close) capture_vec run = {0};
    TRY(run_open(&run, path));
    SCOPED(profile_free) struct profile profile;
    const struct run opened = run_of(&run);
    TRY(profile_load(&profile, &opened, &settings));
    void (*const makers[])(const struct profile *, struct table *) = {view_functions, view_tree,
                                                                      view_gpu, view_counters};
    for (size_t i = 0; i < COUNT_OF(makers); i++) {
        SCOPED(table_free) struct table table = {0};
        makers[i](&profile, &table);
        print_json(stdout, &table, (struct print_options){.all = true});
    }
    return NULL;
}

int main(int count, char **words)
{
    struct error *error = count != 3 ? error_new("usage: every-record write|read FILE")
                                     : (*words[1] == 'w' ? write_capture : read_capture)(words[2]);
    if (error)
        fprintf(stderr, "%s\n", error->message);
    return error != NULL;
}

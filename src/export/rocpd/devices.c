#include "export/rocpd/devices.h"

#include <inttypes.h>

#include "capture/gpu/sensors.h"
#include "capture/operation.h"

// Bounds a number that the program has passed.
#define MOST_DEVICES 4096

// False if there is none of that name.
static bool find_argument(const struct catalog *catalog, struct bytes arguments, const char *name,
                          uint64_t *value)
{
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);) {
        if (text_equal(catalog_text(catalog, argument.name), name)) {
            *value = argument.value;
            return true;
        }
    }
    return false;
}

// A device has the number of its sensors, so that both are one agent. Others come after those.
static uint64_t number_of_device(struct rocpd_devices *devices, uint64_t name)
{
    const struct catalog *catalog = devices->writer->catalog;
    uint64_t number = map_get(&devices->numbers, name);
    if (number)
        return number - 1;
    if (!sensed_device_number(catalog, catalog_text(catalog, name), &number))
        number = sensed_device_count(catalog) + devices->unsensed++;
    map_put(&devices->numbers, name, number + 1);
    return number;
}

static uint64_t agent_of_device(struct rocpd_devices *devices, uint64_t name)
{
    return rocpd_agent(devices->writer, AGENT_GPU, number_of_device(devices, name),
                       catalog_text(devices->writer->catalog, name));
}

void rocpd_devices_begin(struct rocpd_devices *devices, struct rocpd_writer *writer,
                         const bool *tracks)
{
    *devices = (struct rocpd_devices){.writer = writer};
    for (uint32_t id = 1; id < track_count(writer->catalog); id++) {
        const struct track_item *queue = track_at(writer->catalog, id);
        if (queue->kind == TRACK_QUEUE && queue->api)
            number_of_device(devices, queue->command);
        if (queue->kind == TRACK_QUEUE && tracks[id] && queue->api)
            agent_of_device(devices, queue->command);
    }
}

// It is both a queue and a stream, under one id.
static uint64_t queue_row(struct rocpd_writer *writer, uint32_t track)
{
    uint64_t id = rocpd_recall(writer, ROCPD_QUEUE, track);
    if (id)
        return id;
    const char *name = catalog_text(writer->catalog, track_at(writer->catalog, track)->name);
    ROCPD_ADD(writer, ROCPD_STREAM, "nid, pid, name", ROCPD_OWNER(writer, track), ROCPD_TEXT(name));
    return rocpd_remember(writer, ROCPD_QUEUE, track,
                          ROCPD_ADD(writer, ROCPD_QUEUE, "nid, pid, name",
                                    ROCPD_OWNER(writer, track), ROCPD_TEXT(name)));
}

// kymo does not see code objects, so one stands for all of a process.
static uint64_t symbol_row(struct rocpd_writer *writer, const struct event *event, uint64_t agent)
{
    uint64_t process = track_at(writer->catalog, event->track)->parent,
             key = key_pair(process, event->id),
             id = rocpd_recall(writer, ROCPD_KERNEL_SYMBOL, key),
             object = rocpd_recall(writer, ROCPD_CODE_OBJECT, process);
    if (id)
        return id;
    if (!object)
        object = rocpd_remember(writer, ROCPD_CODE_OBJECT, process,
                                ROCPD_ADD(writer, ROCPD_CODE_OBJECT, "nid, pid, agent_id",
                                          ROCPD_OWNER(writer, event->track), ROCPD_NUMBER(agent)));
    const char *name = catalog_text(writer->catalog, function_at(writer->catalog, event->id)->name);
    return rocpd_remember(writer, ROCPD_KERNEL_SYMBOL, key,
                          ROCPD_ADD(writer, ROCPD_KERNEL_SYMBOL,
                                    "nid, pid, code_object_id, kernel_name, display_name",
                                    ROCPD_OWNER(writer, event->track), ROCPD_NUMBER(object),
                                    ROCPD_TEXT(name), ROCPD_TEXT(name)));
}

struct device_work {
    const struct event *event;
    struct operation operation;
    uint64_t start_ns, end_ns;
    uint64_t agent, queue, thread; // ids of rows
};

static uint64_t add_event(struct rocpd_writer *writer, const struct device_work *work,
                          const char *category)
{
    return rocpd_add_event(writer,
                           (struct rocpd_event){.category = category, .work = work->operation.id});
}

// AMD's grid counts work items, and kymo's counts groups.
static void add_kernel(struct rocpd_writer *writer, const struct device_work *work)
{
    static const char *const names[] = {ARG_SHAPE};
    uint64_t shape[COUNT_OF(names)] = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        find_argument(writer->catalog, work->operation.arguments, names[i], &shape[i]);
    ROCPD_ADD(writer, ROCPD_KERNEL,
              "nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, end, "
              "workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, "
              "grid_size_z, region_name_id, event_id",
              ROCPD_OWNER(writer, work->event->track), ROCPD_NUMBER(work->thread),
              ROCPD_NUMBER(work->agent), ROCPD_NUMBER(symbol_row(writer, work->event, work->agent)),
              ROCPD_NUMBER(writer->last_ids[ROCPD_KERNEL] + 1), ROCPD_NUMBER(work->queue),
              ROCPD_NUMBER(work->queue), ROCPD_TIMES(writer, work->start_ns, work->end_ns),
              ROCPD_NUMBER(shape[3]), ROCPD_NUMBER(shape[4]), ROCPD_NUMBER(shape[5]),
              ROCPD_NUMBER(shape[0] * MAX(shape[3], 1)), ROCPD_NUMBER(shape[1] * MAX(shape[4], 1)),
              ROCPD_NUMBER(shape[2] * MAX(shape[5], 1)), ROCPD_NUMBER(rocpd_string(writer, "")),
              ROCPD_NUMBER(add_event(writer, work, "rocm_kernel_dispatch")));
}

static void add_copy(struct rocpd_writer *writer, const struct device_work *work, const char *name)
{
    static const struct {
        const char *name, *their_name;
        bool from_host, to_host;
    } directions[] = {{COPY_TO_DEVICE, "MEMORY_COPY_HOST_TO_DEVICE", true, false},
                      {COPY_TO_HOST, "MEMORY_COPY_DEVICE_TO_HOST", false, true},
                      {COPY_ON_DEVICE, "MEMORY_COPY_DEVICE_TO_DEVICE", false, false},
                      {COPY_ON_HOST, "MEMORY_COPY_HOST_TO_HOST", true, true}};
    uint64_t from = work->agent, to = work->agent, bytes = 0,
             host = rocpd_agent(writer, AGENT_CPU, 0, NULL);
    for (size_t i = 0; i < COUNT_OF(directions); i++) {
        if (text_equal(name, directions[i].name)) {
            name = directions[i].their_name;
            from = directions[i].from_host ? host : from;
            to = directions[i].to_host ? host : to;
        }
    }
    find_argument(writer->catalog, work->operation.arguments, ARG_BYTES, &bytes);
    ROCPD_ADD(writer, ROCPD_COPY,
              "nid, pid, tid, start, end, name_id, dst_agent_id, src_agent_id, size, queue_id, "
              "stream_id, event_id",
              ROCPD_OWNER(writer, work->event->track), ROCPD_NUMBER(work->thread),
              ROCPD_TIMES(writer, work->start_ns, work->end_ns),
              ROCPD_NUMBER(rocpd_string(writer, name)), ROCPD_NUMBER(to), ROCPD_NUMBER(from),
              ROCPD_NUMBER(bytes), ROCPD_NUMBER(work->queue), ROCPD_NUMBER(work->queue),
              ROCPD_NUMBER(add_event(writer, work, "rocm_memory_copy")));
}

void rocpd_devices_add_operation(struct rocpd_devices *devices, const struct event *event)
{
    struct rocpd_writer *writer = devices->writer;
    const struct catalog *catalog = writer->catalog;
    const struct track_item *queue = track_at(catalog, event->track);
    struct device_work work = {.event = event, .operation = operation_read(event)};
    work.start_ns = work.operation.start_ns;
    work.end_ns = work.start_ns + work.operation.duration_ns;
    if (queue->kind != TRACK_QUEUE || !filter_cut(writer->filter, &work.start_ns, &work.end_ns))
        return;
    uint64_t launcher = work.operation.launcher;
    uint32_t thread =
        launcher < track_count(catalog) && track_at(catalog, launcher)->parent == queue->parent
            ? (uint32_t)launcher
            : event->track;
    const char *name = catalog_text(catalog, function_at(catalog, event->id)->name);
    if (work.operation.kind == OPERATION_RANGE) {
        rocpd_add_region(
            writer, thread, name, work.start_ns, work.end_ns,
            rocpd_add_event(writer, (struct rocpd_event){.category = "rocm_marker_api",
                                                         .arguments = work.operation.arguments}));
        return;
    }
    work.agent = agent_of_device(devices, queue->command);
    work.queue = queue_row(writer, event->track);
    work.thread = rocpd_thread(writer, thread);
    if (work.operation.kind == OPERATION_COPY)
        add_copy(writer, &work, name);
    else
        add_kernel(writer, &work);
}

void rocpd_devices_add_call(struct rocpd_devices *devices, const struct walked_slice *call,
                            uint64_t parent_stack_id, struct bytes arguments)
{
    struct rocpd_writer *writer = devices->writer;
    const struct catalog *catalog = writer->catalog;
    const struct function_item *function = function_at(catalog, call->function);
    const char *source = catalog_text(catalog, function->source),
               *name = catalog_text(catalog, function->name);
    uint64_t value = 0, address = 0, bytes = 0;
    if ((!text_equal(source, "hip") && !text_equal(source, "cuda")) ||
        (find_argument(catalog, arguments, "error", &value) && value))
        return;
    if (strstr(name, "SetDevice") && find_argument(catalog, arguments, "device", &value))
        map_put(&devices->chosen, call->track, value % MOST_DEVICES + 1);
    bool has_address = find_argument(catalog, arguments, "pointer", &address),
         allocates =
             strcasestr(name, "alloc") && find_argument(catalog, arguments, ARG_BYTES, &bytes);
    if (!allocates && !(strstr(name, "Free") && has_address && address))
        return;
    uint64_t agent = strstr(name, "Host") ? rocpd_agent(writer, AGENT_CPU, 0, NULL)
                     : find_argument(catalog, arguments, "on_device", &value)
                         ? agent_of_device(devices, value)
                         : rocpd_agent(writer, AGENT_GPU,
                                       excess(map_get(&devices->chosen, call->track), 1), NULL);
    ROCPD_ADD(writer, ROCPD_ALLOCATION,
              "nid, pid, tid, agent_id, type, level, start, end, address, size, event_id",
              ROCPD_OWNER(writer, call->track), ROCPD_NUMBER(rocpd_thread(writer, call->track)),
              ROCPD_NUMBER(agent), ROCPD_TEXT(allocates ? "ALLOC" : "FREE"), ROCPD_TEXT("REAL"),
              ROCPD_TIMES(writer, call->start_ns, call->end_ns), ROCPD_NUMBER_IF(address),
              ROCPD_NUMBER(bytes),
              ROCPD_NUMBER(rocpd_add_event(
                  writer, (struct rocpd_event){.category = "rocm_memory_allocate",
                                               .stack_id = call->mark,
                                               .parent_stack_id = parent_stack_id})));
}

void rocpd_devices_free(struct rocpd_devices *devices)
{
    map_free(&devices->numbers);
    map_free(&devices->chosen);
}

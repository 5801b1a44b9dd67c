// kymo's ids are unique across the parts of a database, so these join by id alone.
#include "export/rocpd/views.h"

// In each view, `it` is the row that it is about.
#define JOIN(table, column, as) " left join rocpd_" table " " as " on " as ".id = " column
#define STRING(id, as) "(select string from rocpd_string where id = " id ") " as
#define EXTRA(key, as) "json_extract(it.extdata, '$." key "') " as

#define WITH_PROCESS JOIN("info_process", "it.pid", "process")
#define WITH_THREAD WITH_PROCESS JOIN("info_thread", "it.tid", "thread")
#define WITH_EVENT JOIN("event", "it.event_id", "event")
#define WITH_AGENT JOIN("info_agent", "it.agent_id", "agent")
#define WITH_QUEUE \
    JOIN("info_queue", "it.queue_id", "queue") JOIN("info_stream", "it.stream_id", "stream")
#define WITH_SYMBOL JOIN("info_kernel_symbol", "it.kernel_id", "symbol")
#define WITH_READINGS                                                       \
    " join rocpd_pmc_event reading on reading.event_id = it.event_id" JOIN( \
        "info_pmc", "reading.pmc_id", "pmc")

#define CATEGORY STRING("event.category_id", "category")
#define TIMES "it.start, it.end, it.end - it.start duration"
#define LINKS "event.stack_id, event.parent_stack_id, event.correlation_id corr_id"
#define DETAILS "it.event_id, " LINKS ", event.extdata, event.call_stack, event.line_info"
#define AGENT(of)                                                                     \
    of ".absolute_index " of "_abs_index, " of ".logical_index " of "_log_index, " of \
       ".type_index " of "_type_index, " of ".type " of "_type"
#define NODE                                                                                \
    "it.nid, machine_id, system_name, hostname, node.release system_release, node.version " \
    "system_version, it.guid, it.ppid"
#define REGISTERS "arch_vgpr_count vgpr_count, accum_vgpr_count, sgpr_count"
#define RANKED(rows)                                                                              \
    "name, count(*) total_calls, sum(duration) / 1e3 total_duration, sum(duration) / count(*) / " \
    "1e3 average, 100.0 * sum(duration) / sum(sum(duration)) over () percentage from (" rows      \
    ") group by name order by total_duration desc"

// clang-format off
static const struct {
    const char *name, *query;
} views_of_rocpd[] = {
    {"processes", NODE ", it.pid, init, start, it.end, fini, command"
        " from rocpd_info_process it" JOIN("info_node", "it.nid", "node")},
    {"threads", NODE ", process.pid, tid, it.start, it.end, name"
        " from rocpd_info_thread it" JOIN("info_node", "it.nid", "node") WITH_PROCESS},
    {"regions", "it.id, it.guid, " CATEGORY ", " STRING("it.name_id", "name")
        ", it.nid, process.pid, thread.tid, " TIMES ", " DETAILS
        " from rocpd_region it" WITH_THREAD WITH_EVENT},
    {"region_args", "it.id, it.guid, it.nid, process.pid, arg.type, arg.name, arg.value"
        " from rocpd_region it join rocpd_arg arg using (event_id)" WITH_PROCESS},
    {"samples", "it.id, it.guid, " CATEGORY ", " STRING("track.name_id", "name")
        ", track.nid, process.pid, thread.tid, timestamp, " DETAILS
        " from rocpd_sample it" WITH_EVENT JOIN("track", "it.track_id", "track")
        JOIN("info_process", "track.pid", "process") JOIN("info_thread", "track.tid", "thread")
        " where track.tid is not null"},
    {"sample_regions", "id, guid, category, name, nid, pid, tid, timestamp start, "
        "timestamp \"end\", 0 duration, event_id, stack_id, parent_stack_id, corr_id, extdata, "
        "call_stack, line_info from samples"},
    {"regions_and_samples", "* from regions union all select * from sample_regions"},
    {"events_args", "it.event_id, " CATEGORY ", stack_id, parent_stack_id, correlation_id, "
        "position arg_position, type arg_type, name arg_name, value arg_value, call_stack, "
        "line_info, it.extdata from rocpd_arg it" WITH_EVENT},
    {"stream_args", "it.id argument_id, event_id, position arg_position, type arg_type, "
        "value arg_value, stream.id stream_id, stream.nid, process.pid, stream.name stream_name, "
        "stream.extdata from rocpd_arg it join rocpd_info_stream stream"
        " on stream.id = json_extract(it.extdata, '$.stream_id')"
        JOIN("info_process", "stream.pid", "process")},
    {"code_objects", "it.id, it.guid, it.nid, process.pid, absolute_index agent_abs_index, uri, "
        "load_base, load_size, load_delta, it.storage_type storage_type_str, "
        EXTRA("size", "code_object_size") ", " EXTRA("storage_type", "storage_type") ", "
        EXTRA("memory_base", "memory_base") ", " EXTRA("memory_size", "memory_size")
        " from rocpd_info_code_object it" WITH_PROCESS WITH_AGENT},
    {"kernel_symbols", "it.id, it.guid, it.nid, process.pid, code_object_id, kernel_name, "
        "display_name, kernel_object, kernarg_segment_size, kernarg_segment_alignment, "
        "group_segment_size, private_segment_size, sgpr_count, arch_vgpr_count, accum_vgpr_count, "
        EXTRA("size", "kernel_symbol_size") ", " EXTRA("kernel_id", "kernel_id") ", "
        EXTRA("kernel_code_entry_byte_offset", "kernel_code_entry_byte_offset") ", "
        EXTRA("formatted_kernel_name", "formatted_kernel_name") ", "
        EXTRA("demangled_kernel_name", "demangled_kernel_name") ", "
        EXTRA("truncated_kernel_name", "truncated_kernel_name") ", "
        EXTRA("kernel_address.handle", "kernel_address")
        " from rocpd_info_kernel_symbol it" WITH_PROCESS},
    {"kernels", "it.id, it.guid, thread.tid, " CATEGORY ", " STRING("it.region_name_id", "region")
        ", display_name name, it.nid, process.pid, " AGENT("agent") ", code_object_id, kernel_id, "
        "dispatch_id, stream_id, queue_id, queue.name queue, stream.name stream, " TIMES
        ", grid_size_x grid_x, grid_size_y grid_y, grid_size_z grid_z, workgroup_size_x "
        "workgroup_x, workgroup_size_y workgroup_y, workgroup_size_z workgroup_z, "
        "it.group_segment_size lds_size, it.private_segment_size scratch_size, " REGISTERS
        ", symbol.group_segment_size static_lds_size, symbol.private_segment_size "
        "static_scratch_size, " LINKS
        " from rocpd_kernel_dispatch it" WITH_THREAD WITH_EVENT WITH_AGENT WITH_QUEUE WITH_SYMBOL},
    {"memory_copies", "it.id, it.guid, " CATEGORY ", it.nid, process.pid, thread.tid, " TIMES ", "
        STRING("it.name_id", "name") ", " STRING("it.region_name_id", "region_name")
        ", stream_id, queue_id, stream.name stream_name, queue.name queue_name, size, "
        "dst_agent.name dst_device, " AGENT("dst_agent") ", dst_address, "
        "src_agent.name src_device, " AGENT("src_agent") ", src_address, " LINKS
        " from rocpd_memory_copy it" WITH_THREAD WITH_EVENT WITH_QUEUE
        JOIN("info_agent", "dst_agent_id", "dst_agent")
        JOIN("info_agent", "src_agent_id", "src_agent")},
    {"memory_allocations", "it.id, it.guid, " CATEGORY ", it.nid, process.pid, thread.tid, " TIMES
        ", it.type, level, agent.name agent_name, " AGENT("agent") ", address, size, queue_id, "
        "queue.name queue_name, stream_id, stream.name stream_name, " LINKS
        " from rocpd_memory_allocate it" WITH_THREAD WITH_EVENT WITH_AGENT WITH_QUEUE},
    {"scratch_memory", "it.id, it.guid, it.nid, process.pid, it.type operation, "
        "agent.name agent_name, " AGENT("agent") ", queue_id, thread.tid, "
        EXTRA("flags", "alloc_flags") ", " TIMES ", size, address, correlation_id, " LINKS ", "
        CATEGORY ", event.extdata event_extdata"
        " from rocpd_memory_allocate it" WITH_THREAD WITH_EVENT WITH_AGENT
        " where level = 'SCRATCH'"},
    {"pmc_info", "it.id, it.guid, it.nid, process.pid, absolute_index agent_abs_index, "
        "is_constant, is_derived, it.name, description, block, expression"
        " from rocpd_info_pmc it" WITH_PROCESS WITH_AGENT},
    {"pmc_events", "reading.id, it.guid, pmc_id, it.event_id, " CATEGORY ", display_name name, "
        "it.nid, process.pid, dispatch_id, " TIMES ", pmc.name counter_name, value counter_value"
        " from rocpd_kernel_dispatch it" WITH_READINGS WITH_PROCESS WITH_EVENT WITH_SYMBOL},
    {"counters_collection", "reading.id, it.guid, dispatch_id, kernel_id, it.event_id, "
        "correlation_id, stack_id, parent_stack_id, process.pid, thread.tid, it.agent_id, "
        AGENT("agent") ", queue_id, grid_size_x, grid_size_y, grid_size_z, grid_size_x * "
        "grid_size_y * grid_size_z grid_size, display_name kernel_name, "
        STRING("it.region_name_id", "kernel_region") ", workgroup_size_x, workgroup_size_y, "
        "workgroup_size_z, workgroup_size_x * workgroup_size_y * workgroup_size_z workgroup_size, "
        "it.group_segment_size lds_block_size, it.private_segment_size scratch_size, " REGISTERS
        ", pmc.name counter_name, pmc.symbol counter_symbol, component, description, block, "
        "expression, value_type, pmc_id counter_id, value, it.start, it.end, is_constant, "
        "is_derived, it.end - it.start duration, " CATEGORY ", it.nid, event.extdata, "
        "code_object_id"
        " from rocpd_kernel_dispatch it" WITH_READINGS WITH_THREAD WITH_EVENT WITH_AGENT
        WITH_SYMBOL},
    {"top_kernels", RANKED("select name, duration from kernels")},
    {"top", RANKED("select name, duration from kernels union all select name, duration from "
        "memory_copies union all select name, duration from regions")},
    {"busy", "agent_id, type, sum(it.end - start) GpuTime, "
        "max(max(it.end)) over () - min(min(start)) over () WallTime, "
        "total(it.end - start) / (max(max(it.end)) over () - min(min(start)) over ()) Busy from ("
        "select agent_id, start, end from rocpd_kernel_dispatch union all "
        "select dst_agent_id, start, end from rocpd_memory_copy) it" WITH_AGENT
        " group by agent_id"},
};
// clang-format on

void rocpd_create_views(struct database *database)
{
    for (size_t i = 0; i < COUNT_OF(views_of_rocpd); i++) {
        SCOPED_MEMORY char *sql = text_format("create view %s as select %s", views_of_rocpd[i].name,
                                              views_of_rocpd[i].query);
        database_execute(database, sql);
    }
}

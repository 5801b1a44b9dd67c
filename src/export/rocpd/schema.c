#include "export/rocpd/schema.h"

#include <inttypes.h>
#include <stdio.h>

#define INTEGER " INTEGER, "
#define NEEDED_INTEGER " INTEGER NOT NULL, "
#define BIGINT " BIGINT, "
#define TEXT " TEXT, "
#define NEEDED_TEXT " TEXT NOT NULL, "
#define JSON " JSONB NOT NULL DEFAULT \"{}\""
#define ONE_OF(column, values) column " TEXT CHECK (\"" column "\" IN (" values ")), "
#define OWNER "nid" NEEDED_INTEGER "pid" NEEDED_INTEGER
#define TIMES "start BIGINT NOT NULL, end BIGINT NOT NULL, "
#define EXTRA "extdata" JSON
#define OF_OWNER "nid info_node pid info_process "
#define OF_THREAD OF_OWNER "tid info_thread "

// `columns` follow the id and the guid. `references` has pairs of a column and the table it names.
// clang-format off
static const struct {
    const char *name, *columns, *references;
} tables[ROCPD_TABLES] = {
    [ROCPD_METADATA] = {"rocpd_metadata", "tag" NEEDED_TEXT "value TEXT NOT NULL", ""},
    [ROCPD_STRING] = {"rocpd_string", "string TEXT NOT NULL UNIQUE", ""},
    [ROCPD_NODE] = {"rocpd_info_node",
        "hash BIGINT NOT NULL UNIQUE, machine_id TEXT NOT NULL UNIQUE, system_name" TEXT
        "hostname" TEXT "release" TEXT "version" TEXT "hardware_name" TEXT "domain_name TEXT", ""},
    [ROCPD_PROCESS] = {"rocpd_info_process",
        "nid" NEEDED_INTEGER "ppid" INTEGER "pid" NEEDED_INTEGER "init" BIGINT "fini" BIGINT
        "start" BIGINT "end" BIGINT "command" TEXT "environment" JSON ", " EXTRA, "nid info_node"},
    [ROCPD_THREAD] = {"rocpd_info_thread",
        "nid" NEEDED_INTEGER "ppid" INTEGER "pid" NEEDED_INTEGER "tid" NEEDED_INTEGER "name" TEXT
        "start" BIGINT "end" BIGINT EXTRA, OF_OWNER},
    [ROCPD_AGENT] = {"rocpd_info_agent",
        OWNER ONE_OF("type", "'CPU', 'GPU'") "absolute_index" INTEGER "logical_index" INTEGER
        "type_index" INTEGER "uuid" INTEGER "name" TEXT "model_name" TEXT "vendor_name" TEXT
        "product_name" TEXT "user_name" TEXT EXTRA, OF_OWNER},
    [ROCPD_QUEUE] = {"rocpd_info_queue", OWNER "name" TEXT EXTRA, OF_OWNER},
    [ROCPD_STREAM] = {"rocpd_info_stream", OWNER "name" TEXT EXTRA, OF_OWNER},
    [ROCPD_COUNTER] = {"rocpd_info_pmc",
        OWNER "agent_id" INTEGER ONE_OF("target_arch", "'CPU', 'GPU'") "event_code INT, "
        "instance_id" INTEGER "name" NEEDED_TEXT "symbol" NEEDED_TEXT "description" TEXT
        "long_description TEXT DEFAULT \"\", component" TEXT "units TEXT DEFAULT \"\", "
        ONE_OF("value_type", "'ABS', 'ACCUM', 'RELATIVE'") "block" TEXT "expression" TEXT
        "is_constant" INTEGER "is_derived" INTEGER EXTRA, OF_OWNER "agent_id info_agent"},
    [ROCPD_CODE_OBJECT] = {"rocpd_info_code_object",
        OWNER "agent_id" INTEGER "uri" TEXT "load_base" BIGINT "load_size" BIGINT
        "load_delta" BIGINT ONE_OF("storage_type", "'FILE', 'MEMORY'") EXTRA,
        OF_OWNER "agent_id info_agent"},
    [ROCPD_KERNEL_SYMBOL] = {"rocpd_info_kernel_symbol",
        OWNER "code_object_id" NEEDED_INTEGER "kernel_name" TEXT "display_name" TEXT
        "kernel_object" INTEGER "kernarg_segment_size" INTEGER "kernarg_segment_alignment" INTEGER
        "group_segment_size" INTEGER "private_segment_size" INTEGER "sgpr_count" INTEGER
        "arch_vgpr_count" INTEGER "accum_vgpr_count" INTEGER EXTRA,
        OF_OWNER "code_object_id info_code_object"},
    [ROCPD_TRACK] = {"rocpd_track",
        "nid" NEEDED_INTEGER "pid" INTEGER "tid" INTEGER "name_id" INTEGER EXTRA,
        OF_THREAD "name_id string"},
    [ROCPD_EVENT] = {"rocpd_event",
        "category_id" INTEGER "stack_id" INTEGER "parent_stack_id" INTEGER "correlation_id" INTEGER
        "call_stack" JSON ", line_info" JSON ", " EXTRA, "category_id string"},
    [ROCPD_ARGUMENT] = {"rocpd_arg",
        "event_id" NEEDED_INTEGER "position" NEEDED_INTEGER "type" NEEDED_TEXT "name" NEEDED_TEXT
        "value" TEXT EXTRA, "event_id event"},
    [ROCPD_READING] = {"rocpd_pmc_event",
        "event_id" INTEGER "pmc_id" NEEDED_INTEGER "value REAL DEFAULT 0.0, "
        "extdata JSONB DEFAULT \"{}\"", "pmc_id info_pmc event_id event"},
    [ROCPD_REGION] = {"rocpd_region",
        OWNER "tid" NEEDED_INTEGER TIMES "name_id" NEEDED_INTEGER "event_id" INTEGER EXTRA,
        OF_THREAD "name_id string event_id event"},
    [ROCPD_SAMPLE] = {"rocpd_sample",
        "track_id" NEEDED_INTEGER "timestamp BIGINT NOT NULL, event_id" INTEGER EXTRA,
        "track_id track event_id event"},
    [ROCPD_KERNEL] = {"rocpd_kernel_dispatch",
        OWNER "tid" INTEGER "agent_id" NEEDED_INTEGER "kernel_id" NEEDED_INTEGER
        "dispatch_id" NEEDED_INTEGER "queue_id" NEEDED_INTEGER "stream_id" NEEDED_INTEGER TIMES
        "private_segment_size" INTEGER "group_segment_size" INTEGER
        "workgroup_size_x" NEEDED_INTEGER "workgroup_size_y" NEEDED_INTEGER
        "workgroup_size_z" NEEDED_INTEGER "grid_size_x" NEEDED_INTEGER "grid_size_y" NEEDED_INTEGER
        "grid_size_z" NEEDED_INTEGER "region_name_id" INTEGER "event_id" INTEGER EXTRA,
        OF_THREAD "agent_id info_agent kernel_id info_kernel_symbol queue_id info_queue "
        "stream_id info_stream region_name_id string event_id event"},
    [ROCPD_COPY] = {"rocpd_memory_copy",
        OWNER "tid" INTEGER TIMES "name_id" NEEDED_INTEGER "dst_agent_id" INTEGER
        "dst_address" INTEGER "src_agent_id" INTEGER "src_address" INTEGER "size" NEEDED_INTEGER
        "queue_id" INTEGER "stream_id" INTEGER "region_name_id" INTEGER "event_id" INTEGER EXTRA,
        OF_THREAD "name_id string dst_agent_id info_agent src_agent_id info_agent "
        "stream_id info_stream queue_id info_queue region_name_id string event_id event"},
    [ROCPD_ALLOCATION] = {"rocpd_memory_allocate",
        OWNER "tid" INTEGER "agent_id" INTEGER
        ONE_OF("type", "'ALLOC', 'FREE', 'REALLOC', 'RECLAIM'")
        ONE_OF("level", "'REAL', 'VIRTUAL', 'SCRATCH'") TIMES "address" INTEGER
        "size" NEEDED_INTEGER "queue_id" INTEGER "stream_id" INTEGER "event_id" INTEGER EXTRA,
        OF_THREAD "agent_id info_agent stream_id info_stream queue_id info_queue event_id event"},
};
// clang-format on

const char *rocpd_table_name(enum rocpd_table table)
{
    return tables[table].name;
}

// Of version 8, whose bits are the maker's own.
struct rocpd_identity rocpd_identity_of(uint64_t seed)
{
    struct rocpd_identity identity = {.suffix = "_"};
    uint64_t high = hash_word(seed), low = hash_word(high + 1);
    snprintf(identity.guid, sizeof identity.guid, "%08x-%04x-8%03x-a%03x-%012" PRIx64,
             (unsigned)(high >> 32), (unsigned)(high >> 16) & 0xffff, (unsigned)high & 0xfff,
             (unsigned)(low >> 52), low & UINT64_C(0xffffffffffff));
    for (size_t i = 0; identity.guid[i]; i++)
        identity.suffix[i + 1] = (char)(identity.guid[i] == '-' ? '_' : identity.guid[i]);
    return identity;
}

void rocpd_create_tables(struct database *database, const struct rocpd_identity *part)
{
    SCOPED_BUFFER(sql);
    for (size_t i = 0; i < ROCPD_TABLES; i++) {
        buffer_print(&sql, "create table %s%s (id INTEGER NOT NULL PRIMARY KEY, ", tables[i].name,
                     part->suffix);
        if (i != ROCPD_METADATA)
            buffer_print(&sql, "guid TEXT NOT NULL DEFAULT \"%s\", ", part->guid);
        buffer_print(&sql, "%s", tables[i].columns);
        SCOPED_MEMORY char *references = text_copy(tables[i].references);
        for (char *rest = references; rest && *rest;) {
            const char *column = strsep(&rest, " ");
            buffer_print(&sql, ", foreign key (%s) references rocpd_%s%s (id) on update cascade",
                         column, strsep(&rest, " "), part->suffix);
        }
        buffer_print(&sql, ");");
    }
    buffer_print(&sql,
                 "insert into rocpd_metadata%s (tag, value) values ('schema_version', '3.0.0'), "
                 "('schema_version_major', '3'), ('schema_version_minor', '0'), "
                 "('schema_version_patch', '0'), ('uuid', '%s'), ('guid', '%s'), "
                 "('creator', 'kymo " KYMO_VERSION "')",
                 part->suffix, part->suffix, part->guid);
    database_execute(database, buffer_text(&sql));
}

void rocpd_unite_parts(struct database *database, const struct rocpd_identity *parts, size_t count)
{
    SCOPED_BUFFER(sql);
    for (size_t i = 0; i < ROCPD_TABLES; i++) {
        buffer_print(&sql, ";create view %s as", tables[i].name);
        for (size_t part = 0; part < count; part++)
            buffer_print(&sql, "%s select * from %s%s", part ? " union all" : "", tables[i].name,
                         parts[part].suffix);
    }
    database_execute(database, buffer_text(&sql));
}

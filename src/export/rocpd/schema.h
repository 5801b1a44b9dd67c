// The tables and views of rocpd 3.0.0.
//
// A database has one or more parts. Each has a whole set of tables, whose names end in its
// identity, and views under the plain names unite them. AMD's tools refuse tables that differ from
// theirs in any type, default, check or reference, and any further table or view.
#pragma once
#include "export/sql/database.h"

enum rocpd_table {
    ROCPD_METADATA,
    ROCPD_STRING,
    ROCPD_NODE,
    ROCPD_PROCESS,
    ROCPD_THREAD,
    ROCPD_AGENT,
    ROCPD_QUEUE,
    ROCPD_STREAM,
    ROCPD_COUNTER,
    ROCPD_CODE_OBJECT,
    ROCPD_KERNEL_SYMBOL,
    ROCPD_TRACK,
    ROCPD_EVENT,
    ROCPD_ARGUMENT,
    ROCPD_READING,
    ROCPD_REGION,
    ROCPD_SAMPLE,
    ROCPD_KERNEL,
    ROCPD_COPY,
    ROCPD_ALLOCATION,
    ROCPD_TABLES
};

struct rocpd_identity {
    char guid[37];   // a UUID, which every row has
    char suffix[38]; // the same with underscores, and one in front
};

struct rocpd_identity rocpd_identity_of(uint64_t seed);
// Such as "rocpd_region", without the suffix.
const char *rocpd_table_name(enum rocpd_table table);
void rocpd_create_tables(struct database *database, const struct rocpd_identity *part);
// The views under the tables' plain names.
void rocpd_unite_parts(struct database *database, const struct rocpd_identity *parts, size_t count);

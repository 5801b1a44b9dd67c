#include "export/database.h"

#include <fcntl.h>
#include <unistd.h>

#include "analysis/views.h"
#include "base/escape.h"
#include "base/files.h"
#include "export/exporters.h"

bool database_wants(const struct database *database, const char *table)
{
    return !database->query || strcasestr(database->query, table) ||
           strcasestr(database->query, "sqlite_");
}

static void execute(struct database *database, const char *sql)
{
    database->has_failed =
        database->has_failed || sqlite3_exec(database->handle, sql, NULL, NULL, NULL) != SQLITE_OK;
}

sqlite3_stmt *database_add_table(struct database *database, const char *name, const char *columns)
{
    SCOPED_MEMORY char *create = text_format("create table \"%s\" (%s)", name, columns);
    SCOPED_BUFFER(insert);
    buffer_print(&insert, "insert into \"%s\" values (?", name);
    for (; (columns = strchr(columns, ',')); columns++)
        buffer_print(&insert, ", ?");
    buffer_print(&insert, ")");
    execute(database, create);
    sqlite3_stmt *statement = NULL;
    database->has_failed =
        database->has_failed || sqlite3_prepare_v2(database->handle, buffer_text(&insert), -1,
                                                   &statement, NULL) != SQLITE_OK;
    return statement;
}

static void bind_text(sqlite3_stmt *insert, int place, const char *text)
{
    const char *at = text;
    while (*at > 0)
        at++;
    SCOPED_BUFFER(sound);
    if (*at)
        escape_as_utf8(&sound, text);
    sqlite3_bind_text(insert, place, *at ? buffer_text(&sound) : text, -1,
                      *at ? SQLITE_TRANSIENT : SQLITE_STATIC);
}

void database_add_row(struct database *database, sqlite3_stmt *insert, const struct cell *cells)
{
    if (database->has_failed)
        return;
    for (int place = 1; place <= sqlite3_bind_parameter_count(insert); place++, cells++) {
        if (cells->type == VALUE_NONE)
            sqlite3_bind_null(insert, place);
        else if (cells->type == VALUE_TEXT)
            bind_text(insert, place, cells->text);
        else if (cells->type >= VALUE_PERCENT)
            sqlite3_bind_double(insert, place, cells->real);
        else
            sqlite3_bind_int64(insert, place, (sqlite3_int64)cells->number);
    }
    database->has_failed = sqlite3_step(insert) != SQLITE_DONE;
    sqlite3_reset(insert);
}

static void add_view(struct database *database, const struct view *view)
{
    SCOPED(table_free) struct table table = {0};
    view->make(database->profile, &table);
    table_sort_by_rank(&table);
    SCOPED_BUFFER(columns);
    VEC_EACH (column, table.columns)
        buffer_print(&columns, "%s\"%s\" %s", columns.count ? ", " : "", column->name,
                     column->type == VALUE_NONE      ? ""
                     : column->type == VALUE_TEXT    ? "text"
                     : column->type >= VALUE_PERCENT ? "real"
                                                     : "integer");
    sqlite3_stmt *insert = database_add_table(database, view->name, buffer_text(&columns));
    VEC_EACH (row, table.rows)
        database_add_row(database, insert, table_cell(&table, row, 0));
    sqlite3_finalize(insert);
}

struct error *database_build(struct database *database, const char *path)
{
    database->has_failed = sqlite3_open(path, &database->handle) != SQLITE_OK;
    execute(database,
            "pragma journal_mode = off; pragma synchronous = off; pragma user_version = 1; begin");
    for (const struct view *view = views; view->name; view++)
        if (database_wants(database, view->name))
            add_view(database, view);
    database_add_events(database);
    execute(database, "commit");
    return database->has_failed
               ? error_new("cannot make the database: %s", sqlite3_errmsg(database->handle))
               : NULL;
}

void database_close(struct database *database)
{
    sqlite3_close(database->handle);
}

// Text shows a number by the unit that its column's name ends with.
static struct cell read_cell(sqlite3_stmt *statement, int column, const char *name)
{
    int type = sqlite3_column_type(statement, column);
    enum value_type unit = text_ends_with(name, "_ns")      ? VALUE_NS
                           : text_ends_with(name, "_bytes") ? VALUE_BYTES
                                                            : VALUE_NONE;
    if (type == SQLITE_NULL)
        return (struct cell){0};
    if (type == SQLITE_INTEGER && sqlite3_column_int64(statement, column) >= 0)
        return (struct cell){unit ? unit : VALUE_ID,
                             .number = (uint64_t)sqlite3_column_int64(statement, column)};
    if (type == SQLITE_INTEGER || type == SQLITE_FLOAT)
        return (struct cell){VALUE_REAL, unit, .real = sqlite3_column_double(statement, column)};
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return (struct cell){VALUE_TEXT, .text = text ? text : ""};
}

static int read_rows(sqlite3_stmt *statement, struct table *table)
{
    int count = sqlite3_column_count(statement), status;
    table_free(table);
    for (int i = 0; i < count; i++)
        TABLE_COLUMNS(table,
                      {strings_text(&table->texts,
                                    strings_add(&table->texts, sqlite3_column_name(statement, i))),
                       VALUE_NONE, COLUMN_ALWAYS});
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        table_add_row(table, 0);
        for (int i = 0; i < count; i++)
            table_put_cell(table, read_cell(statement, i, table->columns.items[i].name));
    }
    return status;
}

struct error *database_query(struct database *database, struct table *table)
{
    for (const char *rest = database->query; *rest;) {
        sqlite3_stmt *statement = NULL;
        bool failed =
            sqlite3_prepare_v2(database->handle, rest, -1, &statement, &rest) != SQLITE_OK ||
            (statement && read_rows(statement, table) != SQLITE_DONE);
        struct error *error =
            failed ? error_usage(
                         "the query failed: %s; 'select sql from sqlite_master' lists the tables",
                         sqlite3_errmsg(database->handle))
                   : NULL;
        sqlite3_finalize(statement);
        TRY(error);
    }
    return NULL;
}

// SQLite writes only to a path of its own.
struct error *export_sqlite(struct export_job *job)
{
    SCOPED(database_close) struct database database = {0};
    TRY(export_job_profile(job, &database.profile));
    SCOPED_MEMORY char *path = NULL;
    SCOPED_FD int fd = file_make_temporary(&path);
    if (fd < 0)
        return error_errno("cannot create %s", path);
    struct error *error = database_build(&database, path);
    unlink(path);
    char block[64 * KIB];
    for (ssize_t size; !error && (size = read(fd, block, sizeof block));)
        error = size < 0 || !fwrite(block, (size_t)size, 1, job->out)
                    ? error_errno("cannot write the database")
                    : NULL;
    return error;
}

#include "export/sql/database.h"

#include "base/escape.h"
#include "export/exporters.h"

void database_execute(struct database *database, const char *sql)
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
    database_execute(database, create);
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

void database_add_view(struct database *database, const struct view *view)
{
    SCOPED(table_free) struct table table = {0};
    view_fill(view, database->profile, &table);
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

void database_open(struct database *database, const char *path)
{
    // SQLite takes a name that begins with "file:" for a URI. And nobody else has the file yet, so
    // it goes without locks, which a cluster's file system may lack.
    SCOPED_MEMORY char *plain = text_format("%s%s", *path && *path != '/' ? "./" : "", path);
    database->has_failed =
        sqlite3_open_v2(plain, &database->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                        "unix-none") != SQLITE_OK;
    database_execute(
        database, "pragma journal_mode = off; pragma synchronous = off; pragma user_version = 1");
}

struct error *database_error(const struct database *database)
{
    if (!database->has_failed)
        return NULL;
    int cause = sqlite3_errcode(database->handle) == SQLITE_IOERR
                    ? sqlite3_system_errno(database->handle)
                    : 0;
    return error_new("cannot make the database: %s",
                     cause ? strerror(cause) : sqlite3_errmsg(database->handle));
}

void database_close(struct database *database)
{
    sqlite3_close(database->handle);
}

static struct error *write_database(struct export_request *request, const char *path)
{
    SCOPED(database_close) struct database database = {0};
    TRY(export_request_profile(request, &database.profile));
    database_open(&database, path);
    database_execute(&database, "begin");
    for (const struct view *view = views; view->name; view++)
        database_add_view(&database, view);
    database_add_events(&database);
    database_execute(&database, "commit");
    return database_error(&database);
}

struct error *export_sqlite(struct export_request *request)
{
    return export_through_path(request, write_database);
}

// SQLite tells which tables a statement needs while it compiles it. Its authorizer reports reads of
// the schema, but only sees tables that exist, and a view's columns are not known before it is
// made. So until then a table's name is that of a virtual table, whose constructor takes the
// request.
#include "export/sql/database_query.h"

#include "bare/text.h"
#include "base/files.h"
#include "export/sql/database.h"

struct lazy_table {
    const char *name;
    const struct view *view; // NULL for a table of events
    bool is_wanted, is_made;
};

struct query {
    struct database database;
    VEC(struct lazy_table) tables;
};

static int want_table(UNUSED sqlite3 *handle, void *table, UNUSED int count,
                      UNUSED const char *const *words, UNUSED sqlite3_vtab **result,
                      UNUSED char **message)
{
    ((struct lazy_table *)table)->is_wanted = true;
    return SQLITE_ERROR;
}

// Whoever reads the schema wants all of it. CREATE statements read its row numbers for themselves.
static int authorize(void *context, int action, const char *table, const char *column,
                     UNUSED const char *schema, UNUSED const char *view)
{
    struct query *query = context;
    if (action == SQLITE_READ &&
        (sqlite3_stricmp(table, "sqlite_master") == 0 ||
         sqlite3_stricmp(table, "sqlite_schema") == 0 ||
         sqlite3_strlike("pragma\\_%", table, '\\') == 0) &&
        !text_equal(column, "ROWID"))
        VEC_EACH (lazy, query->tables)
            lazy->is_wanted = true;
    return SQLITE_OK;
}

static void query_begin(struct query *query, const struct profile *profile)
{
    static const sqlite3_module placeholder = {.xConnect = want_table};
    *query = (struct query){.database.profile = profile};
    database_open(&query->database, "");
    for (const struct view *view = views; view->name; view++)
        VEC_PUSH(query->tables, {.name = view->name, .view = view});
    for (const char *const *name = database_event_tables; *name; name++)
        VEC_PUSH(query->tables, {.name = *name});
    VEC_EACH (table, query->tables)
        query->database.has_failed =
            query->database.has_failed || sqlite3_create_module(query->database.handle, table->name,
                                                                &placeholder, table) != SQLITE_OK;
}

static void query_end(struct query *query)
{
    database_close(&query->database);
    VEC_FREE(query->tables);
}

// False if none was missing. A savepoint also works inside a transaction of the user's.
static bool make_wanted_tables(struct query *query)
{
    struct database *database = &query->database;
    bool has_made = false;
    VEC_EACH (table, query->tables) {
        if (!table->is_wanted || table->is_made)
            continue;
        VEC_EACH (other, query->tables) {
            if (other->view != table->view)
                continue;
            other->is_made = has_made = true;
            sqlite3_create_module(database->handle, other->name, NULL, NULL);
        }
        database_execute(database, "savepoint making");
        if (table->view)
            database_add_view(database, table->view);
        else
            database_add_events(database);
        database_execute(database, "release making");
    }
    return has_made;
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
    if (type == SQLITE_INTEGER)
        return (struct cell){.type = VALUE_SIGNED,
                             .unit = unit,
                             .number = (uint64_t)sqlite3_column_int64(statement, column)};
    if (type == SQLITE_FLOAT)
        return (struct cell){
            .type = VALUE_DOUBLE, .unit = unit, .real = sqlite3_column_double(statement, column)};
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return (struct cell){.type = VALUE_TEXT, .text = text ? text : ""};
}

// Names are keys in JSON. Repeated ones are numbered as SQLite does in a subquery: a, a:1.
static const char *unused_name(struct table *table, const char *given)
{
    SCOPED_MEMORY char *name = text_copy(given);
    for (unsigned number = 1; table_column(table, name) != SIZE_MAX; number++)
        free(EXCHANGE(name, text_format("%s:%u", given, number)));
    return strings_text(&table->texts, strings_add(&table->texts, name));
}

static int read_rows(sqlite3_stmt *statement, struct table *table)
{
    int count = sqlite3_column_count(statement), status;
    table_free(table);
    for (int i = 0; i < count; i++)
        TABLE_COLUMNS(table, {.name = unused_name(table, sqlite3_column_name(statement, i)),
                              .type = VALUE_NONE,
                              .role = COLUMN_ALWAYS});
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        table_add_row(table, 0);
        for (int i = 0; i < count; i++)
            table_put_cell(table, read_cell(statement, i, sqlite3_column_name(statement, i)));
    }
    return status;
}

static struct error *run_statement(struct query *query, const char **sql, struct table *rows)
{
    sqlite3 *handle = query->database.handle;
    sqlite3_stmt *statement = NULL;
    const char *start = *sql;
    bool is_compiled;
    do {
        sqlite3_finalize(statement);
        TRY(database_error(&query->database));
        is_compiled = sqlite3_prepare_v2(handle, start, -1, &statement, sql) == SQLITE_OK;
    } while (make_wanted_tables(query));
    struct error *error =
        !is_compiled || (statement && read_rows(statement, rows) != SQLITE_DONE)
            ? error_usage("the query failed: %s; 'select sql from sqlite_master' lists the tables",
                          sqlite3_errmsg(handle))
            : NULL;
    sqlite3_finalize(statement);
    return error;
}

struct error *database_query(const struct profile *profile, const char *sql, struct table *rows)
{
    SCOPED(query_end) struct query query;
    query_begin(&query, profile);
    TRY(database_error(&query.database));
    sqlite3_set_authorizer(query.database.handle, authorize, &query);
    while (*sql)
        TRY(run_statement(&query, &sql, rows));
    return NULL;
}

// A run as an SQLite database: a table for each view, and tables of events. docs/sql.md has the
// schema.
#pragma once
#include <sqlite3.h>

#include "analysis/profile.h"

struct database {
    sqlite3 *handle;
    const struct profile *profile;
    const char *query; // only the tables that it names are filled; NULL fills all
    bool has_failed;
};

// An empty path gives a temporary one. Close it even if this fails.
MUST_USE struct error *database_build(struct database *database, const char *path);
void database_close(struct database *database);
// The rows of the last statement.
MUST_USE struct error *database_query(struct database *database, struct table *table);

// For the parts that fill it.
bool database_wants(const struct database *database, const char *table);
// Makes a table, and gives the statement that adds a row.
sqlite3_stmt *database_add_table(struct database *database, const char *name, const char *columns);
void database_add_row(struct database *database, sqlite3_stmt *insert, const struct cell *cells);
void database_add_events(struct database *database);

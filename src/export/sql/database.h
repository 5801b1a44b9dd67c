// A run as an SQLite database: a table for each view, and tables of events. docs/sql.md has the
// schema.
#pragma once
#include <sqlite3.h>

#include "analysis/views/views.h"

struct database {
    sqlite3 *handle;
    const struct profile *profile;
    bool has_failed; // after which nothing more is done
};

// An empty path gives a temporary one. Close it even if this fails.
void database_open(struct database *database, const char *path);
MUST_USE struct error *database_error(const struct database *database);
void database_close(struct database *database);

void database_add_view(struct database *database, const struct view *view);
// Adds all of `database_event_tables`, a list that ends with NULL, in one pass.
void database_add_events(struct database *database);
extern const char *const database_event_tables[];

// For the parts that fill it.
void database_execute(struct database *database, const char *sql);
// Makes a table, and gives the statement that adds a row.
sqlite3_stmt *database_add_table(struct database *database, const char *name, const char *columns);
void database_add_row(struct database *database, sqlite3_stmt *insert, const struct cell *cells);

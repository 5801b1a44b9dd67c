// SQL over a run, for which only the tables that it uses are made.
#pragma once
#include "analysis/summaries/profile.h"

// Gives the rows of the last statement.
MUST_USE struct error *database_query(const struct profile *profile, const char *sql,
                                      struct table *rows);

// The views that people query, with the names and columns that AMD's have.
#pragma once
#include "export/sql/database.h"

void rocpd_create_views(struct database *database);

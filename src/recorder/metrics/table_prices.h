// Each agent bounds its own tables. This bounds what all processes of a node add to the catalog
// together, by telling them a least price; see bare/bounds.h. It also notes which tables have
// folded.
#pragma once
#include "capture/catalog.h"
#include "wire/session.h"

void table_prices_publish(struct control_page *page, struct catalog *catalog, uint64_t named_rows);

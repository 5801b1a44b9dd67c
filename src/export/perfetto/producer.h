// Feeds packets to a session of Perfetto's daemon, traced, as the data source "track_event".
#pragma once
#include "bare/cursor.h"
#include "base/error.h"

struct producer;

// Fails if there is no daemon, or no session that wants that source.
MUST_USE struct error *producer_open(struct producer **producer);
// Whole packets as they stand in a file, each with its sequence as the first field.
void producer_send(struct producer *producer, struct bytes packets);
// Gives the first thing that went wrong.
MUST_USE struct error *producer_close(struct producer *producer);

// RANK_FILTER_OUTPUT and RANK_FILTER_LOGS. Every rank is recorded, and one writes the files of
// those that pass.
#pragma once
#include "omnitrace/cli/invocation.h"

// Whether this process passes RANK_FILTER_LOGS. One whose rank is not known does.
bool rank_filter_lets_log(const struct omni_settings *settings);
// Leaves this rank's value of RANK_FILTER_ID in the recording's folder, for the one that writes.
void rank_filter_note_id(const struct omni_settings *settings, const char *folder);
void rank_filter_remove_notes(const char *folder);
// Takes the ranks that get no files out of the run, and mutes those that print nothing.
void rank_filter_apply(const struct omni_invocation *invocation, const char *folder,
                       struct omni_run *run);

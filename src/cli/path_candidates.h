// Tells causal experiments what the critical path of an ordinary run says is worth trying first.
#pragma once
#include "settings/settings.h"

// Adds to `try_first`, from the run that `path_from` names, or else from the latest one of this
// command in the default folder, if there is one.
MUST_USE struct error *path_candidates_choose(struct settings *settings, char *const *command);

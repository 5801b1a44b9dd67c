// Where Omnitrace puts its files, and the keys that those paths may hold.
#pragma once
#include "omnitrace/cli/invocation.h"

struct path_key {
    const char *key, *description;
};
// The list ends with an empty entry.
extern const struct path_key path_keys[];

// `group` is NULL before the program runs.
char *path_expand(const struct omni_invocation *invocation, const struct omni_group *group,
                  const char *text);

// `subfolder` is "" or, for example, "causal". A stem with a folder of its own stands alone.
// Without a group there is no suffix.
char *path_of_output(const struct omni_invocation *invocation, const struct omni_group *group,
                     const char *subfolder, const char *stem, const char *extension);
// The suffix may hold keys.
char *path_of_database(const struct omni_invocation *invocation, const struct omni_group *group,
                       const char *suffix);
// Where the capture lies during the run: the same for all ranks, and near the outputs.
char *path_of_recording(const struct omni_invocation *invocation);

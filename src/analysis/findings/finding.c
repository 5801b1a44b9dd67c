#include "analysis/findings/finding.h"

#define KIND_ROW(kind, text, of) [FINDING_##kind] = {.name = (text), .group = GROUP_##of},
static const struct {
    const char *name;
    enum finding_group group;
} kinds[] = {FINDING_KINDS(KIND_ROW)};

const char *finding_kind_name(enum finding_kind kind)
{
    return kinds[kind].name;
}

enum finding_group finding_kind_group(enum finding_kind kind)
{
    return kinds[kind].group;
}

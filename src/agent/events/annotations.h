// Records with the annotations of kymo/user.h, whose strings are copied into them.
#pragma once
#define KYMO_DISABLE
#define KYMO_NO_FLOATING_POINT
#include "agent/threads/thread.h"
#include "kymo/user.h"

#define MAX_ANNOTATIONS 32u

void emit_annotated(struct thread *thread, enum record_kind kind, arena_ref name,
                    const struct kymo_annotation *annotations, size_t count);

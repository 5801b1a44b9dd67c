// Tells the user what the recording lacks because agents kept within a seccomp sandbox.
#pragma once
#include "capture/catalog.h"
#include "wire/session.h"

// All losses go into one note, whose text is replaced as they grow. `note` is its number, and
// starts at 0.
void sandbox_note_losses(struct catalog *catalog, const struct refused_calls *refused,
                         uint32_t *note);

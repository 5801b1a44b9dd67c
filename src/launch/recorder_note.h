// NOTE_RECORDER, by which an agent knows that it is in kymo itself, and starts no recorder.
#pragma once

#define RECORDER_NOTE                                 \
    __asm__(".pushsection .note.kymo, \"a\", %note\n" \
            ".balign 4\n"                             \
            ".long 5, 0, 5\n"                         \
            ".asciz \"kymo\"\n"                       \
            ".balign 4\n"                             \
            ".popsection")

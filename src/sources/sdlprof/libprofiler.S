// libprofiler.so has no code. It makes the loader bring in the agent, and carries the settings under
// which a run leaves only sdlprof's log.
    .section .note.kymo, "a", %note
    .balign 4
    .long 5, 2f - 1f, 3 // NOTE_SETTINGS
    .asciz "kymo"
    .balign 4
1:  .ascii "export = sdlprof\nsdlprof-dir = .\ndiscard-capture = true\nquiet = true\noverhead = off\n"
    .asciz "sampling-freq = 0\nprocess-sampling-freq = 0\nlocks = off\nmpi = no\nopenmp = no\nkokkos = no\ngpu = no\n"
2:  .balign 4

    .section .note.GNU-stack, "", %progbits

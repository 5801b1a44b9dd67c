// For a library that starts MPI without calling MPI_Init, as Open MPI's OpenSHMEM does.
#pragma once

// All ranks must call it at the same point.
void mpi_join_if_started(void);

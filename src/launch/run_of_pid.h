// Finds the run that a process is being recorded into.
#pragma once

// The run's folder, which the caller frees; or NULL if no recorder follows the process. The pid may
// also be that of the kymo that has started it.
char *run_folder_of_pid(int pid);

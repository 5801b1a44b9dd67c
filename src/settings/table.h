// Every setting and option. Flags, variables, config files, help and the manual all come from here.
//
// X(type, field, name, short flag, scope, default, value's name or choices, description)
#pragma once

// clang-format off
#define SETTINGS(X) \
    X(TEXT, output, "output", "o", FOR_RECORDING | FOR_EXPERIMENTING | FOR_WRITING | FOR_MERGING | FOR_COMPARING | FOR_SCALING | COMMON, "", "PATH", \
      "the run's folder; by default a new one under kymo-output/") \
    X(TEXT, job, "job", "", FOR_LAUNCHING, "", "NAME", \
      "commands with the same name are ranks of one job; for a launcher that kymo does not know") \
    X(TEXT, config_file, "config-file", "c", FOR_SELECTING | FOR_LISTING, "", "FILE", \
      "read settings from this file") \
    X(COUNT, sampling_freq, "sampling-freq", "f", FOR_RECORDING | COMMON, "250", "HZ", \
      "stack samples per second of CPU time; 0 turns sampling off") \
    X(CHOICE, sampling_trigger, "sampling-trigger", "", FOR_RECORDING, "auto", "auto|timer|perf", \
      "what interrupts threads; auto takes perf above the kernel's tick rate") \
    X(COUNT, sampling_signal, "sampling-signal", "", FOR_RECORDING, "23", "NUMBER", \
      "the signal that samples arrive by; 23 is SIGURG") \
    X(COUNT, stack_depth, "stack-depth", "", FOR_RECORDING, "2048", "FRAMES", \
      "the deepest stack that is recorded whole") \
    X(SWITCH, blocked_time, "blocked-time", "", FOR_RECORDING, "true", "", \
      "charge the time that threads sleep to their stacks") \
    X(COUNT, process_sampling_freq, "process-sampling-freq", "", FOR_RECORDING, "10", "HZ", \
      "readings per second of process and system metrics; 0 turns them off") \
    X(SWITCH, io, "io", "", FOR_RECORDING, "true", "", \
      "record calls that read, write, open and look at files") \
    X(PATTERNS, path_restrict, "path-restrict", "", FOR_RECORDING, "", "REGEX", \
      "record the I/O of only these paths") \
    X(PATTERNS, path_exclude, "path-exclude", "", FOR_RECORDING, "", "REGEX", \
      "record no I/O of these paths") \
    X(SWITCH, python_frames, "python-frames", "", FOR_RECORDING, "true", "", \
      "put Python's frames into stacks, in the place of the interpreter's own") \
    X(SWITCH, python, "python", "", FOR_RECORDING | COMMON, "false", "", \
      "trace Python calls") \
    X(SWITCH, python_c_calls, "python-c-calls", "", FOR_RECORDING, "false", "", \
      "with --python, also trace functions that are written in C") \
    X(SWITCH, python_arguments, "python-arguments", "", FOR_RECORDING, "false", "", \
      "put each Python call's arguments on its slice") \
    X(SWITCH, python_lines, "python-lines", "", FOR_RECORDING, "false", "", \
      "put each Python function's file and line on its slices") \
    X(TEXT, python_executable, "python-executable", "", FOR_LAUNCHING, "python3", "PROGRAM", \
      "the interpreter that kymo python runs") \
    X(CHOICE, locks, "locks", "", FOR_RECORDING, "waits", "off|waits|all", \
      "record waits for locks, or every call that takes or releases one") \
    X(SWITCH, mpi, "mpi", "", FOR_RECORDING, "true", "", \
      "record MPI calls") \
    X(SWITCH, shmem, "shmem", "", FOR_RECORDING, "true", "", \
      "record OpenSHMEM calls") \
    X(CHOICE, ucx, "ucx", "", FOR_RECORDING, "auto", "off|auto|all", \
      "record the program's own UCX calls, or also those that MPI and OpenSHMEM make") \
    X(SWITCH, openmp, "openmp", "", FOR_RECORDING, "true", "", \
      "record OpenMP regions, tasks and barriers") \
    X(SWITCH, kokkos, "kokkos", "", FOR_RECORDING, "true", "", \
      "record Kokkos kernels, regions and allocations") \
    X(SWITCH, torch, "torch", "", FOR_RECORDING, "true", "", \
      "record PyTorch's operators, layers, ranges and collectives") \
    X(SWITCH, gpu, "gpu", "", FOR_RECORDING, "true", "", \
      "record OpenCL, CUDA and ROCm calls, kernels, copies and ranges") \
    X(SWITCH, gpu_hsa, "gpu-hsa", "", FOR_RECORDING, "false", "", \
      "record the calls and copies of HSA, below HIP") \
    X(TEXT, gpu_counters, "gpu-counters", "", FOR_RECORDING, "", "LIST", \
      "read these hardware counters for each ROCm kernel") \
    X(TEXT, gpu_devices, "gpu-devices", "", FOR_RECORDING, "auto", "auto|all|none|LIST", \
      "whose metrics to read, by number or PCI address; auto is all, once the program loads a GPU runtime") \
    X(TEXT, sysfs, "sysfs", "", FOR_RECORDING, "/sys", "PATH", \
      "where amdgpu's sensors are found") \
    X(CHOICE, gpu_links, "gpu-links", "", FOR_RECORDING | FOR_EXPORTING | FOR_VIEWING, "correlation", "correlation|flows", \
      "how a Perfetto trace joins device work to calls; flows serves viewers before v55") \
    X(SWITCH, heap, "heap", "", FOR_RECORDING, "false", "", \
      "count allocations by their stacks, Python's too; under the overhead cap, a sample of them") \
    X(TEXT, metrics, "metrics", "", FOR_RECORDING, "", "LIST", \
      "read these for each region, traced call and sample: cpu, memory, faults, switches, io, network, all") \
    X(TEXT, counters, "counters", "", FOR_RECORDING, "", "LIST", \
      "read these hardware or software counters for each region, traced call and sample") \
    X(TEXT, sampling_event, "sampling-event", "", FOR_RECORDING, "", "COUNTER", \
      "take samples by this counter instead of by time") \
    X(COUNT, sampling_period, "sampling-period", "", FOR_RECORDING, "1000000", "EVENTS", \
      "how many of its events lie between two samples") \
    X(SWITCH, children, "children", "", FOR_RECORDING, "true", "", \
      "follow the processes that the program starts") \
    X(TIME, delay, "delay", "", FOR_RECORDING | COMMON, "0", "SECONDS", \
      "wait this long before recording") \
    X(TIME, duration, "duration", "", FOR_RECORDING | COMMON, "0", "SECONDS", \
      "record for this long; 0 is until the end") \
    X(COUNT, repeat, "repeat", "", FOR_RECORDING, "1", "TIMES", \
      "how often the delay and the duration follow each other; 0 is for ever") \
    X(SWITCH, start_stopped, "start-stopped", "", FOR_RECORDING, "false", "", \
      "record nothing until the program calls kymo_start()") \
    X(SWITCH, profiler_api, "profiler-api", "", FOR_RECORDING, "false", "", \
      "let cudaProfilerStart, roctxProfilerPause, MPI_Pcontrol and their kind start and stop recording") \
    X(SWITCH, roctx_pause, "roctx-pause", "", FOR_RECORDING, "false", "", \
      "like --profiler-api, but only for roctxProfilerPause and roctxProfilerResume") \
    X(SWITCH, instrument, "instrument", "", FOR_RECORDING | COMMON, "false", "", \
      "trace every call of the executable's functions") \
    X(PATTERNS, function_include, "function-include", "I", FOR_SELECTING | COMMON, "", "REGEX", \
      "also trace these functions, whatever their size or caller") \
    X(PATTERNS, function_exclude, "function-exclude", "E", FOR_SELECTING | FOR_EXPERIMENTING | COMMON, "", "REGEX", \
      "leave out these functions") \
    X(PATTERNS, function_restrict, "function-restrict", "R", FOR_SELECTING | FOR_EXPERIMENTING | COMMON, "", "REGEX", \
      "take only these functions") \
    X(PATTERNS, module_include, "module-include", "MI", FOR_SELECTING | FOR_EXPERIMENTING | COMMON, "", "REGEX", \
      "also take these libraries or source files") \
    X(PATTERNS, module_exclude, "module-exclude", "ME", FOR_SELECTING | FOR_EXPERIMENTING | COMMON, "", "REGEX", \
      "leave out these binaries or source files") \
    X(PATTERNS, module_restrict, "module-restrict", "MR", FOR_SELECTING | FOR_EXPERIMENTING | COMMON, "", "REGEX", \
      "take only these binaries or source files") \
    X(PATTERNS, called_by, "called-by", "", FOR_SELECTING, "", "REGEX", \
      "trace only these functions and those that they call directly") \
    X(PATTERNS, caller_include, "caller-include", "", FOR_SELECTING, "", "REGEX", \
      "also trace the functions that call these directly") \
    X(COUNT, min_instructions, "min-instructions", "", FOR_SELECTING, "0", "COUNT", \
      "leave out functions with fewer instructions") \
    X(SIZE, min_size, "min-size", "", FOR_SELECTING, "0", "BYTES", \
      "leave out functions with less code") \
    X(SWITCH, loops, "loops", "", FOR_SELECTING, "false", "", \
      "trace loops as regions too") \
    X(CHOICE, coverage, "coverage", "", FOR_SELECTING, "none", "none|function|block", \
      "count how often functions or basic blocks run, instead of timing them") \
    X(SWITCH, dry_run, "dry-run", "", FOR_SELECTING | FLAG_ONLY | COMMON, "false", "", \
      "list what would be probed, and what is skipped and why") \
    X(SWITCH, causal, "causal", "", FOR_EXPERIMENTING | FLAG_ONLY, "false", "", \
      "implied by kymo causal") \
    X(CHOICE, causal_mode, "causal-mode", "m", FOR_EXPERIMENTING | COMMON, "function", "function|line", \
      "what experiments speed up") \
    X(LIST, progress, "progress", "p", FOR_EXPERIMENTING | COMMON, "", "FUNCTION|FILE:LINE", \
      "count each time that the program gets there as a unit of work") \
    X(LIST, try_first, "try-first", "", FOR_EXPERIMENTING, "", "FUNCTION|FILE:LINE", \
      "try these before the busiest") \
    X(TEXT, path_from, "path-from", "", FOR_EXPERIMENTING, "", "RUN", \
      "try the critical path of this run first; by default, of the command's latest under kymo-output/") \
    X(TEXT, speedups, "speedups", "s", FOR_EXPERIMENTING | COMMON, "10,20,30,50,75", "LIST", \
      "the speed-ups to try, in percent") \
    X(SWITCH, end_to_end, "end-to-end", "e", FOR_EXPERIMENTING | COMMON, "false", "", \
      "make each whole run one experiment") \
    X(CHOICE, baseline, "baseline", "", FOR_EXPERIMENTING, "auto", "auto|always|never", \
      "whether a run has no speed-up at all; end to end, auto makes one in four so") \
    X(COUNT, runs, "runs", "n", FOR_EXPERIMENTING | COMMON, "1", "TIMES", \
      "how often to run the command") \
    X(TIME, experiment_length, "experiment-length", "", FOR_EXPERIMENTING | COMMON, "0.1", "SECONDS", \
      "the least length of an experiment") \
    X(CAP, overhead, "overhead", "", FOR_RECORDING | COMMON, "5", "PERCENT|off", \
      "cap on what tracing costs; off keeps every call") \
    X(SIZE, detail_budget, "detail-budget", "", FOR_RECORDING, "2G", "SIZE|off", \
      "disk for a node's timeline, at most a tenth of what is free; a long run keeps stretches") \
    X(TIME, hang_after, "hang-after", "", FOR_RECORDING | COMMON, "300", "SECONDS|off", \
      "say why the job is stuck after so long without progress") \
    X(SWITCH, summary_only, "summary-only", "", FOR_RECORDING, "false", "", \
      "keep totals but no timeline, so that the capture does not grow with time") \
    X(TIME, keep_last, "keep-last", "", FOR_RECORDING, "0", "SECONDS", \
      "flight recorder: keep only the last stretch of the run") \
    X(SIZE, keep_last_size, "keep-last-size", "", FOR_RECORDING, "0", "BYTES", \
      "flight recorder: keep only as much of the run's end as fits") \
    X(SIZE, max_size, "max-size", "", FOR_RECORDING, "0", "BYTES", \
      "stop recording when the capture reaches this size; 0 is no limit") \
    X(SIZE, buffer_size, "buffer-size", "", FOR_RECORDING, "4M", "BYTES", \
      "shared memory for a process's events before its threads wait") \
    X(CHOICE, clock, "clock", "", FOR_RECORDING, "auto", "auto|tsc|monotonic", \
      "the clock for events; auto takes the TSC if the kernel trusts it") \
    X(TEXT, debug_folders, "debug-folders", "", FOR_SELECTING, "/usr/lib/debug", "PATH:PATH", \
      "where separate debug files are") \
    X(SWITCH, debuginfod, "debuginfod", "", FOR_SELECTING, "false", "", \
      "fetch missing debug files from the servers in DEBUGINFOD_URLS") \
    X(TEXT, cache_folder, "cache-folder", "", FOR_RECORDING, "", "PATH|none", \
      "where patch plans are kept; by default ~/.cache/kymo") \
    X(TEXT, export_formats, "export", "", FOR_RECORDING | COMMON, "perfetto,html", "LIST|none", \
      "files written beside the capture") \
    X(SIZE, export_budget, "export-budget", "", FOR_RECORDING, "16M", "BYTES", \
      "the size that such a file keeps to; 0 is no limit") \
    X(SIZE, read_budget, "read-budget", "", FOR_RECORDING | FOR_REPORTING | FOR_VIEWING | FOR_COMPARING | FOR_QUERYING | FOR_SCALING, "32M", "SIZE|off", \
      "how much of the timeline findings, waits and those files are made from; beyond it, from stretches") \
    X(SWITCH, discard_capture, "discard-capture", "", FOR_LAUNCHING, "false", "", \
      "in a program that starts its own recorder, keep only exports that lie outside the run's folder") \
    X(CHOICE, sdlprof_log_type, "sdlprof-log-type", "", FOR_RECORDING | FOR_EXPORTING, "json", "json|pretty_print", \
      "the form of sdlprof's log") \
    X(TEXT, sdlprof_dir, "sdlprof-dir", "", FOR_RECORDING, "", "PATH", \
      "the folder for that log; by default the run's") \
    X(TEXT, sdlprof_hostname, "sdlprof-hostname", "", FOR_RECORDING, "", "NAME", \
      "the host in its name") \
    X(TEXT, sdlprof_log_file_name, "sdlprof-log-file-name", "", FOR_RECORDING, "", "PATH", \
      "its whole path; it is appended to") \
    X(SWITCH, sdlprof_reset_pid_per_op, "sdlprof-reset-pid-per-op", "", FOR_RECORDING, "true", "", \
      "accepted for sdlprof's users; each line has the true pid either way") \
    X(SWITCH, quiet, "quiet", "q", FOR_RECORDING | FOR_REWRITING | COMMON, "false", "", \
      "print no summary") \
    X(LIST, env, "env", "", FOR_REWRITING | FLAG_ONLY | COMMON, "", "KYMO_NAME=VALUE", \
      "a default setting to build in") \
    X(TEXT, view, "view", "", FOR_REPORTING | FLAG_ONLY | COMMON, "", "VIEW", \
      "the table to print; by default the summary") \
    X(TEXT, format, "format", "", FOR_REPORTING | FOR_STATUS | FOR_WRITING | FOR_LISTING | FOR_COMPARING | FOR_SCALING | FOR_QUERYING | FLAG_ONLY | COMMON, "", "FORMAT", \
      "the form of the output") \
    X(CHOICE, per, "per", "", FOR_REPORTING | FLAG_ONLY | COMMON, "run", "run|process|thread|site", \
      "what the rows are summed over; site is for the view mpi") \
    X(SWITCH, bottom_up, "bottom-up", "", FOR_REPORTING | FLAG_ONLY | COMMON, "false", "", \
      "root the tree at the functions that spend the time") \
    X(PATTERNS, name, "name", "", FOR_REPORTING | FLAG_ONLY | COMMON, "", "REGEX", \
      "only rows with this name; in the tree, only paths through it") \
    X(LIST, process, "process", "", FOR_READING | FLAG_ONLY | COMMON, "", "PID|REGEX", \
      "only this process") \
    X(LIST, rank, "rank", "", FOR_READING | FLAG_ONLY | COMMON, "", "RANKS", \
      "only these ranks, such as 3 or 0-7,16") \
    X(LIST, thread, "thread", "", FOR_READING | FLAG_ONLY | COMMON, "", "TID|REGEX", \
      "only this thread") \
    X(TIME, from, "from", "", FOR_READING | FLAG_ONLY | COMMON, "0", "SECONDS", \
      "only what happened after this time, counted from the run's start") \
    X(TIME, to, "to", "", FOR_READING | FLAG_ONLY | COMMON, "0", "SECONDS", \
      "only what happened before this time") \
    X(TEXT, steps, "steps", "", FOR_REPORTING | FOR_VIEWING | FOR_QUERYING | FLAG_ONLY, "", "NAME", \
      "the region, traced function, progress point or collective that marks steps; by default kymo chooses") \
    X(TEXT, sort, "sort", "", FOR_REPORTING | FLAG_ONLY | COMMON, "", "COLUMN", \
      "sort by this column, largest first") \
    X(COUNT, top, "top", "", FOR_REPORTING | FLAG_ONLY | COMMON, "0", "ROWS", \
      "print only the first rows") \
    X(SWITCH, all, "all", "", FOR_REPORTING | FOR_STATUS | FOR_COMPARING | FOR_SCALING | FLAG_ONLY | COMMON, "false", "", \
      "in text, print the minor rows and columns too") \
    X(TEXT, fail_above, "fail-above", "", FOR_COMPARING | FLAG_ONLY | COMMON, "", "PERCENT", \
      "exit with 1 if the wall time or the CPU time grew by more than this") \
    X(TEXT, sizes, "sizes", "", FOR_SCALING | FLAG_ONLY | COMMON, "", "LIST", \
      "the size of each run, such as 1,2,4; by default its number of workers") \
    X(SWITCH, weak, "weak", "", FOR_SCALING | FLAG_ONLY | COMMON, "false", "", \
      "the problem grows with the size, so the ideal time stays the same") \
    X(COUNT, port, "port", "", FOR_VIEWING | FLAG_ONLY | COMMON, "0", "NUMBER", \
      "the port on 127.0.0.1; by default any free one") \
    X(SWITCH, list_counters, "list-counters", "", FOR_LISTING | FLAG_ONLY | COMMON, "false", "", \
      "list only the counters that this machine has") \
    X(TEXT, write_config, "write-config", "", FOR_LISTING | FLAG_ONLY | COMMON, "", "FILE", \
      "write a config file with every setting")
// clang-format on

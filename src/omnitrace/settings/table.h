// The settings of Omnitrace and of its successor, without their prefix.
//
// X(name, type, default, categories, description). Those in "advanced" are hidden by default, those
// in "unlisted" always. Those in "ignored" tune Omnitrace's own machinery, and those in "lacking"
// get a warning. The successor lists those in "retired" only among all, and only it lists those in
// "rocprofsys". Both accept every one. settings.c has the names and defaults that it has changed.
#pragma once

// clang-format off
#define OMNI_CPU_METRICS_WORDS \
    "all none frequency freq load memory page_rss virt_mem peak_rss ctx_switches page_faults cpu_time user_time kernel_time"

#define OMNI_SETTINGS(X) \
    X(MODE, TEXT, "trace", "omnitrace core", "trace, sampling, causal or coverage") \
    X(CONFIG_FILE, TEXT, "", "omnitrace core config", "files to read settings from") \
    X(ENABLED, BOOL, "true", "timemory core", "false runs the program alone") \
    X(SUPPRESS_CONFIG, BOOL, "false", "timemory core config", "read no config file") \
    X(SUPPRESS_PARSING, BOOL, "false", "timemory core config", "read no setting from the environment") \
    X(STRICT_CONFIG, BOOL, "true", "omnitrace config advanced", "an unknown key in a config file is an error") \
    X(VERBOSE, INT, "0", "omnitrace core", "below 0, only warnings are printed") \
    X(MONOCHROME, BOOL, "false", "omnitrace advanced", "no colour; these commands never use any") \
    X(ENABLE_SIGNAL_HANDLER, BOOL, "true", "timemory advanced lacking", "output is written however the program ends") \
    X(TRACE, BOOL, "true", "omnitrace backend perfetto", "write a Perfetto trace") \
    X(PROFILE, BOOL, "false", "omnitrace backend timemory", "write text and JSON profiles") \
    X(USE_SAMPLING, BOOL, "false", "omnitrace backend sampling", "sample call stacks") \
    X(USE_PROCESS_SAMPLING, BOOL, "true", "omnitrace backend process_sampling", "poll the process and its devices") \
    X(USE_CAUSAL, BOOL, "false", "omnitrace backend causal", "run causal experiments") \
    X(USE_CODE_COVERAGE, BOOL, "false", "omnitrace backend advanced", "write coverage") \
    X(USE_MPIP, BOOL, "true", "omnitrace backend mpi", "MPI calls are regions") \
    X(USE_OMPT, BOOL, "false", "omnitrace backend ompt", "OpenMP constructs are regions") \
    X(USE_KOKKOSP, BOOL, "false", "omnitrace backend kokkos", "Kokkos kernels are regions") \
    X(USE_RCCLP, BOOL, "false", "omnitrace backend rocm", "RCCL calls are regions") \
    X(USE_ROCTX, BOOL, "false", "omnitrace backend rocm retired", "ROCTx ranges are regions") \
    X(USE_ROCTRACER, BOOL, "true", "omnitrace backend rocm retired", "trace GPU calls and work") \
    X(USE_ROCPROFILER, BOOL, "true", "omnitrace backend rocm retired", "read the counters in ROCM_EVENTS") \
    X(USE_ROCM_SMI, BOOL, "true", "omnitrace backend rocm", "poll the GPUs' sensors") \
    X(TRACE_DELAY, REAL, "0", "omnitrace trace", "seconds before regions are kept") \
    X(TRACE_DURATION, REAL, "0", "omnitrace trace", "seconds for which they are kept; 0 is to the end") \
    X(TRACE_PERIODS, TEXT, "", "omnitrace timemory trace", "several windows, each DELAY:DURATION[:REPEAT]") \
    X(TRACE_PERIOD_CLOCK_ID, TEXT, "CLOCK_REALTIME", "omnitrace timemory trace", "the clock of those windows") \
    X(ENABLE_CATEGORIES, TEXT, "", "omnitrace trace advanced", "keep only these categories") \
    X(DISABLE_CATEGORIES, TEXT, "", "omnitrace trace advanced", "leave out these categories") \
    X(TRACE_THREAD_LOCKS, BOOL, "false", "omnitrace parallelism advanced", "calls on mutexes are regions") \
    X(TRACE_THREAD_RW_LOCKS, BOOL, "false", "omnitrace parallelism advanced", "calls on read-write locks are regions") \
    X(TRACE_THREAD_SPIN_LOCKS, BOOL, "false", "omnitrace parallelism advanced", "calls on spinlocks are regions") \
    X(TRACE_THREAD_BARRIERS, BOOL, "true", "omnitrace parallelism advanced", "barrier waits are regions") \
    X(TRACE_THREAD_JOIN, BOOL, "true", "omnitrace parallelism advanced", "joins are regions") \
    X(SAMPLING_FREQ, REAL, "300", "omnitrace sampling", "samples a second") \
    X(SAMPLING_DELAY, REAL, "0.5", "omnitrace sampling", "seconds of a thread's time before its first sample") \
    X(SAMPLING_DURATION, REAL, "0", "omnitrace sampling", "seconds of sampling; 0 is to the end") \
    X(SAMPLING_TIDS, IDS, "", "omnitrace sampling advanced", "the threads to sample, by the order of their creation") \
    X(SAMPLING_INCLUDE_INLINES, BOOL, "false", "omnitrace sampling advanced", "inlined functions are frames") \
    X(SAMPLING_CPUTIME, BOOL, "false", "omnitrace sampling", "sample by CPU time") \
    X(SAMPLING_CPUTIME_FREQ, REAL, "-1", "omnitrace sampling advanced", "replaces SAMPLING_FREQ for CPU time") \
    X(SAMPLING_CPUTIME_DELAY, REAL, "-1", "omnitrace sampling advanced", "replaces SAMPLING_DELAY for CPU time") \
    X(SAMPLING_CPUTIME_TIDS, IDS, "", "omnitrace sampling advanced", "replaces SAMPLING_TIDS for CPU time") \
    X(SAMPLING_CPUTIME_SIGNAL, INT, "27", "omnitrace sampling advanced", "if it is set, the signal that samples arrive by") \
    X(SAMPLING_REALTIME, BOOL, "false", "omnitrace sampling", "sample threads that sleep too") \
    X(SAMPLING_REALTIME_FREQ, REAL, "-1", "omnitrace sampling advanced", "replaces SAMPLING_FREQ for real time") \
    X(SAMPLING_REALTIME_DELAY, REAL, "-1", "omnitrace sampling advanced", "replaces SAMPLING_DELAY for real time") \
    X(SAMPLING_REALTIME_TIDS, IDS, "", "omnitrace sampling advanced", "replaces SAMPLING_TIDS for real time") \
    X(SAMPLING_REALTIME_SIGNAL, INT, "34", "omnitrace sampling advanced", "if it is set, the signal that samples arrive by") \
    X(SAMPLING_OVERFLOW, BOOL, "false", "omnitrace sampling", "sample by a counter") \
    X(SAMPLING_OVERFLOW_EVENT, TEXT, "perf::PERF_COUNT_HW_CACHE_REFERENCES", "omnitrace sampling hardware_counters", "that counter") \
    X(SAMPLING_OVERFLOW_FREQ, REAL, "-1", "omnitrace sampling advanced", "its events between two samples") \
    X(SAMPLING_OVERFLOW_TIDS, IDS, "", "omnitrace sampling advanced", "replaces SAMPLING_TIDS for that counter") \
    X(SAMPLING_OVERFLOW_SIGNAL, INT, "35", "omnitrace sampling advanced", "if it is set, the signal that samples arrive by") \
    X(PROCESS_SAMPLING_FREQ, REAL, "0", "omnitrace process_sampling", "polls a second; 0 is SAMPLING_FREQ, up to 100") \
    X(PROCESS_SAMPLING_DELAY, REAL, "0", "omnitrace process_sampling unlisted", "seconds before the first poll") \
    X(PROCESS_SAMPLING_DURATION, REAL, "-1", "omnitrace process_sampling", "seconds of polling; below 0, SAMPLING_DURATION") \
    X(CPU_FREQ_ENABLED, BOOL, "true", "rocprofsys process_sampling", "poll the host") \
    X(SAMPLING_CPUS, IDS, "", "omnitrace process_sampling", "the CPUs whose frequency is polled") \
    X(SAMPLING_GPUS, IDS, "all", "omnitrace process_sampling rocm", "the GPUs that are polled") \
    X(TIMEMORY_COMPONENTS, TEXT, "wall_clock", "omnitrace timemory component", "what is measured for each region") \
    X(PAPI_EVENTS, TEXT, "", "omnitrace timemory hardware_counters", "CPU counters to read") \
    X(NETWORK_INTERFACE, TEXT, "", "timemory advanced lacking", "network_stats sums all interfaces") \
    X(ROCM_EVENTS, TEXT, "", "omnitrace rocm hardware_counters", "GPU counters to read for each kernel") \
    X(ROCM_SMI_METRICS, TEXT, "busy,temp,power,mem_usage", "omnitrace backend rocm advanced", "the sensors that are polled: busy, temp, power, mem_usage, gfx_clock, mem_clock or all") \
    X(ROCTRACER_HIP_API, BOOL, "true", "omnitrace rocm advanced retired", "HIP calls are regions") \
    X(ROCTRACER_HIP_API_BACKTRACE, BOOL, "false", "omnitrace rocm advanced lacking retired", "HIP calls carry no stack") \
    X(ROCTRACER_HIP_ACTIVITY, BOOL, "true", "omnitrace rocm advanced retired", "keep kernels and copies") \
    X(ROCTRACER_HSA_API, BOOL, "false", "omnitrace rocm advanced retired", "HSA calls are regions") \
    X(ROCTRACER_HSA_API_TYPES, TEXT, "", "omnitrace rocm advanced retired", "only these HSA calls") \
    X(ROCTRACER_HSA_ACTIVITY, BOOL, "false", "omnitrace rocm advanced retired", "keep HSA's copies") \
    X(ROCTRACER_DISCARD_BARRIERS, BOOL, "false", "omnitrace rocm advanced retired", "barriers of a device are never kept") \
    X(PERFETTO_ROCTRACER_PER_STREAM, BOOL, "true", "omnitrace rocm perfetto advanced retired", "a track for each queue, not for each device") \
    X(PERFETTO_COMPACT_ROCTRACER_ANNOTATIONS, BOOL, "false", "omnitrace rocm perfetto advanced lacking retired", "each argument is an annotation of its own") \
    X(KOKKOSP_PREFIX, TEXT, "", "omnitrace kokkos advanced", "goes before the names of Kokkos regions") \
    X(KOKKOSP_NAME_LENGTH_MAX, INT, "0", "omnitrace kokkos advanced", "leave out Kokkos regions with longer names") \
    X(KOKKOSP_DEEP_COPY, BOOL, "false", "omnitrace kokkos advanced", "deep copies are regions") \
    X(OUTPUT_PATH, TEXT, "", "omnitrace timemory io", "the folder for all files") \
    X(OUTPUT_PREFIX, TEXT, "", "omnitrace timemory io", "goes before each file's name") \
    X(TIME_OUTPUT, BOOL, "true", "timemory io", "put the files in a folder named by the launch time") \
    X(TIME_FORMAT, TEXT, "%F_%H.%M", "timemory io advanced", "that time's form, as for strftime") \
    X(USE_PID, BOOL, "true", "omnitrace io", "end each file's name with the rank or the pid") \
    X(PERFETTO_FILE, TEXT, "perfetto-trace.proto", "omnitrace perfetto io", "the trace's name") \
    X(PERFETTO_BUFFER_SIZE_KB, INT, "1024000", "omnitrace perfetto", "the most that the trace may take") \
    X(PERFETTO_FILL_POLICY, TEXT, "discard", "omnitrace perfetto", "beyond that, discard keeps the beginning, and ring_buffer the end") \
    X(PERFETTO_BACKEND, TEXT, "inprocess", "omnitrace perfetto", "inprocess writes a file, system feeds traced, and all does both") \
    X(PERFETTO_ANNOTATIONS, BOOL, "true", "omnitrace perfetto advanced", "slices carry their arguments") \
    X(PERFETTO_COMBINE_TRACES, BOOL, "false", "omnitrace perfetto advanced", "one trace for all ranks") \
    X(FILE_OUTPUT, BOOL, "true", "timemory io advanced", "write profiles to files") \
    X(TEXT_OUTPUT, BOOL, "true", "timemory io advanced", "write profiles as tables") \
    X(JSON_OUTPUT, BOOL, "true", "timemory io advanced", "write profiles as JSON lists") \
    X(TREE_OUTPUT, BOOL, "true", "timemory io advanced", "write profiles as JSON trees") \
    X(COUT_OUTPUT, BOOL, "false", "timemory io advanced", "print the tables") \
    X(FLAT_PROFILE, BOOL, "false", "timemory data_layout", "one row for each name") \
    X(TIMELINE_PROFILE, BOOL, "false", "timemory data_layout", "one row for each call") \
    X(COLLAPSE_THREADS, BOOL, "false", "timemory data_layout advanced", "merge the threads' rows") \
    X(COLLAPSE_PROCESSES, BOOL, "false", "timemory data_layout advanced", "merge the ranks' rows") \
    X(NODE_COUNT, INT, "0", "timemory data_layout advanced", "merge them into this many groups") \
    X(MAX_DEPTH, INT, "65535", "timemory data_layout advanced", "the deepest row") \
    X(MAX_WIDTH, INT, "120", "timemory format advanced", "the longest label in a table") \
    X(TIMING_UNITS, TEXT, "sec", "timemory format advanced", "from nsec to hr") \
    X(MEMORY_UNITS, TEXT, "MB", "timemory format advanced", "from B to PB, or KiB to PiB") \
    X(PRECISION, INT, "-1", "timemory format advanced", "digits after the point") \
    X(WIDTH, INT, "-1", "timemory format advanced", "the least width of a number") \
    X(SCIENTIFIC, BOOL, "false", "timemory format advanced", "numbers have exponents") \
    X(TIMING_PRECISION, INT, "6", "timemory format advanced", "PRECISION for times") \
    X(TIMING_WIDTH, INT, "-1", "timemory format advanced", "WIDTH for times") \
    X(TIMING_SCIENTIFIC, BOOL, "false", "timemory format advanced", "SCIENTIFIC for times") \
    X(MEMORY_PRECISION, INT, "-1", "timemory format advanced", "PRECISION for memory") \
    X(MEMORY_WIDTH, INT, "-1", "timemory format advanced", "WIDTH for memory") \
    X(MEMORY_SCIENTIFIC, BOOL, "false", "timemory format advanced", "SCIENTIFIC for memory") \
    X(DIFF_OUTPUT, BOOL, "false", "timemory io advanced", "also write the difference to an earlier profile") \
    X(INPUT_PATH, TEXT, "", "timemory io advanced", "the folder of that profile") \
    X(INPUT_PREFIX, TEXT, "", "timemory io advanced", "what goes before its name") \
    X(INPUT_EXTENSIONS, TEXT, "json,xml", "timemory io advanced", "the endings to try; its content must be JSON") \
    X(CAUSAL_MODE, TEXT, "function", "omnitrace causal", "function or line") \
    X(CAUSAL_BACKEND, TEXT, "auto", "omnitrace causal", "auto, perf or timer") \
    X(CAUSAL_DELAY, REAL, "0", "omnitrace causal", "seconds before the first experiment") \
    X(CAUSAL_DURATION, REAL, "0", "omnitrace causal", "seconds of experiments; 0 is to the end") \
    X(CAUSAL_END_TO_END, BOOL, "false", "omnitrace causal advanced", "the whole run is one experiment") \
    X(CAUSAL_FIXED_SPEEDUP, IDS, "", "omnitrace causal advanced", "the speed-ups to try") \
    X(CAUSAL_RANDOM_SEED, INT, "0", "omnitrace causal lacking", "experiments go where the ranking is least certain") \
    X(CAUSAL_FILE, TEXT, "experiments", "omnitrace causal io advanced", "the name of the results") \
    X(CAUSAL_FILE_RESET, BOOL, "false", "omnitrace causal io advanced", "replace earlier results") \
    X(CAUSAL_BINARY_SCOPE, TEXT, "%MAIN%", "omnitrace causal", "only these binaries") \
    X(CAUSAL_SOURCE_SCOPE, TEXT, "", "omnitrace causal", "only these files or lines") \
    X(CAUSAL_FUNCTION_SCOPE, TEXT, "", "omnitrace causal", "only these functions") \
    X(CAUSAL_BINARY_EXCLUDE, TEXT, "", "omnitrace causal", "not these binaries") \
    X(CAUSAL_SOURCE_EXCLUDE, TEXT, "", "omnitrace causal", "not these files or lines") \
    X(CAUSAL_FUNCTION_EXCLUDE, TEXT, "", "omnitrace causal", "not these functions") \
    X(CAUSAL_FUNCTION_EXCLUDE_DEFAULTS, BOOL, "true", "omnitrace causal advanced", "nor those whose names are reserved") \
    X(CAUSAL_SPEEDUP_DIVISIONS, INT, "5", "unlisted", "the step between the default speed-ups") \
    X(DEFAULT_MIN_INSTRUCTIONS, INT, "1024", "unlisted", "the default of --min-instructions") \
    X(REGEX_INCLUDE, TEXT, "", "unlisted", "one more -I") \
    X(REGEX_EXCLUDE, TEXT, "", "unlisted", "one more -E") \
    X(REGEX_RESTRICT, TEXT, "", "unlisted", "one more -R") \
    X(REGEX_CALLER_INCLUDE, TEXT, "", "unlisted", "one more --caller-include") \
    X(REGEX_INTERNAL_INCLUDE, TEXT, "", "unlisted", "one more --internal-function-include") \
    X(REGEX_INSTRUCTION_EXCLUDE, TEXT, "", "unlisted", "one more --instruction-exclude") \
    X(REGEX_MODULE_INCLUDE, TEXT, "", "unlisted", "one more -MI") \
    X(REGEX_MODULE_EXCLUDE, TEXT, "", "unlisted", "one more -ME") \
    X(REGEX_MODULE_RESTRICT, TEXT, "", "unlisted", "one more -MR") \
    X(REGEX_MODULE_INTERNAL_INCLUDE, TEXT, "", "unlisted", "one more --internal-module-include") \
    X(INIT_ENABLED, BOOL, "true", "unlisted", "functions are traced before the program starts tracing") \
    X(MPIP_PERMIT_LIST, TEXT, "", "unlisted", "only these MPI calls") \
    X(MPIP_REJECT_LIST, TEXT, "", "unlisted", "not these MPI calls") \
    X(RCCLP_PERMIT_LIST, TEXT, "", "unlisted", "only these RCCL calls") \
    X(RCCLP_REJECT_LIST, TEXT, "", "unlisted", "not these RCCL calls") \
    X(COMMAND_LINE, TEXT, "", "unlisted", "stands for the command in path keys") \
    X(LOG_FILE, TEXT, "", "rocprofsys debugging advanced", "a file that messages are added to") \
    X(REGION_LABELS, TEXT, "", "unlisted", "what --label asked for") \
    X(ROOT_REGION, BOOL, "true", "unlisted", "the program as a whole is a region") \
    X(USE_ROCPD, BOOL, "false", "rocprofsys backend rocpd", "write a rocpd database") \
    X(USE_UCX, BOOL, "false", "rocprofsys backend ucx", "UCX calls are regions") \
    X(USE_OPENSHMEM, BOOL, "false", "rocprofsys backend shmem", "OpenSHMEM calls are regions") \
    X(SHMEM_PERMIT_LIST, TEXT, "", "rocprofsys shmem advanced", "only these OpenSHMEM calls, or all, init, sync, rma, collective, reduction, atomics, memory; by default all but the last two") \
    X(SHMEM_REJECT_LIST, TEXT, "", "rocprofsys shmem advanced", "not these calls or kinds") \
    X(USE_ROCM, BOOL, "true", "rocprofsys backend rocm advanced", "false leaves out all GPU calls and work") \
    X(ROCM_DOMAINS, TEXT, "", "rocprofsys rocm", "the kinds of GPU calls and work to keep; avail --list-domains names them") \
    X(ROCM_HIP_RUNTIME_API_OPERATIONS, TEXT, "", "rocprofsys rocm advanced", "only the HIP calls that match these patterns") \
    X(ROCM_HIP_RUNTIME_API_OPERATIONS_EXCLUDE, TEXT, "", "rocprofsys rocm advanced", "not the HIP calls that match these patterns") \
    X(ROCM_HSA_CORE_API_OPERATIONS, TEXT, "", "rocprofsys rocm advanced", "only the core HSA calls that match these patterns") \
    X(ROCM_HSA_CORE_API_OPERATIONS_EXCLUDE, TEXT, "", "rocprofsys rocm advanced", "not the core HSA calls that match these patterns") \
    X(ROCM_HSA_AMD_EXT_API_OPERATIONS, TEXT, "", "rocprofsys rocm advanced", "only the hsa_amd calls that match these patterns") \
    X(ROCM_HSA_AMD_EXT_API_OPERATIONS_EXCLUDE, TEXT, "", "rocprofsys rocm advanced", "not the hsa_amd calls that match these patterns") \
    X(ROCM_RCCL_API_OPERATIONS, TEXT, "", "rocprofsys rocm advanced", "only the RCCL calls that match these patterns") \
    X(ROCM_RCCL_API_OPERATIONS_EXCLUDE, TEXT, "", "rocprofsys rocm advanced", "not the RCCL calls that match these patterns") \
    X(ROCM_MEMORY_COPY_OPERATIONS, TEXT, "", "rocprofsys rocm advanced", "only the copies that match these patterns") \
    X(ROCM_MEMORY_COPY_OPERATIONS_EXCLUDE, TEXT, "", "rocprofsys rocm advanced", "not the copies that match these patterns") \
    X(ROCM_OMPT_OPERATIONS, TEXT, "", "rocprofsys rocm advanced", "only the OpenMP constructs that match these patterns") \
    X(ROCM_OMPT_OPERATIONS_EXCLUDE, TEXT, "", "rocprofsys rocm advanced", "not the OpenMP constructs that match these patterns") \
    X(ROCM_GROUP_BY_QUEUE, BOOL, "false", "rocprofsys rocm perfetto lacking", "work is on a track for each queue or stream that the runtime reports") \
    X(GPU_PERF_COUNTERS, TEXT, "", "rocprofsys rocm hardware_counters lacking", "GPU counters are not polled; ROCM_EVENTS reads them for each kernel") \
    X(ROCM_SPM_EVENTS, TEXT, "", "rocprofsys rocm hardware_counters advanced lacking", "GPU counters are not streamed; ROCM_EVENTS reads them for each kernel") \
    X(ROCM_SPM_SAMPLE_INTERVAL, INT, "0", "rocprofsys rocm hardware_counters advanced lacking", "GPU counters are not streamed") \
    X(USE_UNIFIED_MEMORY_PROFILING, BOOL, "false", "rocprofsys backend rocm", "write reports on a GPU's page faults and migrations; needs HSA_XNACK=1") \
    X(UNIFIED_MEMORY_OUTPUT_PATH, TEXT, "", "rocprofsys rocm io advanced", "a folder for the reports on unified memory") \
    X(USE_HIPFILE, BOOL, "false", "rocprofsys process_sampling advanced lacking", "hipFile's counters are not read") \
    X(HIPFILE_METRICS, TEXT, "", "rocprofsys process_sampling advanced lacking", "hipFile's counters are not read") \
    X(SELECTED_REGIONS, TEXT, "", "rocprofsys trace rocm", "keep only what happens while a ROCTx range with one of these names is started") \
    X(CPU_METRICS, TEXT, "all", "rocprofsys process_sampling", "what is polled of the host: " OMNI_CPU_METRICS_WORDS) \
    X(USE_AINIC, BOOL, "false", "rocprofsys process_sampling", "poll the network interfaces in SAMPLING_AINICS, or else all") \
    X(SAMPLING_AINICS, TEXT, "none", "rocprofsys process_sampling sampling", "the network interfaces whose bytes and packets are polled, without RDMA's") \
    X(RANK_FILTER_OUTPUT, IDS, "", "rocprofsys io mpi advanced", "only these ranks get files") \
    X(RANK_FILTER_LOGS, IDS, "", "rocprofsys io mpi advanced", "only these ranks print messages") \
    X(RANK_FILTER_ID, TEXT, "", "rocprofsys io mpi advanced", "the variable that holds a rank's number for those filters") \
    X(MERGE_PERFETTO_FILES, BOOL, "false", "rocprofsys perfetto advanced", "also write merged.proto, with all ranks") \
    X(TRACE_LEGACY, BOOL, "false", "rocprofsys backend perfetto advanced", "the same as TRACE; the trace is always written when the program has ended") \
    X(LOG_LEVEL, TEXT, "info", "rocprofsys debugging advanced", "trace, debug, info, warning, error, critical or off; failures and losses are always told") \
    X(KILL_DELAY, INT, "0", "rocprofsys advanced lacking", "signals reach the program at once, and its files are written all the same") \
    X(PERFETTO_FLUSH_PERIOD_MS, INT, "10000", "rocprofsys perfetto advanced ignored", "") \
    X(CI_SKIP_PUSH_POP_CHECK, BOOL, "false", "rocprofsys debugging advanced ignored", "") \
    X(SAMPLING_TIMER, TEXT, "", "unlisted", "cputime or realtime") \
    X(AMD_SMI_FREQ, REAL, "0", "unlisted", "the default of PROCESS_SAMPLING_FREQ") \
    X(NETWORK_COUNTERS, TEXT, "", "unlisted", "the counters of interfaces that other settings ask for, as patterns") \
    X(PRESET_DIR, TEXT, "", "unlisted", "a folder with more presets") \
    X(DEFAULT_MAX_LIBRARY_FUNCTIONS, INT, "0", "unlisted", "the default of --max-library-functions") \
    X(NEWEST_DEFAULTS, BOOL, "false", "unlisted", "leave out the samples and the trace that version 0.1 made unasked") \
    X(CI, BOOL, "false", "omnitrace debugging advanced ignored", "") \
    X(DEBUG, BOOL, "false", "omnitrace debugging ignored", "") \
    X(DL_VERBOSE, INT, "0", "omnitrace debugging advanced ignored", "") \
    X(CPU_AFFINITY, BOOL, "false", "timemory advanced ignored", "") \
    X(KOKKOSP_KERNEL_LOGGER, BOOL, "false", "omnitrace kokkos advanced ignored", "") \
    X(PAPI_FAIL_ON_ERROR, BOOL, "false", "timemory advanced ignored", "") \
    X(PAPI_MULTIPLEXING, BOOL, "false", "timemory advanced ignored", "") \
    X(PAPI_QUIET, BOOL, "false", "timemory advanced ignored", "") \
    X(PAPI_THREADING, BOOL, "true", "timemory advanced ignored", "") \
    X(PAPI_OVERFLOW, INT, "0", "timemory advanced ignored", "") \
    X(SAMPLING_KEEP_INTERNAL, BOOL, "true", "omnitrace sampling advanced ignored", "") \
    X(SAMPLING_ALLOCATOR_SIZE, INT, "8", "omnitrace sampling advanced ignored", "") \
    X(USE_TEMPORARY_FILES, BOOL, "true", "omnitrace io advanced ignored", "") \
    X(NUM_THREADS_HINT, INT, "1", "omnitrace parallelism advanced ignored", "") \
    X(THREAD_POOL_SIZE, INT, "1", "omnitrace parallelism advanced ignored", "") \
    X(PERFETTO_SHMEM_SIZE_HINT_KB, INT, "4096", "omnitrace perfetto advanced ignored", "") \
    X(TMPDIR, TEXT, "/tmp", "omnitrace io advanced ignored", "")
// clang-format on

#include "agent/standalone.h"

#include <fcntl.h>
#include <linux/wait.h>

#include "agent/sampling/signal_mask.h"
#include "wire/seccomp_trial.h"

// The agent is PREFIX/lib/kymo/libkymo.so.
#define PROGRAM_FROM_AGENT "../../bin/kymo"

static void complain(const char *program)
{
    const char *parts[] = {"kymo: nothing is recorded: cannot run ", program, "\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        SYS(write, 2, parts[i], text_length(parts[i]));
}

// Runs in a copy of the process, so it may change anything.
static void become_recorder(int listener, char **env)
{
    char *program = agent.path;
    text_append((char *)text_base_name(program), program + sizeof agent.path, PROGRAM_FROM_AGENT);

    char **kept = env;
    for (char **entry = env; *entry; entry++)
        if (!text_after(*entry, "LD_PRELOAD="))
            *kept++ = *entry;
    *kept = NULL;

    // The endpoint goes by pipe, since every user can read a command line.
    int ends[2] = {-1, -1};
    long spare = SYS(fcntl, listener, F_DUPFD_CLOEXEC, STANDALONE_LISTENER_FD + 1);
    SYS(pipe2, ends, 0);
    SYS(write, ends[1], &agent.endpoint, sizeof agent.endpoint);
    SYS(close, ends[1]);
    SYS(dup3, ends[0], 0, 0); // fails if it is there already
    SYS(dup3, spare, STANDALONE_LISTENER_FD, 0);
    SYS(setsid);
    signals_set_mask(0);
    const char *arguments[] = {program, STANDALONE_COMMAND, NULL};
    SYS(execve, program, arguments, env);
    complain(program);
}

bool standalone_start_recorder(char *const *env)
{
    seccomp_learn_by_trial();
    int listener = endpoint_create(&agent.endpoint) ? session_listen(&agent.endpoint) : -1;
    if (listener < 0)
        return false;

    // An exec would make the child raise SIGCHLD, so the child forks the recorder and exits at
    // once.
    uint64_t mask = signals_block_all();
    long middle = SYS(clone, 0);
    if (middle == 0) {
        if (SYS(clone, SIGCHLD) == 0)
            become_recorder(listener, (char **)env);
        SYS(exit_group, 0);
    }
    if (middle > 0)
        SYS(wait4, middle, 0, __WCLONE);
    signals_restore(mask);
    SYS(close, listener);
    agent.standalone_pid = (int)SYS(getpid);
    return middle > 0;
}

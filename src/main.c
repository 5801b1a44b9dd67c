// The one program: kymo's own commands, or under their names those that stand in for Omnitrace's.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "bare/text.h"
#include "cli/commands.h"
#include "launch/recorder_note.h"
#include "omnitrace/stand_in.h"
#include "wire/seccomp_trial.h"
#include "wire/session.h"

RECORDER_NOTE;

static struct error *record_standalone(void)
{
    SCOPED(standalone_free) struct standalone standalone = {0};
    TRY(standalone_accept(&standalone));
    return stand_in_has_marked(standalone.built_in) ? stand_in_record_standalone(&standalone)
                                                    : cli_record_standalone(&standalone);
}

static struct error *dispatch(char **arguments, int *status)
{
    if (*arguments && stand_in_is_command(*arguments))
        return stand_in_dispatch(arguments, status);
    if (*arguments && arguments[1] && text_equal(arguments[1], STANDALONE_COMMAND))
        return error_wrap(record_standalone(), "nothing is recorded");
    return cli_dispatch(arguments + (*arguments != NULL), status);
}

// With a standard descriptor closed, a capture could become our standard error. These copies close
// on exec, so the program still finds the descriptors closed.
static void fill_closed_descriptors(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO) {
    }
    if (fd >= 0)
        close(fd);
}

int main(UNUSED int count, char **arguments)
{
    fill_closed_descriptors();
    seccomp_learn_by_trial();
    log_set_printer(print_kymo_message);
    stand_in_register_exporters();
    int status = 0;
    struct error *error = dispatch(arguments, &status);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        error = error_errno("cannot write the output");
    if (error) {
        log_message("%s", error->message);
        status = error->status;
        error_free(error);
    }
    return status;
}

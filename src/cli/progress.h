// Shows how far long work has come, if standard error is a terminal.
#pragma once

void progress_show_on_terminal(void);

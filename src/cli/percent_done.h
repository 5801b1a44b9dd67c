// Shows how far long work has come on standard error: in one line that changes on a terminal, and
// else in a new line now and then.
#pragma once

void percent_done_enable(void);
// For good.
void percent_done_disable(void);

// Gives each greenlet a stack of its own. The interpreter does not know of their switches, so they
// are followed through greenlet.settrace. The program's own use of that goes on as if it were
// alone.
#pragma once

// The package may be there now, or be in the middle of its import.
void greenlets_expect(void);
// From now on the calling thread's switches are reported, if the package is there.
void greenlets_follow(void);
// What is known of the calling thread's suspended greenlets no longer holds.
void greenlets_forget(void);

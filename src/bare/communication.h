// The words in which sources, captures and analyses speak of calls that wait for other ranks.
#pragma once
#include "bare/compiler.h"

enum need_kind { NEED_MESSAGE, NEED_RECEIVER, NEED_COLLECTIVE, NEED_KINDS };

#define PEER_ANY (-1)
#define TAG_ANY (-1)

enum {
    GROUP_QUEUES = 1,     // calls return once they are queued on a GPU, so only the counts tell
    GROUP_IS_CHANNEL = 2, // it stands for the messages from one rank to another
    GROUP_IS_WORLD = 4,
    GROUP_IS_UNCOUNTED = 8, // it was made before kymo attached, so the members' counts differ
    GROUP_SENDS = 16,       // into that channel
};

// Messages of one channel have consecutive identities. This, added to one, says "was received".
#define MESSAGE_RECEIVED (UINT64_C(1) << 63)

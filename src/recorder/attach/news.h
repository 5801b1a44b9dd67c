// What `kymo attach` tells its recorder, on the recording's control socket.
#pragma once
#include "recorder/process/ranks.h"

struct attach_news {
    enum { NEWS_RANK, NEWS_FAILURE, NEWS_COMPLETE } kind;
    int pid;
    uint64_t rank, ranks;
    char message[512]; // why the process is not recorded
};

// Takes what has come, without waiting. True if attaching is now complete. `*is_closed` says that
// it is time to detach.
bool attach_news_receive(int fd, struct sink *out, struct processes *processes, struct ranks *ranks,
                         bool *is_closed);

#include "recorder/attach/news.h"

#include <errno.h>

#include "capture/facts.h"

bool attach_news_receive(int fd, struct sink *out, struct processes *processes, struct ranks *ranks,
                         bool *is_closed)
{
    bool is_complete = false;
    struct attach_news news;
    ssize_t size;
    while ((size = recv(fd, &news, sizeof news, MSG_DONTWAIT)) == sizeof news) {
        struct process *process = process_find(processes, news.pid);
        is_complete |= news.kind == NEWS_COMPLETE;
        // A rank that hangs never calls MPI again, so this must count as much as MPI's own word.
        if (news.kind == NEWS_RANK && process)
            ranks_offer(ranks, process, RANK_FROM_MPI, news.rank, news.ranks);
        if (news.kind == NEWS_FAILURE) {
            fact_increase(out->catalog, FACT_PROCESSES_UNSEEN, 1);
            catalog_note(out->catalog, "%s", news.message);
        }
    }
    *is_closed = size >= 0 || errno != EAGAIN;
    return is_complete;
}

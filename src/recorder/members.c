#include "recorder/members.h"

#include <errno.h>
#include <unistd.h>

#include "recorder/processes.h"

// For the node's other ranks to start. Not all of them may be run under kymo.
#define GRACE_NS (2 * NS_PER_S)

void members_admit(struct recorder *recorder, int fd, int rank)
{
    send(fd, &recorder->recording->ticket, sizeof(struct ticket), MSG_NOSIGNAL);
    VEC_PUSH(recorder->members, {fd, rank});
}

void members_hear(struct recorder *recorder)
{
    VEC_EACH (member, recorder->members) {
        struct hello news;
        ssize_t size = 0;
        while (!member->has_ended &&
               (size = recv(member->fd, &news, sizeof news, 0)) == sizeof news &&
               news.kind == MEMBER_STARTED) {
            news.command[sizeof news.command - 1] = '\0';
            process_announce_exec(process_expect(recorder, news.pid, recorder_now_ns(recorder)),
                                  news.command, (enum loadable)news.parent_pid);
        }
        member->has_ended |= size >= 0 || errno != EAGAIN;
    }
}

bool members_are_done(const struct recorder *recorder)
{
    VEC_EACH (member, recorder->members)
        if (!member->has_ended)
            return false;
    return recorder->members.count >= MAX(recorder->recording->members, 1) ||
           recorder_now_ns(recorder) > recorder->time.origin.ns + GRACE_NS;
}

int members_leader(const struct recorder *recorder)
{
    VEC_EACH (member, recorder->members)
        if (member->rank == 0)
            return member->fd;
    return -1;
}

void members_dismiss(struct recorder *recorder)
{
    VEC_EACH (member, recorder->members) {
        if (member->fd >= 0)
            close(member->fd);
        *member = (struct member){-1, member->rank, true};
    }
}

#include "analysis/status/status_tables.h"

#include "analysis/status/state_text.h"

static void put_text_if_any(struct table *table, const char *text)
{
    table_put_text(table, text && *text ? text : NULL);
}

static void put_and_free(struct table *table, char *text)
{
    put_text_if_any(table, text);
    free(text);
}

static void put_site_and_stack(struct table *table, const shown_frame_vec *frames)
{
    put_and_free(table, frames->count ? frame_text(frames_site(frames)) : NULL);
    SCOPED_BUFFER(stack);
    VEC_EACH (frame, *frames) {
        buffer_append(&stack, ";", frame != frames->items);
        buffer_append(&stack, frame->name, strlen(frame->name));
    }
    put_text_if_any(table, buffer_text(&stack));
}

static void put_thread(struct table *table, const struct status_member *member,
                       const shown_frame_vec *frames)
{
    const struct thread_state *thread = member->thread;
    table_put_text(table, member->snapshot->host);
    table_put_number_if(table, thread->ranks, thread->rank);
    table_put_number(table, (uint32_t)thread->pid);
    table_put_number(table, (uint32_t)thread->tid);
    table_put_text(table, thread->name);
    table_put_text(table, state_word(thread));
    put_text_if_any(table, thread->call);
    put_text_if_any(table, thread->object);
    table_put_text(table, thread->kind == WAIT_UNKNOWN ? NULL : wait_kind_name(thread->kind));
    table_put_number_if(table, member_waited_ns(member), member_waited_ns(member));
    put_and_free(table, member_waits_for_text(member));
    put_site_and_stack(table, frames);
    table_put_number(table, (thread->flags & STATE_PROGRESSED) != 0);
    table_put_number(table, member->snapshot->kind == SNAPSHOT_STALE);
}

void status_table(struct table *table, const status_group_vec *groups)
{
    TABLE_COLUMNS(table, {"host", VALUE_TEXT}, {"rank", VALUE_ID}, {"pid", VALUE_ID},
                  {"tid", VALUE_ID}, {"thread", VALUE_TEXT, COLUMN_LABEL}, {"state", VALUE_TEXT},
                  {"call", VALUE_TEXT}, {"object", VALUE_TEXT}, {"kind", VALUE_TEXT},
                  {"since_ns", VALUE_NS}, {"waits_for", VALUE_TEXT},
                  {"site", VALUE_TEXT, COLUMN_LABEL}, {"stack", VALUE_TEXT, COLUMN_MINOR},
                  {"progressed", VALUE_FLAG}, {"stale", VALUE_FLAG}, {"group", VALUE_ID});
    shown_frame_vec own = {0};
    VEC_EACH (group, *groups) {
        VEC_EACH (member, group->members) {
            // Only threads that compute can differ from their group, by a line.
            bool computes = state_computes(member->thread);
            if (computes)
                state_frames(member->snapshot, member->thread, &own);
            table_add_row(table, 0);
            put_thread(table, member, computes ? &own : &group->frames);
            table_put_number(table, (uint64_t)(group - groups->items) + 1);
        }
    }
    VEC_FREE(own);
}

void status_group_table(struct table *table, const status_group_vec *groups, bool names_hosts)
{
    TABLE_COLUMNS(table, {"who", VALUE_TEXT, COLUMN_LABEL}, {"threads", VALUE_COUNT},
                  {"state", VALUE_TEXT}, {"call", VALUE_TEXT, COLUMN_LABEL}, {"since_ns", VALUE_NS},
                  {"waits_for", VALUE_TEXT, COLUMN_LABEL}, {"site", VALUE_TEXT, COLUMN_LABEL},
                  {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (group, *groups) {
        table_add_row(table, 0)->minor = !group->is_major;
        put_and_free(table, group_who_text(group, names_hosts));
        table_put_number(table, group->members.count);
        table_put_text(table, state_word(group->members.items->thread));
        put_and_free(table, group_shared_text(group, member_call_text));
        table_put_number_if(table, group->longest_ns, group->longest_ns);
        put_and_free(table, group_shared_text(group, member_waits_for_text));
        put_site_and_stack(table, &group->frames);
    }
}

/* kymo's version of this header. New programs need no library with <kymo/user.h>. */
#ifndef OMNITRACE_USER_H_
#define OMNITRACE_USER_H_

#include "omnitrace/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For instrumented functions and Python calls: in this thread, and in those that start later. */
int omnitrace_user_start_trace(void);
int omnitrace_user_stop_trace(void);
/* In this thread alone. */
int omnitrace_user_start_thread_trace(void);
int omnitrace_user_stop_thread_trace(void);

int omnitrace_user_push_region(const char *name);
int omnitrace_user_pop_region(const char *name);
int omnitrace_user_progress(const char *name);
int omnitrace_user_push_annotated_region(const char *name, omnitrace_annotation_t *annotations,
                                         size_t count);
int omnitrace_user_pop_annotated_region(const char *name, omnitrace_annotation_t *annotations,
                                        size_t count);
int omnitrace_user_annotated_progress(const char *name, omnitrace_annotation_t *annotations,
                                      size_t count);

/* `previous` may be NULL. */
int omnitrace_user_configure(omnitrace_user_configure_mode_t mode,
                             omnitrace_user_callbacks_t callbacks,
                             omnitrace_user_callbacks_t *previous);
int omnitrace_user_get_callbacks(omnitrace_user_callbacks_t *callbacks);
const char *omnitrace_user_error_string(int error);

#ifdef __cplusplus
}
#endif
#endif

/* kymo's version of this header: the table of callbacks behind the user API, and its results. */
#ifndef OMNITRACE_TYPES_H_
#define OMNITRACE_TYPES_H_

#include "omnitrace/categories.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int (*omnitrace_trace_func_t)(void);
typedef int (*omnitrace_region_func_t)(const char *);
typedef int (*omnitrace_annotated_region_func_t)(const char *, omnitrace_annotation_t *, size_t);

typedef struct omnitrace_user_callbacks {
    omnitrace_trace_func_t start_trace, stop_trace, start_thread_trace, stop_thread_trace;
    omnitrace_region_func_t push_region, pop_region, progress;
    omnitrace_annotated_region_func_t push_annotated_region, pop_annotated_region,
        annotated_progress;
} omnitrace_user_callbacks_t;

#define OMNITRACE_USER_CALLBACKS_INIT                              \
    {                                                              \
        NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL \
    }

typedef enum OMNITRACE_USER_CONFIGURE_MODE {
    OMNITRACE_USER_UNION_CONFIG,     /* takes the callbacks that are not NULL */
    OMNITRACE_USER_REPLACE_CONFIG,   /* takes all */
    OMNITRACE_USER_INTERSECT_CONFIG, /* clears those that differ */
    OMNITRACE_USER_CONFIGURE_MODE_LAST
} omnitrace_user_configure_mode_t;

typedef enum OMNITRACE_USER_ERROR {
    OMNITRACE_USER_SUCCESS,
    OMNITRACE_USER_ERROR_NO_BINDING,
    OMNITRACE_USER_ERROR_BAD_VALUE,
    OMNITRACE_USER_ERROR_INVALID_CATEGORY,
    OMNITRACE_USER_ERROR_INTERNAL,
    OMNITRACE_USER_ERROR_LAST
} omnitrace_user_error_t;

#ifdef __cplusplus
}
#endif
#endif

/* kymo's version of this header: progress points. Each macro brings its own semicolon. */
#ifndef OMNITRACE_CAUSAL_H_
#define OMNITRACE_CAUSAL_H_

#if defined(OMNITRACE_CAUSAL_ENABLED) && !OMNITRACE_CAUSAL_ENABLED
#define OMNITRACE_CAUSAL_CALL_(call, name)
#else
#include "omnitrace/user.h"
#define OMNITRACE_CAUSAL_CALL_(call, name) omnitrace_user_##call(name);
#endif

#define OMNITRACE_CAUSAL_TEXT_(line) #line
#define OMNITRACE_CAUSAL_PLACE_(line) __FILE__ ":" OMNITRACE_CAUSAL_TEXT_(line)

#define OMNITRACE_CAUSAL_PROGRESS \
    OMNITRACE_CAUSAL_CALL_(progress, OMNITRACE_CAUSAL_PLACE_(__LINE__))
#define OMNITRACE_CAUSAL_PROGRESS_NAMED(name) OMNITRACE_CAUSAL_CALL_(progress, name)
#define OMNITRACE_CAUSAL_BEGIN(name) OMNITRACE_CAUSAL_CALL_(push_region, name)
#define OMNITRACE_CAUSAL_END(name) OMNITRACE_CAUSAL_CALL_(pop_region, name)

#endif

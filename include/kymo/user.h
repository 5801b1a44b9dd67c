/* kymo's user API: regions, counters, instants, progress points, links, and start and stop.
 *
 * Include this header and link nothing. Without kymo, each call is one load and one branch.
 * Every function may be called from any thread and from signal handlers. Names and strings are
 * copied, so they need not outlive the call. Define KYMO_DISABLE to compile all of it away. */
#ifndef KYMO_USER_H
#define KYMO_USER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum kymo_type { KYMO_INT, KYMO_UINT, KYMO_DOUBLE, KYMO_POINTER, KYMO_BOOL, KYMO_STRING };

/* Make these with kymo_int(), kymo_string() and their kin. */
struct kymo_annotation {
    const char *name;
    enum kymo_type type;
    union {
        int64_t as_int;
        uint64_t as_uint;
        double as_double;
        const void *as_pointer;
        const char *as_string;
    } value;
};

/* What the agent provides. Members are only ever added at the end. */
struct kymo_api {
    size_t size;
    void (*begin)(const char *name, const struct kymo_annotation *annotations, size_t count);
    void (*end)(const char *name, const struct kymo_annotation *annotations, size_t count);
    void (*instant)(const char *name, const struct kymo_annotation *annotations, size_t count);
    void (*counter)(const char *name, const double *value);
    void (*progress)(const char *name);
    void (*link)(uint64_t id, int is_end);
    void (*set_recording)(int on, int whole_process);
    void (*latency)(const char *name, int is_end);
};

#define KYMO_NOTE_API_SLOT 1

#if defined(KYMO_DISABLE) || !defined(__ELF__) || !defined(__GNUC__)
#define KYMO_CALL_(call)                      \
    do {                                      \
        const struct kymo_api *kymo_api_ = 0; \
        if (kymo_api_)                        \
            kymo_api_->call;                  \
    } while (0)
#define KYMO_PRESENT_ 0
#else
/* One for each executable or library. The agent finds it through the note below and fills it in,
 * which needs no dynamic symbol and so works with any linker and any link options. */
extern const struct kymo_api *volatile kymo_api_slot;
/* NOLINTNEXTLINE(misc-definitions-in-headers) */
__attribute__((weak, used, visibility("hidden"))) const struct kymo_api *volatile kymo_api_slot;
__asm__(".pushsection .note.kymo, \"a\", %note\n"
        ".balign 4\n"
        ".long 5, 4, 1\n"
        ".asciz \"kymo\"\n"
        ".balign 4\n"
        ".long kymo_api_slot - .\n"
        ".popsection");
#define KYMO_CALL_(call)                                  \
    do {                                                  \
        const struct kymo_api *kymo_api_ = kymo_api_slot; \
        if (kymo_api_)                                    \
            kymo_api_->call;                              \
    } while (0)
#define KYMO_PRESENT_ (kymo_api_slot != 0)
#endif

#ifdef __GNUC__
/* Always inlined, so that these never show up as functions of the program. */
#define KYMO_INLINE_ static __inline__ __attribute__((always_inline, unused))
#else
#define KYMO_INLINE_ static inline
#endif

/* Whether kymo is in this process: a reason to skip work that only feeds annotations. */
KYMO_INLINE_ int kymo_present(void)
{
    return KYMO_PRESENT_;
}

#define KYMO_ANNOTATION_(function, c_type, tag, member)                          \
    KYMO_INLINE_ struct kymo_annotation function(const char *name, c_type value) \
    {                                                                            \
        struct kymo_annotation annotation;                                       \
        annotation.name = name;                                                  \
        annotation.type = tag;                                                   \
        annotation.value.member = value;                                         \
        return annotation;                                                       \
    }
KYMO_ANNOTATION_(kymo_int, int64_t, KYMO_INT, as_int)
KYMO_ANNOTATION_(kymo_uint, uint64_t, KYMO_UINT, as_uint)
KYMO_ANNOTATION_(kymo_pointer, const void *, KYMO_POINTER, as_pointer)
KYMO_ANNOTATION_(kymo_bool, int, KYMO_BOOL, as_int)
KYMO_ANNOTATION_(kymo_string, const char *, KYMO_STRING, as_string)
#ifndef KYMO_NO_FLOATING_POINT
KYMO_ANNOTATION_(kymo_double, double, KYMO_DOUBLE, as_double)

KYMO_INLINE_ void kymo_counter(const char *name, double value)
{
    KYMO_CALL_(counter(name, &value));
}
#endif

KYMO_INLINE_ void kymo_region_begin(const char *name)
{
    KYMO_CALL_(begin(name, 0, 0));
}

KYMO_INLINE_ void kymo_region_begin_with(const char *name,
                                         const struct kymo_annotation *annotations, size_t count)
{
    KYMO_CALL_(begin(name, annotations, count));
}

/* Ends this thread's innermost open region of that name, or of any name if `name` is NULL. */
KYMO_INLINE_ void kymo_region_end(const char *name)
{
    KYMO_CALL_(end(name, 0, 0));
}

KYMO_INLINE_ void kymo_region_end_with(const char *name, const struct kymo_annotation *annotations,
                                       size_t count)
{
    KYMO_CALL_(end(name, annotations, count));
}

KYMO_INLINE_ void kymo_instant(const char *name)
{
    KYMO_CALL_(instant(name, 0, 0));
}

KYMO_INLINE_ void kymo_instant_with(const char *name, const struct kymo_annotation *annotations,
                                    size_t count)
{
    KYMO_CALL_(instant(name, annotations, count));
}

/* Marks one finished unit of useful work, such as a request or a time step. */
KYMO_INLINE_ void kymo_progress(const char *name)
{
    KYMO_CALL_(progress(name));
}

/* For kymo causal: a request arrives, or is answered, maybe in another thread or process. A region
 * is a latency point too. */
KYMO_INLINE_ void kymo_latency_begin(const char *name)
{
    KYMO_CALL_(latency(name, 0));
}

KYMO_INLINE_ void kymo_latency_end(const char *name)
{
    KYMO_CALL_(latency(name, 1));
}

/* Draws an arrow from here to the kymo_link_to() with the same id, in any thread or process. */
KYMO_INLINE_ void kymo_link_from(uint64_t id)
{
    KYMO_CALL_(link(id, 0));
}

KYMO_INLINE_ void kymo_link_to(uint64_t id)
{
    KYMO_CALL_(link(id, 1));
}

/* A thread is recorded while both it and its process are started. */
KYMO_INLINE_ void kymo_start(void)
{
    KYMO_CALL_(set_recording(1, 1));
}

KYMO_INLINE_ void kymo_stop(void)
{
    KYMO_CALL_(set_recording(0, 1));
}

KYMO_INLINE_ void kymo_thread_start(void)
{
    KYMO_CALL_(set_recording(1, 0));
}

KYMO_INLINE_ void kymo_thread_stop(void)
{
    KYMO_CALL_(set_recording(0, 0));
}

#ifdef __cplusplus
} /* extern "C" */

#include <initializer_list>

namespace kymo
{
/* A region that lasts as long as the object. Its name must live that long too. */
class region
{
  public:
    explicit region(const char *name, std::initializer_list<kymo_annotation> annotations = {})
        : name_(name)
    {
        kymo_region_begin_with(name, annotations.begin(), annotations.size());
    }
    ~region()
    {
        kymo_region_end(name_);
    }
    region(const region &) = delete;
    region &operator=(const region &) = delete;

  private:
    const char *name_;
};
} /* namespace kymo */

#define KYMO_JOIN_(a, b) a##b
#define KYMO_VARIABLE_(line) KYMO_JOIN_(kymo_region_, line)
#define KYMO_SCOPE(...) ::kymo::region KYMO_VARIABLE_(__LINE__)(__VA_ARGS__)
#endif

#endif

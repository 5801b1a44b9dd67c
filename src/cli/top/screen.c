#include "cli/top/screen.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <dlfcn.h>
#include <locale.h>
#include <signal.h>
#include <wchar.h>

#include "base/vec.h"

// Loaded only here, so that it does not slow every other command's start.
#define CURSES_LIBRARY "libncursesw.so.6"
// clang-format off
#define CURSES_FUNCTIONS(X) \
    X(newterm) X(newwin) X(endwin) X(cbreak) X(noecho) X(keypad) X(nodelay) X(curs_set) X(set_escdelay) \
    X(wgetch) X(werase) X(wattrset) X(mvwaddnwstr) X(wrefresh) X(getmaxx) X(getmaxy)
// clang-format on
// How long after Esc the rest of a key's sequence may come.
#define ESCAPE_DELAY_MS 50

#define CURSES_FIELD(name) __typeof__(&name) name; // NOLINT(bugprone-macro-parentheses)
static struct {
    CURSES_FUNCTIONS(CURSES_FIELD)
} curses;
static WINDOW *window;

typedef VEC(wchar_t) wide_text;

// The handler is reset by then, so the signal does what it would have done.
static void restore_and_end(int number)
{
    curses.endwin();
    raise(number);
}

static void catch_ending_signals(void)
{
    static const int numbers[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,
                                  SIGPIPE, SIGXCPU, SIGSEGV, SIGABRT, SIGBUS,  SIGFPE,  SIGILL};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(
                numbers[i],
                &(struct sigaction){.sa_handler = restore_and_end, .sa_flags = (int)SA_RESETHAND},
                NULL);
    }
}

struct error *screen_open(void)
{
    void *library = dlopen(CURSES_LIBRARY, RTLD_NOW);
    if (!library)
        return error_new("kymo top needs %s; without it, kymo top | cat prints one frame",
                         CURSES_LIBRARY);
#define CURSES_BIND(name) curses.name = dlsym(library, #name);
    CURSES_FUNCTIONS(CURSES_BIND)
    setlocale(LC_CTYPE, "");
    if (!curses.newterm(NULL, stdout, stdin))
        return error_new(
            "TERM names no terminal that is known here; kymo top | cat prints one frame");
    catch_ending_signals();
    window = curses.newwin(0, 0, 0, 0);
    curses.cbreak();
    curses.noecho();
    curses.curs_set(0);
    curses.set_escdelay(ESCAPE_DELAY_MS);
    curses.keypad(window, true);
    curses.nodelay(window, true);
    return NULL;
}

void screen_close(void)
{
    curses.endwin();
}

struct screen_size screen_begin(void)
{
    curses.werase(window);
    return (struct screen_size){.lines = (unsigned)curses.getmaxy(window),
                                .columns = (unsigned)curses.getmaxx(window)};
}

// Appends what fits into `room` columns, with a question mark for all that cannot be printed. Gives
// the columns that it takes.
static int append(wide_text *out, const char *text, int room)
{
    int used = 0;
    for (size_t size; *text; text += size) {
        wchar_t character = 0;
        size = mbrtowc(&character, text, MB_CUR_MAX, &(mbstate_t){0});
        if (size > MB_CUR_MAX || wcwidth(character) < 0) {
            character = L'?';
            size = size > MB_CUR_MAX ? 1 : size;
        }
        if (used + wcwidth(character) > room)
            break;
        used += wcwidth(character);
        VEC_PUSH(*out, character);
    }
    return used;
}

void screen_put(unsigned line, enum line_style style, const char *text, const char *right)
{
    static const attr_t attributes[] = {[STYLE_PLAIN] = A_NORMAL,
                                        [STYLE_BOLD] = A_BOLD,
                                        [STYLE_UNDERLINED] = A_BOLD | A_UNDERLINE,
                                        [STYLE_REVERSED] = A_REVERSE};
    int columns = curses.getmaxx(window), room = columns - (right ? (int)strlen(right) : 0);
    wide_text wide = {0};
    int used = append(&wide, text, room);
    for (; used < room; used++)
        VEC_PUSH(wide, L' ');
    if (right)
        append(&wide, right, columns - used);
    curses.wattrset(window, (int)attributes[style]);
    curses.mvwaddnwstr(window, (int)line, 0, wide.items, (int)wide.count);
    VEC_FREE(wide);
}

void screen_show(void)
{
    curses.wrefresh(window);
}

int screen_read_key(void)
{
    static const int keys[][2] = {
        {ERR, PRESSED_NOTHING},         {KEY_UP, PRESSED_UP},       {KEY_DOWN, PRESSED_DOWN},
        {KEY_LEFT, PRESSED_LEFT},       {KEY_RIGHT, PRESSED_RIGHT}, {KEY_PPAGE, PRESSED_PAGE_UP},
        {KEY_NPAGE, PRESSED_PAGE_DOWN}, {KEY_HOME, PRESSED_HOME},   {KEY_END, PRESSED_END},
        {KEY_BTAB, PRESSED_BACK_TAB},   {KEY_ENTER, '\n'}};
    int key = curses.wgetch(window);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (key == keys[i][0])
            return keys[i][1];
    return key < KEY_MIN ? key : PRESSED_OTHER;
}

#include "settings/config_text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"

// Far above any real config file; it ends the reading of one such as /dev/zero.
#define LARGEST_BYTES (4 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static bool has_utf16_mark(struct bytes content)
{
    return content.size >= 2 &&
           (memcmp(content.data, "\xff\xfe", 2) == 0 || memcmp(content.data, "\xfe\xff", 2) == 0);
}

static bool convert_utf16(struct bytes content, struct buffer *out)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t room = 2 * content.size;
    char *from = (char *)content.data, *to = (char *)buffer_room(out, room);
    if (converter == (iconv_t)-1)
        return false;
    bool is_whole = iconv(converter, &from, &content.size, &to, &room) != SIZE_MAX;
    out->count = (size_t)(to - (char *)out->items);
    iconv_close(converter);
    return is_whole;
}

struct error *config_text_decode(struct bytes content, const char *path, char **text)
{
    SCOPED_BUFFER(plain);
    bool is_whole = true;
    if (has_utf16_mark(content))
        is_whole = convert_utf16(content, &plain);
    else
        buffer_append(&plain, content.data, content.size);
    const char *from = buffer_text(&plain), *end = from + plain.count;
    from += text_after(from, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    char *to = *text = alloc_zeroed(plain.count + 1, 1);
    int line = 1;
    for (bool has_quote = false; *from; from++) {
        // Text that was copied from a web page has no-break spaces between its words.
        if (!has_quote && text_after(from, NO_BREAK_SPACE)) {
            from++;
            *to++ = ' ';
            continue;
        }
        from += from[0] == '\r' && from[1] == '\n';
        *to = (char)(*from == '\r' ? '\n' : *from);
        has_quote = *to != '\n' && (has_quote || *to == '"' || *to == '\'');
        line += *to++ == '\n';
    }
    if (from < end)
        return error_usage("%s:%d: this is not a text file: it holds zero bytes; save it as UTF-8",
                           path, line);
    return is_whole ? NULL : error_usage("%s:%d: this is broken UTF-16", path, line);
}

struct error *config_text_read(const char *path, char **text)
{
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    SCOPED_BUFFER(content);
    ssize_t size = -1;
    while (fd >= 0 && content.count <= LARGEST_BYTES &&
           (size = read(fd, buffer_room(&content, 64 * KIB), 64 * KIB)) > 0)
        content.count += (size_t)size;
    if (size < 0)
        return error_usage("cannot read the config file %s: %s", path, strerror(errno));
    return size ? error_usage("%s is larger than a config file may be (4 MB)", path)
                : config_text_decode(buffer_bytes(&content), path, text);
}

char *text_trimmed(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

struct error *config_text_value(char *rest, char **value)
{
    bool in_quotes = false;
    char quote = rest[strspn(rest, " \t")], *to = rest;
    quote = (char)(quote == '"' || quote == '\'' ? quote : 0);
    for (char *at = rest, before = '=';
         *at && (in_quotes || *at != '#' || !isspace((unsigned char)before)); at++) {
        before = *at;
        in_quotes ^= before == quote;
        if (before != quote)
            *to++ = before;
    }
    *to = '\0';
    *value = text_trimmed(rest);
    return in_quotes ? error_usage("a quote is not closed") : NULL;
}

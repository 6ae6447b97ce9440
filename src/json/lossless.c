#include "json/lossless.h"

#include "base/text.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

/* Every integer with this many digits fits in Jansson's 64 bits. */
#define SMALL_DIGITS_MAX 18

struct scan {
    struct span text;
    size_t at, copied, most_digits;
    struct buffer *out;
};

static char peek(const struct scan *scan, size_t ahead)
{
    if (scan->at + ahead >= scan->text.length)
        return '\0';
    return scan->text.data[scan->at + ahead];
}

/* Copies what was passed over, up to `end`, and goes on copying `skipped` bytes after it. */
static void copy_until(struct scan *scan, size_t end, size_t skipped)
{
    buffer_add(scan->out, (struct span){scan->text.data + scan->copied, end - scan->copied});
    scan->copied = end + skipped;
}

static int32_t parse_hex4(struct span digits)
{
    unsigned char bytes[2];
    if (digits.length < 4 || sodium_hex2bin(bytes, 2, digits.data, 4, NULL, NULL, NULL) < 0)
        return -1;
    return bytes[0] << 8 | bytes[1];
}

/* The value of the \u escape that starts `ahead` bytes on, or -1. */
static int32_t peek_escape(const struct scan *scan, size_t ahead)
{
    if (peek(scan, ahead) != '\\' || peek(scan, ahead + 1) != 'u')
        return -1;
    struct span rest = scan->text;
    span_take(&rest, scan->at + ahead + 2);
    return parse_hex4(rest);
}

static bool needs_escape(uint32_t character)
{
    return character == 0 || character == LOSSLESS_CHARACTER ||
           (character >= 0xD800 && character <= 0xDFFF);
}

static void replace_character(struct scan *scan, size_t length, uint32_t character)
{
    copy_until(scan, scan->at, length);
    lossless_add_character(scan->out, character);
    scan->at += length;
}

static void scan_escape(struct scan *scan)
{
    int32_t unit = peek_escape(scan, 0);
    if (unit >> 10 == 0xD800 >> 10 && peek_escape(scan, 6) >> 10 == 0xDC00 >> 10)
        scan->at += 12;
    else if (unit >= 0 && needs_escape((uint32_t)unit))
        replace_character(scan, 6, (uint32_t)unit);
    else
        scan->at += 2;
}

static void scan_string(struct scan *scan)
{
    scan->at++;
    for (char next; (next = peek(scan, 0)) && next != '"';) {
        if (next == '\\')
            scan_escape(scan);
        else if (next == LOSSLESS_MARK[0] && peek(scan, 1) == LOSSLESS_MARK[1] &&
                 peek(scan, 2) == LOSSLESS_MARK[2])
            replace_character(scan, LOSSLESS_MARK_LENGTH, LOSSLESS_CHARACTER);
        else
            scan->at++;
    }
    scan->at++;
}

static size_t skip_digits(struct scan *scan)
{
    size_t start = scan->at;
    while (isdigit((unsigned char)peek(scan, 0)))
        scan->at++;
    return scan->at - start;
}

static bool skip_one_of(struct scan *scan, const char *characters)
{
    bool found = peek(scan, 0) && strchr(characters, peek(scan, 0));
    scan->at += found;
    return found;
}

/* What is not a well-formed number in the place of a value is left for Jansson to refuse. */
static void scan_number(struct scan *scan)
{
    size_t start = scan->at;
    skip_one_of(scan, "-");
    bool leading_zero = peek(scan, 0) == '0';
    size_t digits = skip_digits(scan), integer_end = scan->at;
    scan->most_digits = MAX(scan->most_digits, digits);
    if (!digits || (leading_zero && digits > 1) || (skip_one_of(scan, ".") && !skip_digits(scan)))
        return;
    if (skip_one_of(scan, "eE")) {
        skip_one_of(scan, "+-");
        if (!skip_digits(scan))
            return;
    }
    size_t end = scan->at;
    while (skip_one_of(scan, " \t\r\n"))
        ;
    if (peek(scan, 0) == ':' || (end == integer_end && digits <= SMALL_DIGITS_MAX))
        return;
    copy_until(scan, start, 0);
    buffer_add_text(scan->out, "\"" LOSSLESS_NUMBER);
    copy_until(scan, end, 0);
    buffer_add_byte(scan->out, '"');
}

int lossless_escape(struct span text, struct buffer *escaped, struct error *err)
{
    struct scan scan = {.text = text, .out = escaped};
    long depth = 0, values = 0;
    if (text.length && memchr(text.data, '\0', text.length))
        return fail_config(err, 0, "JSON holds a raw NUL byte");
    for (char next; (next = peek(&scan, 0));) {
        depth += (next == '[' || next == '{') - (next == ']' || next == '}');
        bool is_empty = peek(&scan, 1) == ']' || peek(&scan, 1) == '}';
        values += next == ',' || ((next == '[' || next == '{') && !is_empty);
        if (depth > JSON_DEPTH_MAX)
            return fail_config(err, 0, "JSON is nested more than %d deep", JSON_DEPTH_MAX);
        if (values > JSON_VALUES_MAX)
            return fail_config(err, 0, "JSON holds more than %d values", JSON_VALUES_MAX);
        if (next == '"')
            scan_string(&scan);
        else if (next == '-' || isdigit((unsigned char)next))
            scan_number(&scan);
        else
            scan.at++;
    }
    if (scan.most_digits > JSON_DIGITS_MAX)
        return fail_config(err, 0, "JSON holds a number of more than %d digits", JSON_DIGITS_MAX);
    if (text.length)
        copy_until(&scan, text.length, 0);
    return 0;
}

void lossless_unescape(struct span escaped, struct buffer *text)
{
    const char *mark;
    while ((mark = memmem(escaped.data, escaped.length, LOSSLESS_MARK, LOSSLESS_MARK_LENGTH))) {
        struct span before = span_take(&escaped, (size_t)(mark - escaped.data));
        span_take(&escaped, LOSSLESS_MARK_LENGTH);
        struct span number;
        if (before.length && escaped.length && escaped.data[0] == '#' &&
            span_split(&escaped, '"', &number)) {
            before.length--; /* the opening quote */
            span_take(&number, 1);
            buffer_add(text, before);
            buffer_add(text, number);
        } else {
            buffer_add(text, before);
            buffer_add_text(text, "\\u");
        }
    }
    buffer_add(text, escaped);
}

void lossless_add_character(struct buffer *content, uint32_t character)
{
    if (needs_escape(character))
        buffer_add_format(content, LOSSLESS_MARK "%04x", character);
    else
        text_add_character(content, character);
}

uint32_t lossless_next_character(struct span *content)
{
    int32_t character = text_next(content);
    if (character == LOSSLESS_CHARACTER)
        character = parse_hex4(span_take(content, 4));
    return character < 0 ? TEXT_REPLACEMENT : (uint32_t)character;
}

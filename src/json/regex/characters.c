/* The parts of a pattern that match one character. */
#include "json/lossless.h"
#include "json/regex/reader.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define CHARACTER_MAX 0x10FFFF
#define CASELESS_CHARACTERS_MAX (32 * CHARACTER_MAX)
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define ANY "[\\d\\D]"
#define NONE "[^\\d\\D]"
#define SET (-2) /* in place of a character */

struct range {
    uint32_t first, last;
};

static const struct range digits[] = {{'0', '9'}};
static const struct range word_characters[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
/* The long s and the Kelvin sign are cases of "s" and "k". */
static const struct range caseless_word_characters[] = {
    {'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0x17F, 0x17F}, {0x212A, 0x212A}};
static const struct range spaces[] = {
    {'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
    {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF},
};

bool pattern_is_next(const struct pattern_reader *reader, const char *set)
{
    return reader->rest.length && strchr(set, reader->rest.data[0]);
}

bool pattern_take(struct pattern_reader *reader, const char *text)
{
    struct span rest = reader->rest;
    if (!span_equals(span_take(&rest, strlen(text)), text))
        return false;
    reader->rest = rest;
    return true;
}

static unsigned digit_value(char digit)
{
    static const char all[] = "0123456789abcdef";
    return (unsigned)(strchrnul(all, tolower((unsigned char)digit)) - all);
}

bool pattern_take_number(struct pattern_reader *reader, unsigned base, size_t least, size_t most,
                         uint32_t *number)
{
    const struct span *rest = &reader->rest;
    uint64_t value = 0;
    size_t count = 0;
    for (; count < MIN(most, rest->length) && digit_value(rest->data[count]) < base; count++)
        value = MIN(value * base + digit_value(rest->data[count]), INT32_MAX);
    if (count < least)
        return false;
    span_take(&reader->rest, count);
    *number = (uint32_t)value;
    return true;
}

/* Two escapes that are the halves of a surrogate pair stand for one character. */
static uint32_t join_surrogates(struct pattern_reader *reader, uint32_t high)
{
    struct pattern_reader ahead = *reader;
    uint32_t low;
    if (high >> 10 != 0xD800 >> 10 || !pattern_take(&ahead, "\\u") ||
        !pattern_take_number(&ahead, 16, 4, 4, &low) || low >> 10 != 0xDC00 >> 10)
        return high;
    reader->rest = ahead.rest;
    return 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
}

static int32_t take_code(struct pattern_reader *reader, char letter, size_t length)
{
    uint32_t code;
    bool is_braced = pattern_take(reader, "{");
    if (!pattern_take_number(reader, 16, is_braced ? 1 : length, is_braced ? SIZE_MAX : length,
                             &code) ||
        (is_braced && !pattern_take(reader, "}")) || code > CHARACTER_MAX)
        return fail_config(reader->err, 0, "\\%c needs the hex digits of a character", letter);
    return (int32_t)(letter == 'u' && !is_braced ? join_surrogates(reader, code) : code);
}

int32_t pattern_take_character(struct pattern_reader *reader)
{
    static const char names[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    uint32_t code;
    bool is_escaped = pattern_take(reader, "\\");
    if (!reader->rest.length)
        return fail_config(reader->err, 0, "it ends too early");
    if (!is_escaped || !pattern_is_next(reader, LETTERS "0123456789"))
        return (int32_t)lossless_next_character(&reader->rest);
    char letter = span_take(&reader->rest, 1).data[0];
    if (strchr(names, letter))
        return controls[strchr(names, letter) - names];
    if (letter == 'x' || letter == 'u' || letter == 'U')
        return take_code(reader, letter, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    if (letter == 'c' && pattern_is_next(reader, LETTERS))
        return span_take(&reader->rest, 1).data[0] % 32;
    if (letter == '0' && pattern_take_number(reader, 8, 0, 2, &code))
        return (int32_t)code;
    return fail_config(reader->err, 0, "\\%c is not an escape here", letter);
}

static void add_range(struct pattern_reader *reader, uint32_t first, uint32_t last)
{
    buffer_add_format(reader->out, "\\x{%x}", first);
    if (last != first)
        buffer_add_format(reader->out, "-\\x{%x}", last);
    if (reader->flags & PATTERN_CASELESS)
        reader->caseless_characters += last - first;
}

static void add_ranges(struct pattern_reader *reader, const struct range *ranges, size_t count,
                       bool is_negated)
{
    for (size_t i = 0; i < count; i++) {
        if (is_negated)
            add_range(reader, i ? ranges[i - 1].last + 1 : 0, ranges[i].first - 1);
        else
            add_range(reader, ranges[i].first, ranges[i].last);
    }
    if (is_negated)
        add_range(reader, ranges[count - 1].last + 1, CHARACTER_MAX);
}

/* Go and Rust take "\pL" for "\p{L}". */
static int translate_property(struct pattern_reader *reader, bool is_negated)
{
    struct span name;
    if (pattern_is_next(reader, LETTERS))
        name = span_take(&reader->rest, 1);
    else if (!pattern_take(reader, "{") || !span_split(&reader->rest, '}', &name))
        return fail_config(reader->err, 0, "\\p needs a property, as in \\p{Letter}");
    return pattern_add_property(name, is_negated, reader->out, reader->err);
}

static bool is_set_next(const struct pattern_reader *reader)
{
    struct pattern_reader ahead = *reader;
    return pattern_take(&ahead, "\\") && pattern_is_next(&ahead, "dDsSwWpP");
}

/* As members of a class. */
static int translate_set(struct pattern_reader *reader)
{
    unsigned char letter = (unsigned char)span_take(&reader->rest, 2).data[1];
    bool is_negated = isupper(letter);
    if (tolower(letter) == 'p')
        return translate_property(reader, is_negated);
    if (tolower(letter) == 'd')
        add_ranges(reader, digits, COUNT(digits), is_negated);
    else if (tolower(letter) == 's')
        add_ranges(reader, spaces, COUNT(spaces), is_negated);
    else if (reader->flags & PATTERN_CASELESS)
        add_ranges(reader, caseless_word_characters, COUNT(caseless_word_characters), is_negated);
    else
        add_ranges(reader, word_characters, COUNT(word_characters), is_negated);
    return 0;
}

/* Returns a character, which it has not added, or SET, which it has, or -1. */
static int32_t take_member(struct pattern_reader *reader)
{
    if (is_set_next(reader))
        return translate_set(reader) < 0 ? -1 : SET;
    reader->has_unclear_class |= pattern_is_next(reader, "[");
    return pattern_take(reader, "\\b") ? '\b' : pattern_take_character(reader);
}

static bool take_range_dash(struct pattern_reader *reader)
{
    struct pattern_reader ahead = *reader;
    return !pattern_take(&ahead, "-]") && pattern_take(reader, "-");
}

/* A dash beside a set, as in "[\w-.]", is itself in every dialect that allows it. */
static int translate_members(struct pattern_reader *reader)
{
    int32_t first = take_member(reader);
    bool has_dash = first != -1 && take_range_dash(reader);
    int32_t last = has_dash ? take_member(reader) : first;
    if (last == -1)
        return -1;
    if (first != SET && last != SET) {
        if (first > last)
            return fail_config(reader->err, 0, "a range ends before it starts");
        add_range(reader, (uint32_t)first, (uint32_t)last);
        return 0;
    }
    if (has_dash)
        add_range(reader, '-', '-');
    if (first != last)
        add_range(reader, (uint32_t)MAX(first, last), (uint32_t)MAX(first, last));
    return 0;
}

static int translate_class(struct pattern_reader *reader)
{
    bool is_negated = pattern_take(reader, "^");
    if (pattern_take(reader, "]")) {
        reader->has_unclear_class = true;
        buffer_add_text(reader->out, is_negated ? ANY : NONE);
        return 0;
    }
    buffer_add_text(reader->out, is_negated ? "[^" : "[");
    while (!pattern_take(reader, "]")) {
        if (!reader->rest.length)
            return fail_config(reader->err, 0, "a [ is not closed");
        if (translate_members(reader) < 0)
            return -1;
    }
    buffer_add_byte(reader->out, ']');
    return 0;
}

/* Alone, PCRE2's own "\d" and "\w" are the same, and take far less room than a class. */
static int translate_lone_set(struct pattern_reader *reader)
{
    if (strchr("dDwW", reader->rest.data[1])) {
        buffer_add(reader->out, span_take(&reader->rest, 2));
        return 0;
    }
    buffer_add_byte(reader->out, '[');
    int status = translate_set(reader);
    buffer_add_byte(reader->out, ']');
    return status;
}

static int translate_literal(struct pattern_reader *reader)
{
    if (reader->has_unclear_class && pattern_is_next(reader, "]"))
        return fail_config(reader->err, 0,
                           "a ] closes no class (there are no classes such as [:alpha:], and a "
                           "bracket within a class needs a backslash)");
    int32_t character = pattern_take_character(reader);
    if (character < 0)
        return -1;
    add_range(reader, (uint32_t)character, (uint32_t)character);
    return 0;
}

int pattern_translate_character(struct pattern_reader *reader)
{
    if (pattern_take(reader, ".")) {
        buffer_add_text(reader->out, reader->flags & PATTERN_DOT_ALL ? ANY : PATTERN_WITHIN_LINE);
        return 0;
    }
    int status = pattern_take(reader, "[") ? translate_class(reader)
                 : is_set_next(reader)     ? translate_lone_set(reader)
                                           : translate_literal(reader);
    if (status == 0 && reader->caseless_characters > CASELESS_CHARACTERS_MAX)
        return fail_config(reader->err, 0, "its classes are too large for (?i)");
    return status;
}

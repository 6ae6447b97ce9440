#include "base/units.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"
#define NO_BREAK_SPACE "\xC2\xA0"

struct unit {
    const char *spellings[7];
    double factor;
};

static const struct unit sizes[] = {
    {{"", "b", "byte", "bytes"}, 1},    {{"k", "kb", "ki", "kib"}, 0x1p10},
    {{"m", "mb", "mi", "mib"}, 0x1p20}, {{"g", "gb", "gi", "gib"}, 0x1p30},
    {{"t", "tb", "ti", "tib"}, 0x1p40},
};

static const struct unit times[] = {
    {{"ms"}, 0.001},
    {{"", "s", "sec", "secs", "second", "seconds"}, 1},
    {{"m", "min", "mins", "minute", "minutes"}, 60},
    {{"h", "hour", "hours"}, 3600},
};

/* Pasted text brings no-break spaces, and a variable that was read from a file its line end. */
static const char *skip_space(const char *text)
{
    for (text += strspn(text, SPACES); strncmp(text, NO_BREAK_SPACE, 2) == 0;)
        text += 2 + strspn(text + 2, SPACES);
    return text;
}

static bool parse(const char *text, const struct unit *units, size_t count, double *value)
{
    text = skip_space(text);
    char *end;
    double number = strtod(text, &end);
    /* strtod also takes "inf", "nan" and hexadecimal. */
    if (end == text || (size_t)(end - text) > strspn(text, "0123456789.eE+-"))
        return false;
    const char *unit = skip_space(end);
    for (size_t i = 0; i < count; i++) {
        for (const char *const *spelling = units[i].spellings; *spelling; spelling++) {
            size_t length = strlen(*spelling);
            if (strncasecmp(unit, *spelling, length) == 0 && !*skip_space(unit + length)) {
                *value = number * units[i].factor;
                return true;
            }
        }
    }
    return false;
}

bool units_parse_bytes(const char *text, double *bytes)
{
    return parse(text, sizes, COUNT(sizes), bytes);
}

bool units_parse_seconds(const char *text, double *seconds)
{
    return parse(text, times, COUNT(times), seconds);
}

bool units_parse_number(const char *text, double *number)
{
    return parse(text, &(struct unit){{""}, 1}, 1, number);
}

struct size_text units_format_bytes(uint64_t bytes)
{
    static const char *const names[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT(names); unit++)
        amount /= 1024;
    struct size_text result;
    snprintf(result.text, sizeof result.text, "%.4g %s", amount, names[unit]);
    return result;
}

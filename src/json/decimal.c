#include "json/decimal.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define EXPONENT_MAX 1000000000000LL
#define ZEROS_SPELLED_MAX 64

/* The number DIGITS * 10^exponent. No zero starts or ends the digits, so zero itself has none. */
struct decimal {
    int sign;
    struct buffer digits;
    long long exponent;
};

static void decimal_free(struct decimal *decimal)
{
    buffer_free(&decimal->digits);
}
#define scoped_decimal scoped(decimal_free) struct decimal

static const char *skip_digits(const char *text)
{
    return text + strspn(text, "0123456789");
}

static bool is_well_formed(const char *text)
{
    const char *start = text + (*text == '-' || *text == '+'), *end = skip_digits(start);
    if (end > start && *end == '.')
        end = skip_digits(end + 1);
    if (end == start || tolower((unsigned char)*end) != 'e')
        return end > start && !*end;
    start = end + 1 + (end[1] == '-' || end[1] == '+');
    return *start && !*skip_digits(start);
}

static struct decimal parse(const char *text)
{
    size_t length = strcspn(text, "eE"), point = strcspn(text, ".eE");
    struct decimal decimal = {.sign = *text == '-' ? -1 : 1};
    long long exponent = text[length] ? strtoll(text + length + 1, NULL, 10) : 0;
    size_t first = strcspn(text, "123456789eE"), end = length;
    while (end > first && !strchr("123456789", text[end - 1]))
        end--;
    if (first == end)
        return (struct decimal){0};
    for (size_t i = first; i < end; i++) {
        if (i != point)
            buffer_add_byte(&decimal.digits, text[i]);
    }
    decimal.exponent = MAX(-EXPONENT_MAX, MIN(exponent, EXPONENT_MAX)) + (long long)point -
                       (long long)end + (end > point);
    return decimal;
}

static struct decimal decimal_of(const json_t *number)
{
    if (json_is_object(number))
        return parse(value_text(json_object_get(number, "data")));
    scoped_buffer text = {0};
    value_dump(number, &text);
    return parse(buffer_data(&text));
}

json_t *decimal_from_text(const json_t *string)
{
    if (!is_well_formed(value_text(string)))
        return NULL;
    return json_pack("{ss sO}", "$cloche", "decimal", "data", string);
}

bool decimal_is(const json_t *value)
{
    return value_is(json_object_get(value, "$cloche"), "decimal") && json_object_size(value) == 2 &&
           is_well_formed(value_text(json_object_get(value, "data")));
}

json_t *decimal_replace_with_text(json_t *value)
{
    if (decimal_is(value))
        return json_incref(json_object_get(value, "data"));
    json_t *copy = NULL, *part;
    for (size_t i = 0; (part = json_array_get(value, i)); i++) {
        scoped_json plain = decimal_replace_with_text(part);
        if (plain != part)
            json_array_set(copy = copy ?: json_copy(value), i, plain);
    }
    const char *key;
    json_object_foreach (value, key, part) {
        scoped_json plain = decimal_replace_with_text(part);
        if (plain != part)
            json_object_set(copy = copy ?: json_copy(value), key, plain);
    }
    return copy ?: json_incref(value);
}

/* How many digits it has before the point; below one, zero or fewer. */
static long long magnitude(const struct decimal *decimal)
{
    return (long long)decimal->digits.length + decimal->exponent;
}

int decimal_compare(const json_t *a, const json_t *b)
{
    scoped_decimal x = decimal_of(a);
    scoped_decimal y = decimal_of(b);
    if (x.sign != y.sign)
        return x.sign - y.sign;
    if (magnitude(&x) != magnitude(&y))
        return magnitude(&x) > magnitude(&y) ? x.sign : -x.sign;
    int order = strcmp(buffer_data(&x.digits), buffer_data(&y.digits));
    return x.sign * ((order > 0) - (order < 0));
}

bool decimal_is_whole(const json_t *number)
{
    scoped_decimal decimal = decimal_of(number);
    return decimal.exponent >= 0;
}

bool decimal_is_multiple(const json_t *number, const json_t *divisor)
{
    scoped_decimal x = decimal_of(number);
    scoped_decimal y = decimal_of(divisor);
    if (!x.sign || x.exponent < y.exponent || y.digits.length > DBL_DECIMAL_DIG)
        return !x.sign;
    uint64_t rest = 0, modulus = strtoull(buffer_data(&y.digits), NULL, 10);
    for (const char *digit = buffer_data(&x.digits); *digit; digit++)
        rest = (rest * 10 + (uint64_t)(*digit - '0')) % modulus;
    /* The modulus has fewer twos and fives than this, so further zeros change nothing. */
    for (long long zeros = MIN(x.exponent - y.exponent, ZEROS_SPELLED_MAX); zeros; zeros--)
        rest = rest * 10 % modulus;
    return rest == 0;
}

void decimal_add_canonical(const json_t *number, struct buffer *out)
{
    scoped_decimal decimal = decimal_of(number);
    const char *sign = decimal.sign < 0 ? "-" : "", *digits = buffer_data(&decimal.digits);
    scoped_string exact = string_format("%s%se%lld", sign, digits, decimal.exponent);
    if (decimal.exponent >= 0 && decimal.exponent <= ZEROS_SPELLED_MAX)
        buffer_add_format(out, "%s%s%.*d", sign, digits, (int)decimal.exponent + !decimal.sign, 0);
    else if (decimal.digits.length <= DBL_DIG && llabs(decimal.exponent) <= ZEROS_SPELLED_MAX)
        buffer_add_format(out, "%.17g", strtod(exact, NULL)); /* no other has that double */
    else
        buffer_add_format(out, "D%s", exact);
}

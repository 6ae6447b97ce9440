#include "json/canonical.h"

#include "json/decimal.h"

#include <float.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

bool canonical_is_whole(const json_t *number)
{
    if (decimal_is(number))
        return decimal_is_whole(number);
    double value = value_number(number);
    return value_type(number) == VALUE_INTEGER || (isfinite(value) && floor(value) == value);
}

static void add_number(const json_t *number, struct buffer *out)
{
    double value = value_number(number);
    if (value == 0)
        buffer_add_byte(out, '0');
    else if (json_is_integer(number))
        buffer_add_format(out, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
    else if (value_type(number) == VALUE_INTEGER)
        value_dump(number, out);
    else
        buffer_add_format(out, canonical_is_whole(number) ? "%.0f" : "%.17g", value);
}

static void add_string(const char *text, struct buffer *out)
{
    buffer_add_byte(out, '"');
    buffer_add(out, (struct span){text, strlen(text) + 1});
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void add_object(const json_t *object, struct buffer *out)
{
    const char **keys = memory_resize(NULL, json_object_size(object) + 1, sizeof *keys), *key;
    const json_t *unused;
    size_t count = 0;
    json_object_foreach ((json_t *)object, key, unused)
        keys[count++] = key;
    qsort(keys, count, sizeof *keys, compare_keys);
    buffer_add_byte(out, '{');
    for (size_t i = 0; i < count; i++) {
        add_string(keys[i], out);
        canonical_add(json_object_get(object, keys[i]), out);
    }
    free(keys);
}

void canonical_add(const json_t *value, struct buffer *out)
{
    switch (value_type(value)) {
    case VALUE_OBJECT:
        (decimal_is(value) ? decimal_add_canonical : add_object)(value, out);
        break;
    case VALUE_ARRAY:
        buffer_add_byte(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++)
            canonical_add(json_array_get(value, i), out);
        break;
    case VALUE_STRING:
        add_string(json_string_value(value), out);
        break;
    case VALUE_INTEGER:
    case VALUE_NUMBER:
        add_number(value, out);
        break;
    default:
        buffer_add_byte(out, json_is_true(value) ? 'T' : json_is_false(value) ? 'F' : 'N');
    }
    buffer_add_byte(out, ';');
}

bool canonical_equal(const json_t *a, const json_t *b)
{
    if (!a || !b)
        return a == b;
    scoped_buffer first = {0};
    scoped_buffer second = {0};
    canonical_add(a, &first);
    canonical_add(b, &second);
    return first.length == second.length &&
           memcmp(buffer_data(&first), buffer_data(&second), first.length) == 0;
}

int canonical_compare_numbers(const json_t *a, const json_t *b)
{
    if (decimal_is(a))
        return decimal_compare(a, b);
    double x = value_number(a), y = value_number(b);
    if (x != y || fabs(x) < 0x1p53 || !canonical_is_whole(a) || !canonical_is_whole(b))
        return (x > y) - (x < y);
    /* They round to one double, so they have one sign, and their digits must decide. */
    scoped_buffer first = {0};
    scoped_buffer second = {0};
    add_number(a, &first);
    add_number(b, &second);
    int order = first.length == second.length  ? strcmp(buffer_data(&first), buffer_data(&second))
                : first.length > second.length ? 1
                                               : -1;
    return x < 0 ? -order : order;
}

bool canonical_is_multiple(const json_t *number, const json_t *divisor)
{
    if (decimal_is(number))
        return decimal_is_multiple(number, divisor);
    if (json_is_integer(divisor) && canonical_is_whole(number)) {
        scoped_buffer digits = {0};
        add_number(number, &digits);
        uint64_t rest = 0, modulus = (uint64_t)json_integer_value(divisor); /* below 10^18 */
        for (const char *digit = buffer_data(&digits); *digit; digit++)
            rest = *digit == '-' ? 0 : (rest * 10 + (uint64_t)(*digit - '0')) % modulus;
        return rest == 0;
    }
    /* 0.3 is a multiple of 0.1, though their doubles are not quite. */
    double quotient = value_number(number) / value_number(divisor);
    return fabs(quotient - round(quotient)) <= 4 * DBL_EPSILON * fabs(quotient);
}

struct digest digest_of(struct span bytes)
{
    struct digest digest;
    crypto_generichash(digest.bytes, sizeof digest.bytes, (const unsigned char *)bytes.data,
                       bytes.length, NULL, 0);
    return digest;
}

struct digest_text digest_hex(struct digest digest)
{
    struct digest_text hex;
    sodium_bin2hex(hex.text, sizeof hex.text, digest.bytes, sizeof digest.bytes);
    return hex;
}

bool digest_equals(struct digest a, struct digest b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

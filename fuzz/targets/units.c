/* A size, a time or a number, as a person types it. */
#include "harness.h"

#include "base/units.h"
#include "json/read.h"

#include <math.h>

void fuzz(struct span input)
{
    scoped_string text = span_copy(input);
    scoped_json value = value_from_text(span_of(text));
    struct error err;
    double number, other;
    uint64_t amount;
    if (units_parse_number(text, &number)) {
        require(units_parse_bytes(text, &other) && other == number);
        require(units_parse_seconds(text, &other) && other == number);
    }
    if (read_size(value, 1, &amount, &err) == 0) {
        require(amount >= 1 && units_parse_bytes(units_format_bytes(amount).text, &other));
        require(fabs(other - (double)amount) <= (double)amount / 1000);
    }
    if (read_duration(value, &amount, &err) == 0)
        require(amount >= 1 && amount <= 366ULL * 24 * 3600 * 1000);
    if (read_count(value, 1, 1000, &amount, &err) == 0)
        require(amount >= 1 && amount <= 1000 && (double)amount == number);
}

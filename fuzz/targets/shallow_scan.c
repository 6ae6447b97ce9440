/* A message that is only scanned. If it can be parsed, the scan agrees with its top level. */
#include "harness.h"

#include "json/shallow_scan.h"

static json_t *scan_of(struct span input, size_t piece)
{
    struct shallow_scan scan = {0};
    while (input.length)
        shallow_scan_add(&scan, span_take(&input, piece));
    return shallow_scan_finish(&scan);
}

void fuzz(struct span input)
{
    scoped_json scan = scan_of(input, input.length);
    scoped_json in_pieces = scan_of(input, 1);
    scoped_json whole = parsed(input);
    require(scan ? json_is_object(scan) && json_equal(scan, in_pieces) : !in_pieces);
    if (!json_is_object(whole) || (!scan && input.length > 256)) /* a key may be too long */
        return;
    require(scan && json_object_size(scan) == json_object_size(whole));
    const char *key;
    const json_t *member;
    json_object_foreach (whole, key, member) {
        const json_t *kept = json_object_get(scan, key);
        bool may_go = json_is_object(member) || json_is_array(member) ||
                      (value_type(member) == VALUE_STRING && input.length > 256);
        require(json_equal(kept, member) || (may_go && value_number(kept) == 0));
    }
}

/* Any text, through json/lossless.h. Jansson by itself must agree on all that it can hold. */
#include "harness.h"

#include "json/canonical.h"

static json_t *parse_unescaped(struct span text, json_error_t *problem)
{
    size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    return json_loadb(text.data, text.length, flags, problem);
}

static bool needs_lossless_escapes(const json_error_t *problem)
{
    return json_error_code(problem) == json_error_numeric_overflow ||
           json_error_code(problem) == json_error_null_byte_in_key ||
           strstr(problem->text, "invalid Unicode");
}

static void check_canonical(const json_t *value)
{
    scoped_buffer first = {0};
    scoped_buffer second = {0};
    char *sorted = json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS);
    scoped_json reordered = json_loads(sorted, JSON_DECODE_ANY, NULL);
    free(sorted);
    canonical_add(value, &first);
    canonical_add(reordered, &second);
    require(same_buffers(&first, &second));
}

void fuzz(struct span input)
{
    struct error err;
    json_error_t problem;
    scoped_json ours = value_parse(input, &err);
    scoped_json theirs = parse_unescaped(input, &problem);
    if (!ours) {
        require(!theirs || strstr(err.message, "nested") || strstr(err.message, "raw NUL"));
        return;
    }
    require(theirs || needs_lossless_escapes(&problem));
    require_writable(ours);
    check_canonical(ours);
    scoped_buffer text = {0};
    value_dump(ours, &text);
    scoped_json again = parse_unescaped(buffer_span(&text), &problem);
    require(!theirs || json_equal(theirs, again));
    scoped_string preview = value_preview(ours);
    scoped_json is_utf8 = json_string(preview);
    require(is_utf8);
}

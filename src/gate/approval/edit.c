#include "gate/approval/edit.h"

#include "gate/redact.h"
#include "json/canonical.h"
#include "json/decimal.h"

/* A longer value is kept as its start, since an edit goes into the journal and to the program. */
#define VALUE_KEPT_MAX (4 * KIB)
#define CHANGES_SHOWN 8

static bool is_map(const json_t *value)
{
    return json_is_object(value) && !json_object_get(value, "$cloche");
}

json_t *edit_merge(json_t *given, const json_t *bound, json_t *wanted)
{
    if (!is_map(given) || !is_map(bound) || !is_map(wanted))
        return json_incref(wanted);
    json_t *merged = json_copy(given), *part;
    const char *key;
    json_object_foreach ((json_t *)bound, key, part) {
        if (!json_object_get(wanted, key))
            json_object_del(merged, key);
    }
    json_object_foreach (wanted, key, part) {
        const json_t *before = json_object_get(bound, key);
        if (!canonical_equal(before, part))
            json_object_set_new(merged, key, edit_merge(json_object_get(given, key), before, part));
    }
    return merged;
}

/* A bound decimal is shown as text. */
static json_t *as_number(const json_t *value)
{
    enum value_type type = value_type(value);
    return type == VALUE_INTEGER || type == VALUE_NUMBER ? json_incref((json_t *)value)
                                                         : decimal_from_text(value);
}

static bool is_another_number(const json_t *wanted, const json_t *rebound)
{
    scoped_json asked = as_number(wanted);
    scoped_json got = as_number(rebound);
    return asked && got && !canonical_equal(asked, got);
}

int edit_check(const json_t *merged, const json_t *bound, const json_t *wanted,
               const json_t *rebound, struct error *err)
{
    if (!wanted)
        return 0;
    if (is_map(merged) && is_map(wanted)) {
        const char *key;
        const json_t *part;
        json_object_foreach ((json_t *)merged, key, part) {
            if (edit_check(part, json_object_get(bound, key), json_object_get(wanted, key),
                           json_object_get(rebound, key), err) < 0)
                return fail_within(err, "%.100s", key);
        }
        return 0;
    }
    if (is_map(json_array_get(merged, 0)) && json_array_size(merged) == json_array_size(wanted)) {
        for (size_t i = 0; i < json_array_size(merged); i++) {
            if (edit_check(json_array_get(merged, i), json_array_get(bound, i),
                           json_array_get(wanted, i), json_array_get(rebound, i), err) < 0)
                return -1;
        }
        return 0;
    }
    if (canonical_equal(bound, wanted) ? canonical_equal(wanted, rebound)
                                       : !is_another_number(wanted, rebound))
        return 0;
    return fail_config(err, 0, "the tool's validators make another value of it");
}

/* Returns whether the value is kept whole. */
static bool set_side(json_t *change, const char *side, json_t *value)
{
    scoped_buffer text = {0};
    value_dump(value, &text);
    scoped_string start = text.length > VALUE_KEPT_MAX ? value_preview(value) : NULL;
    if (value)
        json_object_set_new(change, side,
                            start ? value_from_text(span_of(start)) : json_incref(value));
    else
        json_object_del(change, side);
    return !start;
}

static void record_one(json_t *edit, const char *key, json_t *shown_before, json_t *shown_after)
{
    json_t *change = json_object_get(edit, key);
    if (!change) {
        json_object_set_new(edit, key, change = json_object());
        set_side(change, "from", json_object_get(shown_before, key));
    }
    if (!set_side(change, "to", json_object_get(shown_after, key)))
        json_object_set(change, "abridged", json_true());
}

void edit_record(json_t *edit, const json_t *bound, const json_t *wanted, json_t *shown_before,
                 json_t *shown_after)
{
    scoped_json names = json_copy((json_t *)bound);
    json_object_update(names, (json_t *)wanted);
    const char *key;
    const json_t *unused;
    json_object_foreach (names, key, unused) {
        const json_t *asked = json_object_get(wanted, key);
        /* One that is left out comes back as its default, which it may have been. */
        if (asked ? !canonical_equal(json_object_get(bound, key), asked)
                  : !canonical_equal(json_object_get(shown_before, key),
                                     json_object_get(shown_after, key)))
            record_one(edit, key, shown_before, shown_after);
    }
}

void edit_hide_hook(json_t *edit, json_t *before_hook, const json_t *after_hook)
{
    const char *key;
    json_t *change;
    json_object_foreach (edit, key, change) {
        json_t *own = json_object_get(before_hook, key), *now = json_object_get(change, "to");
        if (canonical_equal(own, json_object_get(after_hook, key)))
            continue;
        set_side(change, "from", own);
        if (is_map(now) || json_is_array(now)) /* which may still hold the hook's part */
            json_object_update_new(change, json_pack("{ss sb}", "to", REDACTED, "abridged", true));
    }
}

bool edit_is_whole(const json_t *edit)
{
    const char *key;
    const json_t *change;
    json_object_foreach ((json_t *)edit, key, change) {
        if (json_object_get(change, "abridged"))
            return false;
    }
    return true;
}

json_t *edit_apply(json_t *args, const json_t *edit)
{
    json_t *edited = json_copy(args);
    const char *key;
    const json_t *change;
    json_object_foreach ((json_t *)edit, key, change) {
        json_t *after = json_object_get(change, "to");
        if (after)
            json_object_set(edited, key, after);
        else
            json_object_del(edited, key);
    }
    return edited;
}

static void add_side(struct buffer *out, const char *word, const json_t *value)
{
    scoped_string text = value ? value_preview(value) : string_copy("nothing");
    buffer_add_format(out, " %s %s", word, text);
}

void edit_add_text(const json_t *edit, struct buffer *out)
{
    size_t count = 0;
    const char *key;
    const json_t *change;
    json_object_foreach ((json_t *)edit, key, change) {
        if (count == CHANGES_SHOWN) {
            buffer_add_text(out, " and more");
            break;
        }
        scoped_json name = json_string(key);
        buffer_add_text(out, count++ ? ", " : "");
        value_add_text(name, out);
        add_side(out, "from", json_object_get(change, "from"));
        add_side(out, "to", json_object_get(change, "to"));
    }
}

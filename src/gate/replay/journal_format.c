/* A saved journal is a line of JSON, with "version", "run", "origin" and "used", and then records.
 * Numbers are little-endian u32, and a field is its length and its bytes.
 *
 * In version 2 a record is an effect's number, state and flags, its two digests, and the fields of
 * `enum field`. One with a number that has been seen replaces the earlier record. So a journal can
 * be kept up to date by adding to its end, and is whole after any record.
 *
 * In version 1 it is the digest of the arguments as given, the state, and the answer as a field. */
#include "gate/replay/journal.h"

#include <stdio.h>
#include <string.h>

#define JOURNAL_VERSION 2

enum field {
    FIELD_TOOL,
    FIELD_FINGERPRINTS,
    FIELD_SENT,
    FIELD_EDIT,
    FIELD_ANSWER,
    FIELD_USED, /* replaces the first line's, unless it is empty */
    FIELD_COUNT,
};

static struct span bytes_of(const struct digest *digest)
{
    return (struct span){(const char *)digest->bytes, sizeof digest->bytes};
}

static void write_effect(const struct effect *effect, uint32_t number, struct span used,
                         struct buffer *out)
{
    const struct fingerprints *set = &effect->fingerprints;
    const struct span fields[FIELD_COUNT] = {
        span_of(effect->tool),        {(const char *)set->items, set->count * sizeof *set->items},
        buffer_span(&effect->sent),   buffer_span(&effect->edit),
        buffer_span(&effect->answer), used,
    };
    buffer_add_u32(out, number);
    buffer_add_u32(out, effect->state);
    buffer_add_u32(out, effect->flags);
    buffer_add(out, bytes_of(&effect->key));
    buffer_add(out, bytes_of(&effect->final));
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        buffer_add_u32(out, (uint32_t)fields[i].length);
        buffer_add(out, fields[i]);
    }
}

void journal_write_change(const struct journal *journal, const struct effect *effect,
                          struct buffer *out)
{
    scoped_json used = budget_counters_json(&journal->counters);
    scoped_buffer text = {0};
    value_dump(used, &text);
    write_effect(effect, effect->number, buffer_span(&text), out);
}

void journal_save(const struct journal *journal, struct buffer *saved)
{
    scoped_json header =
        json_pack("{si ss ss so}", "version", JOURNAL_VERSION, "run", journal->run.text, "origin",
                  journal->origin.text, "used", budget_counters_json(&journal->counters));
    value_dump(header, saved);
    buffer_add_byte(saved, '\n');
    uint32_t number = 0;
    for (size_t i = 0; i < journal->count; i++) {
        if (journal->effects[i]->state != EFFECT_NONE)
            write_effect(journal->effects[i], number++, (struct span){0}, saved);
    }
}

static bool take_digest(struct span *saved, struct digest *digest)
{
    if (saved->length < sizeof digest->bytes)
        return false;
    memcpy(digest->bytes, span_take(saved, sizeof digest->bytes).data, sizeof digest->bytes);
    return true;
}

static bool take_field(struct span *saved, struct span *field)
{
    uint32_t length;
    if (!span_take_u32(saved, &length) || length > saved->length)
        return false;
    *field = span_take(saved, length);
    return true;
}

static bool read_effect_v1(struct journal *journal, struct span *saved)
{
    struct digest given;
    struct span answer;
    uint32_t state;
    if (!take_digest(saved, &given) || !span_take_u32(saved, &state) ||
        !take_field(saved, &answer) || state == EFFECT_NONE || state > EFFECT_DONE_WITHOUT_RESULT)
        return false;
    struct effect *effect = journal_add(journal, "");
    fingerprints_add(&effect->fingerprints, FINGERPRINT_GIVEN, given);
    journal_set_state(journal, effect, state, answer);
    return true;
}

static bool read_fingerprints(struct fingerprints *set, struct span field)
{
    fingerprints_free(set);
    while (field.length) {
        unsigned char form = (unsigned char)span_take(&field, 1).data[0];
        struct digest digest;
        if (!take_digest(&field, &digest))
            return false;
        fingerprints_add(set, form, digest);
    }
    return true;
}

static bool read_used(struct journal *journal, struct span field)
{
    struct error unused;
    scoped_json used = value_try_parse(field);
    budget_counters_free(&journal->counters);
    return used && budget_counters_read(&journal->counters, used, &unused) == 0;
}

static bool read_fields(struct journal *journal, struct effect *effect, enum effect_state state,
                        struct span *saved)
{
    struct span fields[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (!take_field(saved, &fields[i]))
            return false;
    }
    string_replace(&effect->tool, span_copy(fields[FIELD_TOOL]));
    buffer_free(&effect->edit);
    buffer_add(&effect->edit, fields[FIELD_EDIT]);
    journal_set_sent(journal, effect, fields[FIELD_SENT]);
    journal_set_state(journal, effect, state, fields[FIELD_ANSWER]);
    scoped_json name = json_string(effect->tool); /* NULL unless it is UTF-8 */
    return name && read_fingerprints(&effect->fingerprints, fields[FIELD_FINGERPRINTS]) &&
           (!fields[FIELD_USED].length || read_used(journal, fields[FIELD_USED]));
}

static bool read_effect(struct journal *journal, struct span *saved)
{
    uint32_t number, state;
    if (!span_take_u32(saved, &number) || !span_take_u32(saved, &state) ||
        number > journal->count || state > EFFECT_DENIED)
        return false;
    struct effect *effect =
        number < journal->count ? journal->effects[number] : journal_add(journal, "");
    return span_take_u32(saved, &effect->flags) && take_digest(saved, &effect->key) &&
           take_digest(saved, &effect->final) && read_fields(journal, effect, state, saved);
}

static bool read_id(const json_t *value, struct id *id)
{
    return json_is_string(value) && (size_t)snprintf(id->text, sizeof id->text, "%s",
                                                     json_string_value(value)) < sizeof id->text;
}

int journal_load(struct journal *journal, struct span saved, struct error *err)
{
    if (!saved.length)
        return 0;
    struct span line = {0};
    span_split(&saved, '\n', &line);
    scoped_json header = value_parse(line, err);
    json_int_t version = json_integer_value(json_object_get(header, "version"));
    if (version < 1 || version > JOURNAL_VERSION ||
        !read_id(json_object_get(header, "run"), &journal->run) ||
        !read_id(json_object_get(header, version == 1 ? "run" : "origin"), &journal->origin))
        return fail_config(err, 0, "it is not the journal of a run, of a version up to %d",
                           JOURNAL_VERSION);
    if (budget_counters_read(&journal->counters, json_object_get(header, "used"), err) < 0)
        return -1;
    while (saved.length) {
        if (!(version == 1 ? read_effect_v1 : read_effect)(journal, &saved))
            return fail_config(err, 0, "its journal is damaged");
    }
    return 0;
}

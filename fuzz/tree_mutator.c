/* For targets whose input is JSON. Most changes to its bytes only make it malformed, so most of the
 * time this changes a value in its tree. */
#include "harness.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static const char odd_values[] =
    "[null,true,false,0,-1,1,2,-0.0,0.5,1e999,-1e999,1e-999,9007199254740993,999999999999999999,"
    "18446744073709551616,\"\",\"#\",\"*\",\"/\",\"..\",\"\\u0000\",\"\\ud800\",\"\\udc80\","
    "\"\\ufdd0#1\",\"a\\r\\nb\",\"\\u00e9\",[],{},[[]],{\"\":{}},"
    "{\"$cloche\":\"float\",\"data\":\"nan\"},{\"$cloche\":\"int\",\"data\":\"-1\"},"
    "{\"$cloche\":\"bytes\",\"data\":\"\"}]";

static size_t below(unsigned *seed, size_t limit)
{
    return limit ? (size_t)rand_r(seed) % limit : 0;
}

static void gather(json_t *value, json_t *values, json_t *containers, json_t *keys)
{
    const char *key;
    json_t *part;
    json_array_append(values, value);
    if (json_is_array(value) || json_is_object(value))
        json_array_append(containers, value);
    json_object_foreach (value, key, part) {
        json_array_append_new(keys, json_string(key));
        gather(part, values, containers, keys);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        gather(json_array_get(value, i), values, containers, keys);
}

static json_t *any_of(const json_t *list, unsigned *seed)
{
    return json_array_get(list, below(seed, json_array_size(list)));
}

static const char *any_key_of(json_t *object, unsigned *seed)
{
    void *member = json_object_iter(object);
    for (size_t skipped = below(seed, json_object_size(object)); skipped; skipped--)
        member = json_object_iter_next(object, member);
    return json_object_iter_key(member);
}

/* Removes, replaces or adds one part of one list or map. */
static void change(json_t *root, unsigned *seed)
{
    scoped_json values = json_array();
    scoped_json containers = json_array();
    scoped_json keys = json_array();
    scoped_json odd = parsed(span_of(odd_values));
    gather(root, values, containers, keys);
    json_t *container = any_of(containers, seed);
    scoped_json value = json_deep_copy(any_of(below(seed, 2) ? values : odd, seed));
    scoped_json key = json_string(any_key_of(container, seed));
    size_t index = below(seed, json_array_size(container));
    /* Of each pair, the one for the other kind of container does nothing. */
    switch (below(seed, 4)) {
    case 0:
        json_array_remove(container, index);
        json_object_del(container, value_text(key));
        break;
    case 1:
        json_array_append(container, value);
        json_object_set(container, value_text(any_of(keys, seed)), value);
        break;
    default:
        json_array_set(container, index, value);
        json_object_set(container, value_text(key), value);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    scoped_json root = below(&seed, 3) ? parsed((struct span){(const char *)data, size}) : NULL;
    scoped_buffer text = {0};
    if (root) {
        change(root, &seed);
        value_dump(root, &text);
    }
    if (!root || text.length > max_size)
        return LLVMFuzzerMutate(data, size, max_size);
    memcpy(data, buffer_data(&text), text.length);
    return text.length;
}

#include "testing.h"

#include "base/map.h"

#include <stdlib.h>

static void tells_keys_apart_by_every_byte(void **state)
{
    const struct span keys[] = {{0}, BYTES("a"), BYTES("b"), BYTES("a\0"), BYTES("a\0b")};
    int values[COUNT(keys)];
    struct map map = {0};
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_null(map_get(&map, keys[i]));
        map_set(&map, keys[i], &values[i]);
    }
    assert_int_equal(map.count, COUNT(keys));
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_ptr_equal(map_get(&map, keys[i]), &values[i]);
        map_remove(&map, keys[i], &values[i]);
    }
    assert_int_equal(map.count, 0);
    assert_null(map.root);
}

static void removes_a_key_only_for_its_latest_value(void **state)
{
    int earlier, later;
    struct map map = {0};
    map_set(&map, BYTES("key"), &earlier);
    map_set(&map, BYTES("key"), &later);
    map_remove(&map, BYTES("key"), &earlier);
    map_remove(&map, BYTES("absent"), &later);
    assert_int_equal(map.count, 1);
    assert_ptr_equal(map_any(&map), &later);
    map_remove(&map, BYTES("key"), &later);
    assert_null(map_any(&map));
}

static void copies_its_keys_and_can_be_cleared(void **state)
{
    struct map map = {0};
    for (int key = 0; key < 10000; key++)
        map_set(&map, map_key(key), string_format("%d", key));
    int wanted = 1234;
    assert_string_equal(map_get(&map, map_key(wanted)), "1234");
    map_clear(&map, free);
    assert_int_equal(map.count, 0);
    assert_null(map_get(&map, map_key(wanted)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_keys_apart_by_every_byte),
        cmocka_unit_test(removes_a_key_only_for_its_latest_value),
        cmocka_unit_test(copies_its_keys_and_can_be_cleared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

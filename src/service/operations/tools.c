/* What can be asked about a gate's tools without running anything. */
#include "service/operations/handlers.h"

#include "tools/search.h"
#include "tools/stubs.h"

#define SEARCH_LIMIT 10
#define SEARCH_LIMIT_MAX 1000

int tools_check(struct operation *operation, struct error *err)
{
    scoped(gate_settings_free) struct gate_settings gate;
    gate_settings_init(&gate);
    return params_read_gate(operation, &gate, err) < 0 ? -1 : operation_answer(operation, NULL);
}

int tools_stubs(struct operation *operation, struct error *err)
{
    scoped_buffer stubs = {0};
    scoped(gate_settings_free) struct gate_settings gate;
    gate_settings_init(&gate);
    if (params_read_gate(operation, &gate, err) < 0)
        return -1;
    stubs_add(&gate.tools, &stubs);
    return operation_answer(operation,
                            json_pack("{so}", "stubs", value_from_text(buffer_span(&stubs))));
}

int tools_search(struct operation *operation, struct error *err)
{
    const json_t *given = operation_param(operation, "limit");
    uint64_t limit = SEARCH_LIMIT;
    scoped_buffer text = {0};
    scoped(gate_settings_free) struct gate_settings gate;
    gate_settings_init(&gate);
    if (given && read_count(given, 1, SEARCH_LIMIT_MAX, &limit, err) < 0)
        return fail_within(err, "limit");
    if (params_read_gate(operation, &gate, err) < 0)
        return -1;
    search_add_stubs(&gate.tools, value_text(operation_param(operation, "query")), limit, &text);
    operation_finish(operation, (struct outcome){.bytes = buffer_span(&text)});
    return 0;
}

#include "front/mcp/tool_table.h"

#include "base/text.h"
#include "base/units.h"
#include "service/params.h"
#include "tools/stubs.h"
#include "json/schema/schema.h"

#include <stdlib.h>
#include <string.h>

/* Some clients cut a description off at 2 KiB. */
#define TOOLS_BYTES 1100
#define SANDBOX_ID \
    "{\"type\": \"string\", \"maxLength\": 64, \"description\": \"Leave out, or name a separate " \
    "sandbox, which is made on first use.\"}"

static const struct mcp_tool *const mcp_tools[] = {
    &run_code_tool,   &run_shell_tool,        &read_file_tool,    &write_file_tool,
    &list_files_tool, &install_packages_tool, &search_tools_tool,
};

const struct mcp_tool *tool_table_find(const json_t *name, struct error *err)
{
    for (size_t i = 0; i < COUNT(mcp_tools); i++) {
        if (value_is(name, mcp_tools[i]->name))
            return mcp_tools[i];
    }
    struct suggestion suggestion = {.word = value_text(name)};
    for (size_t i = 0; i < COUNT(mcp_tools); i++)
        suggestion_consider(&suggestion, mcp_tools[i]->name);
    scoped_string shown = value_preview(name);
    error_set(err, ERROR_CONFIG, 0, "there is no tool named %s", shown);
    suggestion_offer(&suggestion, "", err);
    return NULL;
}

static json_t *schema_of(const struct mcp_tool *tool)
{
    struct error err;
    scoped_string text = string_format(
        "{\"type\": \"object\", \"properties\": {%s%s}, \"required\": [%s], "
        "\"additionalProperties\": false}",
        tool->parameters, tool->in_sandbox ? ", \"sandbox_id\": " SANDBOX_ID : "", tool->required);
    json_t *schema = value_parse(span_of(text), &err);
    if (!schema)
        abort();
    return schema;
}

int tool_table_check(const struct mcp_tool *tool, const json_t *args, struct error *err)
{
    scoped_json schema = schema_of(tool);
    if (schema_check(schema, args, err) <= SCHEMA_DOUBTFUL)
        return fail_within(err, "bad arguments for %s", tool->name);
    return 0;
}

static void add_names(const struct toolset *tools, struct buffer *out)
{
    size_t end = out->length + TOOLS_BYTES, shown = 0;
    for (; shown < tools->count && out->length + strlen(tools->items[shown].name) < end; shown++)
        buffer_add_format(out, " %s", tools->items[shown].name);
    if (shown < tools->count)
        buffer_add_format(out, " and %zu more", tools->count - shown);
}

static void add_tools(const struct toolset *tools, struct buffer *out)
{
    scoped_buffer stubs = {0};
    for (size_t i = 0; i < tools->count && stubs.length <= TOOLS_BYTES; i++)
        stub_add(&tools->items[i], &stubs);
    buffer_add_text(out,
                    "\nA Python program can call the host's tools, from many threads too. They "
                    "return plain data, or raise ToolError (ToolDenied if not permitted). ");
    if (stubs.length <= TOOLS_BYTES) {
        buffer_add_format(out, "Call them as shown:\n%s", buffer_data(&stubs));
    } else {
        buffer_add_text(out, "Use search_tools to see how to call them. They are:");
        add_names(tools, out);
    }
}

static void add_words(struct buffer *out, const char *title, const struct strings *words)
{
    for (size_t i = 0; i < words->count; i++)
        buffer_add_format(out, "%s %s", i ? "," : title, words->items[i]);
    buffer_add_text(out, words->count ? "." : "");
}

static void add_environment(const struct options *options, struct buffer *out)
{
    scoped_strings mounts = {0};
    scoped_strings gateways = {0};
    const char *name;
    const json_t *unused;
    for (size_t i = 0; i < options->spec.mount_count; i++)
        strings_add(&mounts, string_copy(options->spec.mounts[i].guest));
    json_object_foreach (options->network.gateways, name, unused)
        strings_add(&gateways, string_format("http://%s", name));
    buffer_add_format(out, " A run has %g s, and %s of memory. Network: %s.",
                      (double)options->timeout_ms / 1000,
                      units_format_bytes(options->spec.memory_bytes).text,
                      network_mode_name(network_mode_of(&options->network)));
    add_words(out, " Allowed hosts:", &options->network.allow_hosts);
    add_words(out, " Gateways:", &gateways);
    add_words(out, " From the host:", &mounts);
}

/* The settings were sound when the service began. If they are not now, a run will say why. */
static void add_facts(const struct mcp_session *session, const struct mcp_tool *tool,
                      struct buffer *out)
{
    struct error unused;
    scoped(options_free) struct options options;
    scoped(gate_settings_free) struct gate_settings gate;
    options_init(&options);
    gate_settings_init(&gate);
    gate.tools.may_have_changed = true;
    owner_read_options(session->owner, &options, &unused);
    if (tool == &install_packages_tool) {
        add_words(out, " Allowed:", &options.allowed_packages);
        buffer_add_text(out, options.allowed_packages.count ? "" : " None is allowed.");
        return;
    }
    add_environment(&options, out);
    if (config_apply_gate(session->owner->service->config, &gate, &unused) == 0 && gate.tools.count)
        add_tools(&gate.tools, out);
}

static json_t *describe(const struct mcp_session *session, const struct mcp_tool *tool)
{
    scoped_buffer text = {0};
    buffer_add_text(&text, tool->description);
    if (tool->in_sandbox && session->owner->policy->is_temporary)
        buffer_add_text(&text, " Here nothing lasts unless you give a sandbox_id: make up a random "
                               "one, and give it in every call.");
    if (tool == &run_code_tool || tool == &install_packages_tool)
        add_facts(session, tool, &text);
    return json_pack("{ss so so s{sb}}", "name", tool->name, "description",
                     value_from_text(buffer_span(&text)), "inputSchema", schema_of(tool),
                     "annotations", "readOnlyHint", tool->read_only);
}

json_t *tool_table_list(const struct mcp_session *session)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT(mcp_tools); i++)
        json_array_append_new(list, describe(session, mcp_tools[i]));
    return list;
}

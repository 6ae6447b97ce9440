/* `cloche ps` and `cloche logs`. What they print came from programs, so it is escaped for the
 * terminal. */
#include "base/units.h"
#include "front/cli/api_client.h"
#include "front/cli/commands.h"
#include "front/cli/print.h"
#include "front/http/settings.h"

#include <stdio.h>
#include <string.h>

#define ROW "%-22s%-10s%-10s%-12s%-10s%-7s"

static void print_record(void *owner, const json_t *record)
{
    print_json(record);
}

static json_int_t figure(const json_t *item, const char *key)
{
    return json_integer_value(json_object_get(json_object_get(item, "stats"), key));
}

static void print_row(const json_t *item)
{
    scoped_string cpu = string_format("%.1fs", (double)figure(item, "cpu_ms") / 1000);
    scoped_string processes = string_format("%lld", figure(item, "processes"));
    scoped_buffer row = {0};
    buffer_add_format(
        &row, ROW, value_text(json_object_get(item, "id")),
        value_text(json_object_get(item, "front")), value_text(json_object_get(item, "status")),
        units_format_bytes((uint64_t)figure(item, "memory_bytes")).text, cpu, processes);
    value_dump(json_object_get(item, "labels"), &row);
    print_line(buffer_span(&row));
}

/* Only what is alive has stats. */
static void collect(void *items, const json_t *answer)
{
    const json_t *runs = json_object_get(answer, "runs");
    json_array_extend(items, json_object_get(answer, "sandboxes"));
    for (size_t i = 0; i < json_array_size(runs); i++) {
        if (json_object_get(json_array_get(runs, i), "stats"))
            json_array_append(items, json_array_get(runs, i));
    }
}

static int show_ps(const struct arguments *arguments, struct error *err)
{
    scoped_json items = json_array();
    if (api_get(arguments, "/v1/sandboxes", collect, items, err) < 0 ||
        api_get(arguments, "/v1/runs", collect, items, err) < 0)
        return -1;
    if (own_flag_is_set(arguments, "json")) {
        print_json(items);
        return 0;
    }
    printf(ROW "LABELS\n", "ID", "FRONT", "STATUS", "MEMORY", "CPU", "PIDS");
    for (size_t i = 0; i < json_array_size(items); i++)
        print_row(json_array_get(items, i));
    return 0;
}

static int show_logs(const struct arguments *arguments, struct error *err)
{
    const char *id = arguments->operands.count ? arguments->operands.items[0] : "";
    bool follows = own_flag_is_set(arguments, "follow");
    if (arguments->operands.count > 1 || id[strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return fail_config(err, 0,
                           "logs takes one id of a run or a sandbox, as `cloche ps` shows it");
    scoped_string path = string_format("/v1/logs?follow=%s%s%s", follows ? "true" : "false",
                                       id[0] ? "&id=" : "", id);
    return api_get(arguments, path, print_record, NULL, err);
}

static const struct option ps_flags[] = {
    URL_FLAG, {"json", "json", OPTION_SWITCH, .help = "print a list in JSON"}, {0}};

const struct command command_ps = {
    .name = "ps",
    .summary = "list the sandboxes of a running server",
    .usage = "Usage: cloche ps [options]\n\n"
             "Lists the open sandboxes of a server, and its runs that are under way.\n"
             "The token is read from " TOKEN_VARIABLE ".\n",
    .sets = {{"Options", ps_flags}},
    .run = show_ps,
};

static const struct option logs_flags[] = {
    URL_FLAG,
    {"follow", "f", OPTION_SWITCH, .help = "go on printing lines as they come"},
    {"follow", "follow", OPTION_SWITCH, .help = "the same as -f"},
    {0},
};

const struct command command_logs = {
    .name = "logs",
    .summary = "show the log of a running server",
    .usage = "Usage: cloche logs [options] [ID]\n\n"
             "Prints the latest of a server's log, or of one run or sandbox, as JSON Lines.\n"
             "The token is read from " TOKEN_VARIABLE ".\n",
    .sets = {{"Options", logs_flags}},
    .operands = OPERANDS_ANY,
    .run = show_logs,
};

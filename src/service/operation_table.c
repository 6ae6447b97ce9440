/* Every operation: its name, the right that it needs, its parameters and its handler. */
#include "service/operations/handlers.h"

#include "base/text.h"

#include <string.h>

/* A parameter has the same type in every operation. Only RIGHT_HOST may pass one marked HOST. */
#define BYTES VALUE_NULL /* text, or the index of a blob */

struct param {
    const char *name;
    enum value_type type;
    enum {
        ANY,
        HOST
    } access;
};

// clang-format off
static const struct param params[] = {
    {"options",        VALUE_OBJECT,  ANY},  /* without RIGHT_HOST, as option_policy.h allows */
    {"cwd",            VALUE_STRING,  HOST}, /* where their relative paths start */
    {"tools",          VALUE_ARRAY,   HOST},
    {"gate",           VALUE_OBJECT,  HOST},
    {"gate_cwd",       VALUE_STRING,  HOST},
    {"callbacks",      VALUE_ARRAY,   HOST},
    {"environ",        VALUE_OBJECT,  HOST}, /* the caller's, which may be newer than the engine's */
    {"checked",        VALUE_BOOLEAN, HOST}, /* so a rule for a tool that has gone is no mistake */
    {"code",           BYTES,         ANY},
    {"language",       VALUE_STRING,  ANY},
    {"argv",           VALUE_ARRAY,   ANY},
    {"stdin",          BYTES,         ANY},
    {"files",          VALUE_OBJECT,  ANY},  /* by path: bytes, or {"base64": TEXT} */
    {"resume",         VALUE_STRING,  ANY},  /* the id of a run that the service remembers */
    {"follows",        VALUE_BOOLEAN, ANY},  /* the turn is part of its sandbox's conversation */
    {"journal",        BYTES,         HOST}, /* to resume, for a caller that keeps its own */
    {"ask_again",      VALUE_BOOLEAN, HOST},
    {"stream_stdin",   VALUE_BOOLEAN, HOST},
    {"discard_output", VALUE_BOOLEAN, HOST},
    {"again",          VALUE_BOOLEAN, HOST}, /* the sandbox replaces one whose engine was lost */
    {"path",           VALUE_STRING,  ANY},
    {"offset",         VALUE_NUMBER,  ANY},
    {"limit",          VALUE_NUMBER,  ANY},
    {"recursive",      VALUE_BOOLEAN, ANY},
    {"content",        BYTES,         ANY},
    {"packages",       VALUE_ARRAY,   ANY},
    {"restricted",     VALUE_BOOLEAN, HOST}, /* to allow_packages, as all other callers are */
    {"python",         VALUE_STRING,  HOST},
    {"size",           VALUE_INTEGER, HOST},
    {"agent",          VALUE_OBJECT,  HOST},
    {"own_model",      VALUE_BOOLEAN, HOST},
    {"history",        VALUE_ARRAY,   HOST},
    {"text",           BYTES,         ANY},
    {"stdout",         BYTES,         ANY},
    {"stderr",         BYTES,         ANY},
    {"query",          VALUE_STRING,  ANY},
    {"id",             VALUE_STRING,  ANY},
    {"follow",         VALUE_BOOLEAN, ANY},
};

#define QUEUES  NEEDS_ADMISSION
#define TOOLS   NEEDS_FRESH_TOOLS

#define OPTIONS "options cwd "
#define GATE    "tools gate gate_cwd callbacks environ checked "
#define PROGRAM OPTIONS GATE "code language argv stdin files follows journal ask_again "
#define AGENT   OPTIONS GATE "agent own_model history "
#define RUN     PROGRAM "resume stream_stdin discard_output"
#define INSTALL "packages restricted python environ cwd"

static const struct operation_type types[] = {
    /* name            right          target                 needs           handler              parameters */
    {"run",            RIGHT_RUN,     TARGET_SANDBOX_IF_ANY, QUEUES | TOOLS, run_begin,           RUN},
    {"list_runs",      RIGHT_WATCH,   TARGET_OTHER,          0,              runs_list,           ""},
    {"show_run",       RIGHT_WATCH,   TARGET_OTHER,          0,              runs_show,           ""},
    {"cancel_run",     RIGHT_WATCH,   TARGET_OTHER,          0,              runs_cancel,         ""},
    {"describe",       RIGHT_HOST,    TARGET_OTHER,          0,              run_describe,        "text stdout stderr"},

    {"open",           RIGHT_RUN,     TARGET_OTHER,          QUEUES,         sandboxes_open,      OPTIONS "again"},
    {"list_sandboxes", RIGHT_WATCH,   TARGET_OTHER,          0,              sandboxes_list,      ""},
    {"show_sandbox",   RIGHT_WATCH,   TARGET_SANDBOX,        0,              sandboxes_show,      ""},
    {"stats",          RIGHT_RUN,     TARGET_SANDBOX,        0,              sandboxes_stats,     ""},
    {"interrupt",      RIGHT_WATCH,   TARGET_SANDBOX,        0,              sandboxes_interrupt, ""},
    {"reset",          RIGHT_RUN,     TARGET_SANDBOX,        0,              sandboxes_reset,     ""},
    {"close",          RIGHT_WATCH,   TARGET_OTHER,          0,              sandboxes_close,     ""},

    {"read",           RIGHT_RUN,     TARGET_SANDBOX,        0,              files_read,          "path offset limit"},
    {"write",          RIGHT_RUN,     TARGET_SANDBOX,        0,              files_write,         "path content"},
    {"list",           RIGHT_RUN,     TARGET_SANDBOX,        0,              files_list,          "path recursive limit"},
    {"install",        RIGHT_RUN,     TARGET_SANDBOX,        QUEUES,         packages_install,    INSTALL},

    {"open_pool",      RIGHT_HOST,    TARGET_OTHER,          0,              pools_open,          OPTIONS "size"},
    {"count_pool",     RIGHT_HOST,    TARGET_OTHER,          0,              pools_count,         ""},
    {"close_pool",     RIGHT_HOST,    TARGET_OTHER,          0,              pools_close,         ""},

    {"check",          RIGHT_HOST,    TARGET_OTHER,          0,              tools_check,         GATE},
    {"stubs",          RIGHT_RUN,     TARGET_OTHER,          0,              tools_stubs,         GATE},
    {"search_tools",   RIGHT_RUN,     TARGET_OTHER,          TOOLS,          tools_search,        "query limit"},
    {"guard",          RIGHT_HOST,    TARGET_OTHER,          0,              remote_gate_begin,   PROGRAM},

    {"ask",            RIGHT_HOST,    TARGET_OTHER,          0,              agent_ask,           AGENT "text journal ask_again"},
    {"check_agent",    RIGHT_HOST,    TARGET_OTHER,          0,              agent_check,         AGENT},
    {"carry",          RIGHT_HOST,    TARGET_OTHER,          0,              agent_carry,         "journal"},
    {"extract",        RIGHT_HOST,    TARGET_OTHER,          0,              agent_extract,       "text"},

    {"list_approvals", RIGHT_WATCH,   TARGET_OTHER,          0,              approvals_list,      ""},
    {"decide",         RIGHT_APPROVE, TARGET_OTHER,          0,              approvals_decide,    "text"},
    {"logs",           RIGHT_WATCH,   TARGET_OTHER,          0,              event_log_read,      "id follow"},
    {"metrics",        RIGHT_WATCH,   TARGET_OTHER,          0,              metrics_read,        ""},
};
// clang-format on

const struct operation_type *operation_type_find(const char *name)
{
    for (size_t i = 0; i < COUNT(types); i++) {
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    }
    return NULL;
}

/* NULL unless this principal may give it to this operation. */
static const struct param *find_param(const struct operation *operation, const char *name)
{
    const struct param *param = params;
    while (param < params + COUNT(params) && strcmp(param->name, name) != 0)
        param++;
    if (param == params + COUNT(params) ||
        (param->access == HOST && !(operation->principal.rights & RIGHT_HOST)))
        return NULL;
    struct span rest = span_of(operation->type->params), word;
    while (span_split(&rest, ' ', &word)) {
        if (span_equals(word, name))
            return param;
    }
    return span_equals(rest, name) ? param : NULL;
}

static int refuse_param(const struct operation *operation, const char *name, struct error *err)
{
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT(params); i++) {
        if (find_param(operation, params[i].name))
            suggestion_consider(&suggestion, params[i].name);
    }
    error_set(err, ERROR_CONFIG, 0, "unknown key '%.100s'", name);
    suggestion_offer(&suggestion, "", err);
    return -1;
}

bool operation_is_bytes(const struct operation *operation, const json_t *value)
{
    return value_type(value) == VALUE_STRING ||
           (json_is_integer(value) &&
            (uint64_t)json_integer_value(value) < operation->request->blob_count);
}

int operation_check_params(const struct operation *operation, struct error *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach (operation->params, name, value) {
        const struct param *param = find_param(operation, name);
        if (!param)
            return refuse_param(operation, name, err);
        if ((param->type == BYTES && operation_is_bytes(operation, value)) ||
            (param->type == VALUE_NUMBER && json_is_integer(value)))
            continue;
        enum value_type type = param->type == BYTES ? VALUE_STRING : param->type;
        if (read_member_type(operation->params, name, type, err) < 0)
            return -1;
    }
    return 0;
}

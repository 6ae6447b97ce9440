#include "agent/settings.h"

#include "agent/scan.h"
#include "json/read.h"

#include <stdlib.h>

#define DEFAULT_MAX_REPAIRS 2
#define DEFAULT_MAX_RETRIES 3
#define DEFAULT_MODEL_TIMEOUT_MS 600000
#define ATTEMPTS_MAX 100
#define TOKENS_MAX 1000000000

/* Those from "model" on are only for a model that is reached by HTTP. */
static const char *const keys[] = {"instructions", "max_repairs", "model_timeout", "model",
                                   "base_url",     "api_key",     "max_tokens",    "max_retries",
                                   "params",       NULL};
#define FIRST_HTTP_KEY 3

static int read_optional_count(const json_t *map, const char *key, uint64_t least, uint64_t most,
                               uint64_t *count, struct error *err)
{
    const json_t *value = value_member(map, key);
    return value && read_count(value, least, most, count, err) < 0 ? fail_within(err, "%s", key)
                                                                   : 0;
}

/* The setting, else the variable, else NULL. An error never shows it, since it may be a secret. */
static int read_or_inherit(const json_t *map, const char *key, const json_t *variables,
                           const char *variable, char **text, struct error *err)
{
    const json_t *given = value_member(map, key);
    const json_t *value = given ? given : value_member(variables, variable);
    const char *inherited = variables ? NULL : getenv(variable);
    scoped_string raw = value ? value_to_name(value) : string_copy(inherited ? inherited : "");
    struct span word = scan_trimmed(span_of(raw ? raw : ""));
    bool is_plain = raw != NULL;
    for (size_t i = 0; i < word.length; i++)
        is_plain &= word.data[i] > ' ' && word.data[i] <= '~';
    if (!is_plain)
        return fail_config(err, 0, "%s must be ASCII text with no spaces or control characters",
                           given ? key : variable);
    *text = word.length ? span_copy(word) : NULL;
    return 0;
}

/* Removes a known prefix from `name`, which may well have a colon of its own. */
static const struct provider *take_provider(struct span *name)
{
    struct span rest = *name, prefix;
    bool has_prefix = span_split(&rest, ':', &prefix);
    for (const struct provider *provider = providers; has_prefix && provider->name; provider++) {
        if (span_equals(prefix, provider->name)) {
            *name = rest;
            return provider;
        }
    }
    return NULL;
}

static int set_url(struct model_endpoint *endpoint, const char *base_url, struct error *err)
{
    struct span query = span_of(base_url), base = scan_until(&query, "?"), path = base;
    if (!scan_starts(base, "http://") && !scan_starts(base, "https://"))
        return fail_config(err, 0, "base_url must start with http:// or https://");
    while (scan_ends(base, "/"))
        path.length = --base.length;
    if (!scan_past(&path, "://"))
        return fail_config(err, 0, "base_url names no host");
    bool lacks_version =
        endpoint->provider->urls_lack_version ? !scan_ends(base, "/v1") : !scan_past(&path, "/");
    endpoint->url = string_format("%.*s%s%s%s", (int)base.length, base.data,
                                  lacks_version ? "/v1" : "", endpoint->provider->path, query.data);
    return 0;
}

static int read_params(struct model_endpoint *endpoint, const json_t *map, struct span name,
                       struct error *err)
{
    json_t *params = value_member(map, "params");
    uint64_t max_tokens = 0;
    if (read_member_type(map, "params", VALUE_OBJECT, err) < 0 ||
        read_optional_count(map, "max_tokens", 1, TOKENS_MAX, &max_tokens, err) < 0)
        return -1;
    if (json_object_get(params, "messages") || json_object_get(params, "system") ||
        json_is_true(json_object_get(params, "stream")))
        return fail_config(err, 0, "params cannot set messages, system or stream");
    endpoint->params = params ? json_copy(params) : json_object();
    json_object_set_new(endpoint->params, "model", value_from_text(name));
    if (max_tokens)
        json_object_set_new(endpoint->params, endpoint->provider->max_tokens_key,
                            json_integer((json_int_t)max_tokens));
    return 0;
}

static int read_endpoint(struct model_endpoint *endpoint, const json_t *map,
                         const json_t *variables, struct error *err)
{
    scoped_string model = read_name(json_object_get(map, "model"), err);
    if (!model)
        return fail_within(err, "model");
    struct span name = span_of(model);
    const struct provider *named = take_provider(&name), *provider = named ? named : providers;
    scoped_string url = NULL;
    *endpoint = (struct model_endpoint){.provider = provider, .max_retries = DEFAULT_MAX_RETRIES};
    if (read_or_inherit(map, "base_url", variables, provider->url_variable, &url, err) < 0 ||
        read_or_inherit(map, "api_key", variables, provider->key_variable, &endpoint->key, err) <
            0 ||
        read_optional_count(map, "max_retries", 0, ATTEMPTS_MAX, &endpoint->max_retries, err) < 0)
        return -1;
    if (!name.length || (!named && !url))
        return fail_config(err, 0,
                           "the model '%.100s' must be openai:NAME, anthropic:NAME or ollama:NAME, "
                           "or have the base_url of an OpenAI-compatible server",
                           model);
    if (!url && provider->needs_key && !endpoint->key)
        return fail_config(err, 0, "the model %.100s needs a key: set %s", model,
                           provider->key_variable);
    if (set_url(endpoint, url ? url : provider->default_url, err) < 0)
        return -1;
    return read_params(endpoint, map, name, err);
}

static int refuse_http_keys(const json_t *map, struct error *err)
{
    for (const char *const *key = keys + FIRST_HTTP_KEY; *key; key++) {
        if (value_member(map, *key))
            return fail_config(err, 0, "%s is only for a model that is given by name", *key);
    }
    return 0;
}

int agent_settings_read(struct agent_settings *settings, const json_t *map, const json_t *variables,
                        struct error *err)
{
    settings->max_repairs = DEFAULT_MAX_REPAIRS;
    settings->model.name = "model";
    settings->model.timeout_ms = DEFAULT_MODEL_TIMEOUT_MS;
    if (value_check_keys(map, keys, err) < 0 ||
        read_member_type(map, "instructions", VALUE_STRING, err) < 0 ||
        read_optional_count(map, "max_repairs", 0, ATTEMPTS_MAX, &settings->max_repairs, err) < 0 ||
        read_member_duration(map, "model_timeout", &settings->model.timeout_ms, err) < 0)
        return -1;
    value_add_text(json_object_get(map, "instructions"), &settings->instructions);
    if (settings->model.provider)
        return refuse_http_keys(map, err);
    settings->model.provider = &model_provider;
    settings->model.context = &settings->endpoint;
    return read_endpoint(&settings->endpoint, map, variables, err);
}

void agent_settings_free(struct agent_settings *settings)
{
    free(settings->endpoint.url);
    free(settings->endpoint.key);
    json_decref(settings->endpoint.params);
    buffer_free(&settings->instructions);
    *settings = (struct agent_settings){0};
}

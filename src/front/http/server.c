#include "front/http/server.h"

#include "front/http/request.h"
#include "loop/signals.h"
#include "loop/timer.h"
#include "sandbox/options/writable_check.h"
#include "sandbox/pool/manager.h"
#include "sandbox/run/run.h"

#define TICK_MS 100
#define SILENCE_SECONDS 60
#define REFRESH_MS 5000
#define FAREWELL_MS 5000 /* for cancelled runs to end, and their clients to hear of it */

int server_apply_gate(struct server *server, struct gate_settings *gate, struct error *err)
{
    gate->tools.may_have_changed = server->listener != NULL;
    if (settings_apply_gate(server->settings, gate, err) < 0)
        return -1;
    if (!gate_settings_callback(gate, CALLBACK_APPROVER))
        gate_settings_set_callback(gate, CALLBACK_APPROVER, "reviewer", &review_provider, server);
    return 0;
}

/* Stopping */

static void cancel_work(struct server *server)
{
    server->phase = SERVER_CANCELLING;
    server->deadline_ms = server_now_ms(server) + FAREWELL_MS;
    queue_turn_away(server);
    board_cancel_all(&server->board);
}

static void on_signal(void *owner, int signal_number)
{
    struct server *server = owner;
    if (server->phase == SERVER_DRAINING)
        cancel_work(server);
    if (server->phase != SERVER_SERVING)
        return;
    server->phase = SERVER_DRAINING;
    server->deadline_ms = server_now_ms(server) + server->settings->drain_ms;
    chronicle_add(&server->chronicle, "draining", json_object());
}

/* What is still under way ends by itself, and the loop with it. */
static void stop(struct server *server)
{
    invocation_abandon(&server->refresh);
    http_server_free(server->http);
    listener_free(server->listener);
    booths_close_all(server);
    berths_close_all(server);
    queue_close(&server->queue);
    pool_manager_close(&server->engine);
    signals_free(server->signals);
    timer_free(server->ticker);
    chronicle_add(&server->chronicle, "stopped", json_object());
    chronicle_close(&server->chronicle);
}

/* Housekeeping */

static void on_refreshed(struct invocation *invocation, enum tool_outcome outcome,
                         struct span answer)
{
    struct server *server = invocation->owner;
    server->refreshed_at_ms = server_now_ms(server);
}

/* In the background, so that no run waits for an MCP server's list. */
static void refresh_tools(struct server *server)
{
    const struct mcp_worker *worker = server->settings->config.worker;
    if (!worker || server->refresh.is_active ||
        server_now_ms(server) - server->refreshed_at_ms < REFRESH_MS)
        return;
    server->refresh =
        (struct invocation){mcp_worker_refresher(worker), on_refreshed, .owner = server};
    invocation_start(&server->refresh, &server->engine.loop, span_of("{}"));
}

static void tick(void *owner)
{
    struct server *server = owner;
    timer_set(server->ticker, TICK_MS, tick);
    requests_drop_abandoned(server);
    berths_expire(server);
    booths_expire(server);
    refresh_tools(server);
    if (server->phase == SERVER_SERVING)
        return;
    bool is_late = server_now_ms(server) >= server->deadline_ms;
    if (!requests_have_work(server) || (is_late && server->phase == SERVER_CANCELLING))
        stop(server);
    else if (is_late)
        cancel_work(server);
}

/* Starting */

/* Fails for settings that would fail every run. */
static int check_settings(struct server *server, struct options *options, struct error *err)
{
    scoped(gate_settings_free) struct gate_settings gate;
    gate_settings_init(&gate);
    if (settings_apply_options(server->settings, options, err) < 0 ||
        run_check_options(options, err) < 0 || server_apply_gate(server, &gate, err) < 0 ||
        gate_settings_finish(&gate, err) < 0)
        return -1;
    return writable_check(&gate, &options->spec, err);
}

/* The hold lasts until the stock is closed. */
static int keep_ready(struct server *server, struct options *options, struct error *err)
{
    size_t count = server->settings->ready_count;
    return !count || pool_reserve(&server->engine, options, count, NULL, NULL, err) ? 0 : -1;
}

static int open_doors(struct server *server, struct error *err)
{
    uv_loop_t *loop = &server->engine.loop;
    server->http = http_server_new_timed(loop, &request_client, server, SILENCE_SECONDS, err);
    if (!server->http)
        return -1;
    server->listener =
        listener_new(loop, server->settings->host, server->settings->port, server->http, err);
    if (!server->listener)
        http_server_free(server->http);
    return server->listener ? 0 : -1;
}

static void announce(struct server *server)
{
    const char *url = listener_url(server->listener);
    if (server->settings->made_token)
        fprintf(stderr, "cloche: " TOKEN_VARIABLE "=%s\n", server->settings->token);
    fprintf(stderr, "cloche: serving on %s\n", url);
    chronicle_add(&server->chronicle, "listening", json_pack("{ss}", "url", url));
}

static int start(struct server *server, struct error *err)
{
    uv_loop_t *loop = &server->engine.loop;
    scoped(options_free) struct options options;
    options_init(&options);
    pool_manager_open(&server->engine, false);
    if (check_settings(server, &options, err) < 0 || keep_ready(server, &options, err) < 0 ||
        open_doors(server, err) < 0) {
        pool_manager_close(&server->engine);
        return -1;
    }
    metrics_init(&server->metrics, options.labels);
    chronicle_init(&server->chronicle, loop);
    queue_init(server);
    board_init(&server->board);
    booths_init(server);
    history_init(&server->history);
    TAILQ_INIT(&server->berths.all);
    TAILQ_INIT(&server->reviews.pending);
    server->signals = signals_new(loop, on_signal, server);
    server->ticker = timer_new(loop, server);
    timer_set(server->ticker, TICK_MS, tick);
    announce(server);
    return 0;
}

int server_run(const struct settings *settings, struct error *err)
{
    struct server server = {.settings = settings};
    if (engine_init(&server.engine, err) < 0)
        return -1;
    int status = start(&server, err);
    engine_run(&server.engine);
    history_free(&server.history);
    board_free(&server.board);
    chronicle_free(&server.chronicle);
    metrics_free(&server.metrics);
    return status;
}

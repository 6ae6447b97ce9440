/* Opening, listing, resetting and closing sandboxes, and installing packages in them. */
#include "front/http/sandboxes.h"

#include "front/http/narrow.h"
#include "front/http/routes.h"
#include "json/read.h"

#include <stdlib.h>

/* A request that needs only a moment of a running sandbox, between its runs. */
struct visit {
    struct task task;
    struct request *request;
    struct sandbox *sandbox;
    struct id id;
    bool is_abandoned;
    /* `berth` is NULL if it has been closed. */
    void (*act)(struct visit *visit, struct berth *berth, const struct error *failure);
};

static struct berth *find(struct request *request)
{
    struct berth *berth = berth_find(request->server, request->id);
    if (!berth)
        request_refuse(request, 404, "no sandbox '%.100s' is open; it may have expired",
                       request->id);
    return berth;
}

struct berth *sandboxes_claim(struct request *request)
{
    struct berth *berth = find(request);
    if (berth && berth->is_borrowed) {
        request_refuse(request, 409, "that sandbox is an MCP client's");
        return NULL;
    }
    if (berth)
        berth->used_at_ms = server_now_ms(request->server);
    return berth;
}

void sandboxes_fail(struct request *request, const struct error *failure)
{
    if (!request->id || find(request))
        request_fail(request, failure);
}

static void say_done(struct request *request)
{
    request_send(request, 204, "", span_of(""));
}

static void begin_visit(void *owner, struct guest *guest, const struct error *failure)
{
    struct visit *visit = owner;
    sandbox_done(visit->sandbox, &visit->task);
    visit->act(visit, berth_find(visit->request->server, visit->id.text), failure);
    request_release(visit->request);
    free(visit);
}

static void abandon_visit(void *work)
{
    ((struct visit *)work)->is_abandoned = true;
}

static void pay_visit(struct request *request, const struct berth *berth,
                      void (*act)(struct visit *, struct berth *, const struct error *))
{
    static const struct task_ops task_ops = {.begin = begin_visit};
    static const struct work_ops work_ops = {.cancel = abandon_visit};
    struct visit *visit = memory_new(sizeof *visit);
    *visit = (struct visit){
        {.ops = &task_ops, .owner = visit}, request, berth->sandbox, berth->id, .act = act};
    request_hold(request, &work_ops, visit);
    sandbox_submit(berth->sandbox, QUEUE_RUNS, &visit->task);
}

static void on_opened(struct visit *visit, struct berth *berth, const struct error *failure)
{
    struct server *server = visit->request->server;
    if (!berth)
        request_refuse(visit->request, 409, "the sandbox was closed before it had started");
    else if (failure)
        request_fail(visit->request, failure);
    else
        request_answer(visit->request, 201, berth_describe(server, berth));
    if (berth && (failure || visit->is_abandoned))
        berth_close(server, berth, "unused");
}

void serve_open(struct request *request)
{
    struct server *server = request->server;
    struct error err;
    scoped(options_free) struct options options;
    options_init(&options);
    scoped_json body = request_json(request, &err);
    scoped_json asked = body ? narrow_pick(body, NULL, &err) : NULL;
    if (!asked || settings_apply_options(server->settings, &options, &err) < 0 ||
        narrow_options(&options, asked, &err) < 0)
        request_fail(request, &err);
    else if (berths_check_room(server, &err) < 0)
        request_refuse(request, 429, "%s; close one, or try again later", err.message);
    else
        pay_visit(request, berth_add(server, sandbox_new(&server->engine, &options, true), false),
                  on_opened);
}

void serve_sandboxes(struct request *request)
{
    const struct server *server = request->server;
    json_t *list = json_array();
    for (struct berth *each = TAILQ_FIRST(&server->berths.all); each;
         each = TAILQ_NEXT(each, others)) {
        if (!each->is_closing)
            json_array_append_new(list, berth_describe(server, each));
    }
    request_answer(request, 200, json_pack("{so}", "sandboxes", list));
}

void serve_sandbox(struct request *request)
{
    const struct berth *berth = find(request);
    if (berth)
        request_answer(request, 200, berth_describe(request->server, berth));
}

void serve_interrupt(struct request *request)
{
    const struct berth *berth = find(request);
    if (!berth)
        return;
    sandbox_interrupt(berth->sandbox);
    say_done(request);
}

static void discard(struct visit *visit, struct berth *berth, const struct error *failure)
{
    if (failure) {
        sandboxes_fail(visit->request, failure);
        return;
    }
    sandbox_discard(visit->sandbox);
    say_done(visit->request);
}

static void reset(struct request *request, const struct berth *berth)
{
    sandbox_interrupt(berth->sandbox);
    pay_visit(request, berth, discard);
}

void serve_reset(struct request *request)
{
    const struct berth *berth = sandboxes_claim(request);
    if (berth)
        reset(request, berth);
}

/* An MCP client keeps its name for a sandbox, and finds a fresh one under it. */
void serve_close(struct request *request)
{
    struct berth *berth = find(request);
    if (berth && berth->is_borrowed) {
        reset(request, berth);
    } else if (berth) {
        berth_close(request->server, berth, "asked");
        say_done(request);
    }
}

static void on_installed(void *owner, struct span report, const struct error *failure)
{
    struct request *request = owner;
    struct berth *berth = request->work;
    berth->install = NULL;
    if (failure)
        request_refuse(request, 422, "%s", failure->message);
    else
        request_answer(request, 200, json_pack("{so}", "report", value_from_text(report)));
    if (berth->is_closing)
        berth_close(request->server, berth, NULL);
    request_release(request);
}

static void cancel_install(void *work)
{
    install_cancel(((struct berth *)work)->install);
}

static int start_install(struct request *request, struct berth *berth, struct error *err)
{
    static const char *const keys[] = {"packages", NULL};
    static const struct work_ops ops = {.cancel = cancel_install};
    scoped_strings names = {0};
    scoped_json body = request_json(request, err);
    if (!body || value_check_keys(body, keys, err) < 0)
        return -1;
    if (read_strings(json_object_get(body, "packages"), &names, err) < 0)
        return fail_within(err, "packages");
    berth->install = install_start(berth->sandbox, &names, on_installed, request, err);
    if (berth->install)
        request_hold(request, &ops, berth);
    return berth->install ? 0 : -1;
}

void serve_install(struct request *request)
{
    struct berth *berth = sandboxes_claim(request);
    struct error err;
    if (berth && berth->install)
        request_refuse(request, 409, "another install is under way in that sandbox");
    else if (berth && start_install(request, berth, &err) < 0)
        request_fail(request, &err);
}

/* Installs packages in an open sandbox: wheels are fetched on the host, and pip puts them in place
 * inside. Each step starts one piece of work, whose end leads to the next. After a failure or a
 * cancel, only `tidy` is left. */
#include "service/operations/handlers.h"

#include "base/abridge.h"
#include "base/fd.h"
#include "base/path.h"
#include "jail/assets.h"
#include "loop/timer.h"
#include "sandbox/run/run.h"
#include "sandbox/status.h"
#include "sandbox/transfer.h"
#include "service/packages/requirements.h"
#include "service/packages/wheels.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#define TIMEOUT_S 900
#define RETRY_MS 100
#define PIECE_BYTES (64 * KIB)
#define REASON_BYTES 1500
#define NAMES_SHOWN_BYTES 100
#define PIP_SCRIPT ASSET_FOLDER "/python/_cloche_pip.py"

struct install;
typedef int step(struct install *install, struct error *err);

struct install {
    struct operation *operation;
    struct sandbox_entry *entry;
    struct sandbox_user user;
    struct sandbox *sandbox;
    struct strings names;
    step *next;
    struct deferred step;
    struct timer *timer;
    bool has_failed, wants_all, has_uploaded;
    struct error failure;

    struct task inspection;
    char *host_python, *python;
    bool is_foreign;
    char *description; /* of a foreign interpreter, as it printed it */
    char *folder, *inner_folder;
    struct strings unsent;
    int wheel, lock;

    /* What is under way, and the result of the last run. */
    struct subprocess *fetcher;
    struct transfer *transfer;
    struct run *run;
    bool run_succeeded;
    struct result result;
    struct buffer output[2], journal;
};

static step fetch, upload, tidy, finish;

static void take_step(void *owner);

/* `failure` may be NULL. */
static void advance(struct install *install, const struct error *failure)
{
    if (failure && !install->has_failed)
        install->failure = *failure;
    install->has_failed |= failure != NULL;
    timer_stop(install->timer);
    defer(&install->sandbox->engine->loop, &install->step, take_step, install);
}

static void take_step(void *owner)
{
    struct install *install = owner;
    struct error err;
    step *next = install->has_failed && install->next != finish ? tidy : install->next;
    if (next(install, &err) < 0)
        advance(install, &err);
}

static void forget_result(struct install *install)
{
    json_decref(install->result.fields);
    json_decref(install->result.summary);
    buffer_free(&install->output[0]);
    buffer_free(&install->output[1]);
    buffer_free(&install->journal);
}

static void keep_result(struct install *install, const struct result *result)
{
    forget_result(install);
    install->result = *result;
    json_incref(result->fields);
    json_incref(result->summary);
    buffer_add(&install->journal, result->journal);
    install->result.journal = buffer_span(&install->journal);
    for (int i = 0; i < 2; i++) {
        buffer_add(&install->output[i], result->output[i]);
        install->result.output[i] = buffer_span(&install->output[i]);
    }
}

static int finish(struct install *install, struct error *err)
{
    wheels_remove_folder(install->folder);
    fd_close(&install->lock);
    sandbox_entry_remove_user(install->entry, &install->user);
    operation_finish(install->operation,
                     install->has_failed
                         ? (struct outcome){&install->failure, .refusal = REFUSAL_INSTALL_FAILED}
                         : (struct outcome){.result = &install->result});
    timer_free(install->timer);
    strings_free(&install->names);
    strings_free(&install->unsent);
    forget_result(install);
    free(install->host_python);
    free(install->python);
    free(install->description);
    free(install->inner_folder);
    free(install);
    return 0;
}

static void on_run_finished(void *owner, const struct result *result, const struct error *failure)
{
    struct install *install = owner;
    bool was_tidying = install->next == finish;
    install->run = NULL;
    admission_pause(install->operation->service, install->operation->slot, WAIT_INSTALL);
    install->run_succeeded = result && strcmp(result->status, "ok") == 0;
    if (result && !was_tidying)
        keep_result(install, result);
    advance(install, was_tidying ? NULL : failure);
}

/* An install holds a slot only while a command of its runs in a sandbox. */
static bool may_begin(void *owner)
{
    const struct install *install = owner;
    return admission_claim(install->operation->service, install->operation->slot, sandbox_wake,
                           run_status_of(install->run).sandbox);
}

/* `words` ends with NULL, and `more` may be NULL. With `apart`, it has a sandbox to itself. */
static int run_command(struct install *install, const char *const *words,
                       const struct strings *more, struct options *apart, struct error *err)
{
    static const struct run_client client = {.finished = on_run_finished, .may_begin = may_begin};
    scoped_json long_timeout = json_pack("{si}", "timeout", TIMEOUT_S);
    scoped(run_spec_free) struct run_spec spec;
    run_spec_init(&spec);
    for (; *words; words++)
        strings_add(&spec.argv, string_copy(*words));
    for (size_t i = 0; more && i < more->count; i++)
        strings_add(&spec.argv, string_copy(more->items[i]));
    if (gate_settings_finish(&spec.gate, err) < 0)
        return -1;
    install->run = apart ? run_once(install->sandbox->engine, apart, &spec, &client, install, err)
                         : run_in(install->sandbox, long_timeout, &spec, &client, install, err);
    return install->run ? 0 : -1;
}

static int tidy(struct install *install, struct error *err)
{
    struct error unused;
    const char *const words[] = {"rm", "-rf", install->inner_folder, NULL};
    install->next = finish;
    bool is_closing = !install->entry->owner;
    if (!install->has_uploaded || is_closing ||
        run_command(install, words, NULL, NULL, &unused) < 0)
        advance(install, NULL);
    return 0;
}

static int fail_with(const struct install *install, const char *what, struct span reason,
                     struct error *err)
{
    scoped_buffer text = {0};
    buffer_add_text(&text, "cannot install");
    for (size_t i = 0; i < install->names.count && text.length < NAMES_SHOWN_BYTES; i++)
        buffer_add_format(&text, "%s %s", i ? "," : "", install->names.items[i]);
    span_take(&reason, reason.length - MIN(reason.length, REASON_BYTES));
    return fail(err, 0, "%s: %s: %.*s", buffer_data(&text), what, (int)reason.length, reason.data);
}

static int fail_with_result(const struct install *install, const char *what, struct error *err)
{
    scoped_buffer text = {0};
    buffer_add_format(&text, "its status is %s\n", install->result.status);
    abridge_add(&text, install->result.output[1], REASON_BYTES / 2);
    const json_t *notes = json_object_get(install->result.fields, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        buffer_add_format(&text, "\n%.300s", value_text(json_array_get(notes, i)));
    return fail_with(install, what, buffer_span(&text), err);
}

static int judge(struct install *install, struct error *err)
{
    if (install->run_succeeded)
        return tidy(install, err);
    if (install->wants_all || !strstr(buffer_data(&install->output[1]), PIP_NOT_FOUND))
        return fail_with_result(install, "pip failed", err);
    /* What the host has was not fetched, and an earlier install has hidden it inside. */
    install->wants_all = true;
    return fetch(install, err);
}

static int run_pip(struct install *install, struct options *apart, struct error *err)
{
    const char *const words[] = {
        "pip", "install", "--no-index", "--find-links", install->inner_folder, NULL,
    };
    install->next = judge;
    return run_command(install, words, &install->names, apart, err);
}

static void on_wants_data(void *owner)
{
    struct install *install = owner;
    struct error unused;
    scoped_buffer piece = {0};
    if (fd_read_some(install->wheel, &piece, PIECE_BYTES) < 0 ||
        transfer_write(install->transfer, buffer_span(&piece), &unused) < 0)
        transfer_cancel(install->transfer);
}

static void on_uploaded(void *owner, const struct error *failure, int errnum)
{
    struct install *install = owner;
    install->transfer = NULL;
    fd_close(&install->wheel);
    advance(install, failure);
}

static int upload(struct install *install, struct error *err)
{
    static const struct transfer_client client = {.wants_data = on_wants_data,
                                                  .finished = on_uploaded};
    struct strings *unsent = &install->unsent;
    if (!unsent->count)
        return run_pip(install, NULL, err);
    scoped_string name = unsent->items[--unsent->count];
    scoped_string from = path_join(install->folder, name);
    scoped_string to = path_join(install->inner_folder, name);
    scoped_fd wheel = open(from, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (wheel < 0)
        return fail(err, errno, "cannot read %s", name);
    install->has_uploaded = true;
    install->transfer = transfer_start(install->sandbox, CHANNEL_UPLOAD, to, &client, install, err);
    install->wheel = install->transfer ? fd_take(&wheel) : -1;
    return install->transfer ? 0 : -1;
}

static char *copy_or_null(const char *text)
{
    return text ? string_copy(text) : NULL;
}

/* The same software and limits, with nothing of the host but the two folders. */
static int set_up_installer(const struct install *install, struct options *options,
                            struct error *err)
{
    const struct options *theirs = &install->sandbox->options;
    scoped_string packages =
        string_format("%s:" GUEST_SHARED_PACKAGES ":rw", theirs->packages_path);
    scoped_string wheels = string_format("%s:%s", install->folder, install->inner_folder);
    scoped_json map =
        json_pack("{si s[oo]}", "timeout", TIMEOUT_S, "mounts", value_from_name(span_of(packages)),
                  value_from_name(span_of(wheels)));
    options->backend = theirs->backend;
    options->names_backend = true;
    options->spec.under_gvisor = theirs->spec.under_gvisor;
    options->spec.strict = theirs->spec.strict;
    options->spec.memory_bytes = theirs->spec.memory_bytes;
    options->spec.disk_bytes = theirs->spec.disk_bytes;
    options->spec.cpu_cores = theirs->spec.cpu_cores;
    options->spec.image = copy_or_null(theirs->spec.image);
    options->spec.rootfs = copy_or_null(theirs->spec.rootfs);
    options->spec.python = copy_or_null(install->python);
    return options_apply(options, map, "/", err);
}

/* In a sandbox of its own, since no program may ever write to what others will import. */
static int install_for_all(struct install *install, struct error *err)
{
    scoped_string path = path_join(install->sandbox->options.packages_path, ".lock");
    /* Write-only, so that no program can open it on its read-only mount, and hold it. */
    int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    if (install->lock < 0 && (install->lock = open(path, flags, 0222)) < 0)
        return fail(err, errno, "cannot open %s", path);
    if (flock(install->lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return fail(err, errno, "cannot lock %s", path);
        timer_set(install->timer, RETRY_MS, take_step);
        return 0;
    }
    scoped(options_free) struct options options;
    options_init(&options);
    return set_up_installer(install, &options, err) < 0 ? -1 : run_pip(install, &options, err);
}

static void forget_fetcher(struct install *install)
{
    install->fetcher = NULL;
    install->operation->service->fetch_count--;
}

static void on_fetched(void *owner, const struct subprocess_exit *ending)
{
    struct install *install = owner;
    struct error err;
    forget_fetcher(install);
    install->next = install->sandbox->options.packages_path ? install_for_all : upload;
    wheels_list(install->folder, &install->unsent);
    fail_with(install, "cannot get the wheels", ending->stderr_tail, &err);
    err.kind = wheels_host_ran_out(err.message) ? ERROR_SANDBOX : ERROR_CONFIG;
    if (strstr(err.message, PIP_NOT_FOUND))
        error_append(&err, "\nCheck the name; only wheels can be used, and not source archives.");
    advance(install, ending->status ? &err : NULL);
}

static void stop(struct install *install, const struct error *why)
{
    if (install->run && install->next != finish)
        run_cancel(install->run, SIGINT);
    if (install->transfer)
        transfer_cancel(install->transfer);
    install->failure = *why;
    install->has_failed = true;
    if (install->fetcher) {
        subprocess_abandon(install->fetcher);
        forget_fetcher(install);
        advance(install, NULL);
    }
}

static void on_fetch_overdue(void *owner)
{
    stop(owner, &(struct error){ERROR_SANDBOX, "fetching the wheels took too long"});
}

static int fetch(struct install *install, struct error *err)
{
    struct service *service = install->operation->service;
    if (service->limits && service->fetch_count >= service->limits->max_runs) {
        install->next = fetch;
        timer_set(install->timer, RETRY_MS, take_step);
        return 0;
    }
    scoped_strings words = {0};
    const char *mode = install->description ? "for" : install->wants_all ? "all" : "lacking";
    strings_add(&words, string_copy(mode));
    if (install->description)
        strings_add(&words, string_copy(install->description));
    strings_add(&words, string_copy(install->folder));
    for (size_t i = 0; i < install->names.count; i++)
        strings_add(&words, string_copy(install->names.items[i]));
    install->fetcher = wheels_fetch(install->operation, &install->sandbox->options.spec,
                                    install->host_python, &words, on_fetched, install, err);
    timer_set(install->timer, TIMEOUT_S * 1000, on_fetch_overdue);
    service->fetch_count += install->fetcher != NULL;
    return install->fetcher ? 0 : -1;
}

static int take_description(struct install *install, struct error *err)
{
    if (!install->run_succeeded)
        return fail_with_result(install, "it needs a Python with pip in the image", err);
    install->description = span_copy(buffer_span(&install->output[0]));
    install->wants_all = true;
    return fetch(install, err);
}

static int begin(struct install *install, struct error *err)
{
    const char *const words[] = {install->python ? install->python : "python3", PIP_SCRIPT,
                                 "describe", NULL};
    if (!(install->folder =
              wheels_make_folder(install->operation, &install->sandbox->options.spec, err)))
        return -1;
    install->next = take_description;
    return install->is_foreign ? run_command(install, words, NULL, NULL, err) : fetch(install, err);
}

static void inspect(void *owner, struct guest *guest, const struct error *failure)
{
    struct install *install = owner;
    struct error err;
    if (!failure) {
        const struct instance *instance = guest->instance;
        install->python = copy_or_null(instance->python);
        install->is_foreign = instance->python_is_foreign;
        install->host_python = wheels_choose_python(
            install->operation, &install->sandbox->options.spec, instance, &err);
    }
    sandbox_done(install->sandbox, &install->inspection);
    advance(install, failure ? failure : install->host_python ? NULL : &err);
}

static void cancel(struct operation *operation, int signal_number)
{
    stop(operation->state, &(struct error){ERROR_SANDBOX, "the install was cancelled"});
}

int packages_install(struct operation *operation, struct error *err)
{
    static const struct task_ops ops = {.begin = inspect};
    static const struct operation_controls controls = {.cancel = cancel};
    struct sandbox *sandbox = operation->entry->sandbox;
    bool is_restricted =
        !(operation->principal.rights & RIGHT_HOST) || operation_flag(operation, "restricted");
    scoped_strings names = {0};
    if (read_strings(json_object_get(operation->params, "packages"), &names, err) < 0)
        return fail_within(err, "packages");
    if (requirements_check(&names, is_restricted ? &sandbox->options.allowed_packages : NULL, err) <
        0)
        return -1;
    if (admission_try_pause(operation->service, operation->slot, WAIT_INSTALL, err) < 0) {
        operation->refusal = REFUSAL_LIMIT;
        return -1;
    }
    struct install *install = operation->state = memory_new(sizeof *install);
    *install = (struct install){
        .operation = operation,
        .entry = operation->entry,
        .user.operation = operation,
        .sandbox = sandbox,
        .names = names,
        .next = begin,
        .timer = timer_new(&sandbox->engine->loop, install),
        .inspection = {.ops = &ops, .owner = install},
        .inner_folder = string_format("/tmp/%s", id_new(".wheels").text),
        .wheel = -1,
        .lock = -1,
    };
    names = (struct strings){0};
    operation->controls = &controls;
    sandbox_entry_add_user(install->entry, &install->user);
    sandbox_submit(sandbox, QUEUE_QUERIES, &install->inspection);
    return 0;
}

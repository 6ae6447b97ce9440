/* Each step starts one piece of work, whose end leads to the next. After a failure or a cancel,
 * only `tidy` is left. */
#include "front/install.h"

#include "base/fd.h"
#include "base/id.h"
#include "base/path.h"
#include "front/requirements.h"
#include "front/wheels.h"
#include "jail/assets.h"
#include "loop/timer.h"
#include "sandbox/run/run.h"
#include "sandbox/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#define TIMEOUT_S 900
#define LOCK_RETRY_MS 100
#define PIECE_BYTES (64 * KIB)
#define COMPLAINT_BYTES KIB
#define PIP_SCRIPT ASSET_FOLDER "/python/_cloche_pip.py"

typedef int step(struct install *install, struct error *err);

struct install {
    struct sandbox *sandbox;
    struct strings names;
    install_callback *done;
    void *owner;
    step *next;
    struct timer *timer;
    bool has_failed, wants_all, has_uploaded;
    struct error failure;

    struct task inspection;
    char *host_python, *python;
    bool is_foreign;
    char *description; /* of a foreign interpreter, in its own words */
    char *folder, *inner_folder;
    struct strings unsent;
    int wheel, lock;

    /* What is under way, and what the last run printed. */
    struct subprocess *child;
    struct transfer *transfer;
    struct run *run;
    bool run_succeeded;
    struct buffer output[2];
};

static step fetch, upload, tidy, finish;

static void take_step(void *owner)
{
    struct install *install = owner;
    step *next = install->has_failed && install->next != finish ? tidy : install->next;
    if (next(install, &install->failure) == 0)
        return;
    install->has_failed = true;
    timer_set(install->timer, 0, take_step);
}

/* `failure` may be NULL. */
static void advance(struct install *install, const struct error *failure)
{
    if (failure && !install->has_failed)
        install->failure = *failure;
    install->has_failed |= failure != NULL;
    timer_set(install->timer, 0, take_step);
}

static int finish(struct install *install, struct error *err)
{
    install->done(install->owner, buffer_span(&install->output[0]),
                  install->has_failed ? &install->failure : NULL);
    wheels_remove_folder(install->folder);
    fd_close(&install->lock);
    timer_free(install->timer);
    strings_free(&install->names);
    strings_free(&install->unsent);
    buffer_free(&install->output[0]);
    buffer_free(&install->output[1]);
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
    install->run_succeeded = result && strcmp(result->status, "ok") == 0;
    for (int i = 0; i < 2 && result && !was_tidying; i++) {
        buffer_free(&install->output[i]);
        buffer_add(&install->output[i], result->output[i]);
    }
    if (result && !install->run_succeeded && !result->output[1].length)
        buffer_add_format(&install->output[1], "its status is %s", result->status);
    advance(install, was_tidying ? NULL : failure);
}

/* `words` ends with NULL, and `more` may be NULL. With `apart`, it has a sandbox to itself. */
static int run_command(struct install *install, const char *const *words,
                       const struct strings *more, struct options *apart, struct error *err)
{
    static const struct run_client client = {.finished = on_run_finished};
    scoped_json patient = json_pack("{si}", "timeout", TIMEOUT_S);
    scoped(run_spec_free) struct run_spec spec;
    run_spec_init(&spec);
    for (; *words; words++)
        strings_add(&spec.argv, string_copy(*words));
    for (size_t i = 0; more && i < more->count; i++)
        strings_add(&spec.argv, string_copy(more->items[i]));
    if (gate_settings_finish(&spec.gate, err) < 0)
        return -1;
    install->run = apart ? run_once(install->sandbox->engine, apart, &spec, &client, install, err)
                         : run_in(install->sandbox, patient, &spec, &client, install, err);
    return install->run ? 0 : -1;
}

static int tidy(struct install *install, struct error *err)
{
    struct error unused;
    const char *const words[] = {"rm", "-rf", install->inner_folder, NULL};
    install->next = finish;
    if (!install->has_uploaded || run_command(install, words, NULL, NULL, &unused) < 0)
        advance(install, NULL);
    return 0;
}

static int fail_with(struct error *err, const char *what, struct span complaint)
{
    span_take(&complaint, complaint.length - MIN(complaint.length, COMPLAINT_BYTES));
    return fail_config(err, 0, "%s: %.*s", what, (int)complaint.length, complaint.data);
}

static int judge(struct install *install, struct error *err)
{
    if (install->run_succeeded)
        return tidy(install, err);
    if (install->wants_all || !strstr(buffer_data(&install->output[1]), PIP_NOT_FOUND))
        return fail_with(err, "pip failed", buffer_span(&install->output[1]));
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
        timer_set(install->timer, LOCK_RETRY_MS, take_step);
        return 0;
    }
    scoped(options_free) struct options options;
    options_init(&options);
    return set_up_installer(install, &options, err) < 0 ? -1 : run_pip(install, &options, err);
}

static void on_fetched(void *owner, const struct subprocess_exit *ending)
{
    struct install *install = owner;
    struct error err;
    install->child = NULL;
    install->next = install->sandbox->options.packages_path ? install_for_all : upload;
    wheels_list(install->folder, &install->unsent);
    fail_with(&err, "cannot get the wheels", ending->stderr_tail);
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
    if (install->child) {
        subprocess_abandon(install->child);
        timer_set(install->timer, 0, take_step);
    }
    install->child = NULL;
    install->failure = *why;
    install->has_failed = true;
}

static void on_fetch_overdue(void *owner)
{
    stop(owner, &(struct error){ERROR_SANDBOX, "fetching the wheels took too long"});
}

static int fetch(struct install *install, struct error *err)
{
    scoped_strings words = {0};
    const char *mode = install->description ? "for" : install->wants_all ? "all" : "lacking";
    strings_add(&words, string_copy(mode));
    if (install->description)
        strings_add(&words, string_copy(install->description));
    strings_add(&words, string_copy(install->folder));
    for (size_t i = 0; i < install->names.count; i++)
        strings_add(&words, string_copy(install->names.items[i]));
    install->child = wheels_fetch(&install->sandbox->engine->loop, install->host_python, &words,
                                  on_fetched, install, err);
    timer_set(install->timer, TIMEOUT_S * 1000, on_fetch_overdue);
    return install->child ? 0 : -1;
}

static int take_description(struct install *install, struct error *err)
{
    if (!install->run_succeeded)
        return fail_with(err, "installing needs a Python with pip in the image",
                         buffer_span(&install->output[1]));
    install->description = span_copy(buffer_span(&install->output[0]));
    install->wants_all = true;
    return fetch(install, err);
}

static int begin(struct install *install, struct error *err)
{
    const char *const words[] = {install->python ? install->python : "python3", PIP_SCRIPT,
                                 "describe", NULL};
    if (!(install->folder = wheels_make_folder(&install->sandbox->options.spec, err)))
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
        install->host_python =
            wheels_choose_python(&install->sandbox->options.spec, instance, &err);
    }
    sandbox_done(install->sandbox, &install->inspection);
    advance(install, failure ? failure : install->host_python ? NULL : &err);
}

struct install *install_start(struct sandbox *sandbox, const struct strings *names,
                              install_callback *done, void *owner, struct error *err)
{
    static const struct task_ops ops = {.begin = inspect};
    if (requirements_check(names, &sandbox->options.allowed_packages, err) < 0)
        return NULL;
    struct install *install = memory_new(sizeof *install);
    *install = (struct install){
        .sandbox = sandbox,
        .done = done,
        .owner = owner,
        .next = begin,
        .timer = timer_new(&sandbox->engine->loop, install),
        .inspection = {.ops = &ops, .owner = install},
        .inner_folder = string_format("/tmp/%s", id_new(".wheels").text),
        .wheel = -1,
        .lock = -1,
    };
    for (size_t i = 0; i < names->count; i++)
        strings_add(&install->names, string_copy(names->items[i]));
    sandbox_submit(sandbox, QUEUE_QUERIES, &install->inspection);
    return install;
}

void install_cancel(struct install *install)
{
    stop(install, &(struct error){ERROR_SANDBOX, "the install was cancelled"});
}

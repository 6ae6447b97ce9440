/* `cloche doctor`. */
#include "backend/features.h"
#include "front/cli/commands.h"
#include "front/cli/print.h"
#include "front/cli/verify/probe_runner.h"
#include "jail/assets.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#define OLDEST_KERNEL "5.15"

/* Each back end gets those of the options that it takes. */
static json_t *try_start(const struct arguments *arguments, enum backend_id backend, bool strict,
                         struct error *err)
{
    scoped(options_free) struct options options;
    if (probe_options(arguments, &options, err) < 0)
        return NULL;
    options.backend = backend;
    options.names_backend = true;
    options.spec.strict |= strict;
    if (backend == BACKEND_NATIVE)
        string_replace(&options.spec.image, NULL);
    if (backend == BACKEND_DOCKER)
        string_replace(&options.spec.rootfs, NULL);
    scoped_json result = probe_run(&options, "start", NULL, err);
    const char *status = probe_text(result, "status");
    if (result && strcmp(status, "ok") != 0)
        error_set(err, ERROR_SANDBOX, 0, "it started, but a program ended with the status %s",
                  status);
    return strcmp(status, "ok") == 0 ? json_incref(result) : NULL;
}

static void add_note(json_t *notes, const char *text)
{
    json_array_append_new(notes, value_from_text(span_of(text)));
}

static void note_stand_ins(const struct arguments *arguments, enum backend_id backend,
                           json_t *notes)
{
    struct error refusal;
    scoped_json strict = try_start(arguments, backend, true, &refusal);
    const char *cause = strict ? NULL : strstr(refusal.message, "no cgroup");
    if (cause) {
        scoped_string note = string_format("Some limits have stand-ins, since %s.", cause);
        add_note(notes, note);
    }
}

static json_t *examine(const struct arguments *arguments, enum backend_id backend, bool has_image,
                       struct error *err)
{
    scoped_json result = try_start(arguments, backend, false, err);
    if (!result && strcmp(err->message, "interrupted") == 0)
        return NULL;
    json_t *layers = json_object_get(result, "layers");
    json_t *notes = result ? json_copy(json_object_get(result, "notes")) : json_array();
    if (result && (backend == BACKEND_NATIVE || (backend == BACKEND_GVISOR && !has_image)))
        note_stand_ins(arguments, backend, notes);
    if (result && backend == BACKEND_NATIVE &&
        !json_integer_value(json_object_get(layers, "landlock")))
        add_note(notes, "Landlock is not in force. It needs Linux 5.19, with landlock in the boot "
                        "option lsm=.");
    // clang-format off
    return json_pack("{sb so? sO? so so}",
        "ok", result != NULL,
        "error", result ? NULL : value_from_text(span_of(err->message)),
        "layers", layers,
        "notes", notes,
        "traits", features_describe(backend, has_image));
    // clang-format on
}

static void print_finding(const char *name, const json_t *finding)
{
    const json_t *layers = value_member(finding, "layers"), *note;
    if (layers)
        print_format("%-7s works   memory: %s, cpu: %s, pids: %s", name,
                     probe_text(layers, "memory"), probe_text(layers, "cpu"),
                     probe_text(layers, "pids"));
    else
        print_format("%-7s FAILS   %s", name, probe_text(finding, "error"));
    size_t i;
    json_array_foreach (json_object_get(finding, "notes"), i, note)
        print_format("%-15s %s", "", json_string_value(note));
}

static json_t *describe_host(bool prints)
{
    struct utsname host;
    uname(&host);
    json_t *notes = json_array();
    if (strverscmp(host.release, OLDEST_KERNEL) < 0)
        add_note(notes, "This kernel is older than Linux " OLDEST_KERNEL ", which Cloche needs. "
                        "Install your distribution's newer one.");
    if (prints)
        print_format("Cloche " CLOCHE_VERSION " on Linux %s, %s", host.release, host.machine);
    if (prints && json_array_size(notes))
        print_format("%s", json_string_value(json_array_get(notes, 0)));
    return json_pack("{ss so so s{}}", "version", CLOCHE_VERSION, "kernel",
                     value_from_text(span_of(host.release)), "notes", notes, "backends");
}

static int examine_all(const struct arguments *arguments, struct error *err)
{
    struct span dockerfile = embedded_content(asset_dockerfile);
    if (own_flag_is_set(arguments, "dockerfile"))
        return fwrite(dockerfile.data, 1, dockerfile.length, stdout) != dockerfile.length;
    scoped(options_free) struct options options;
    if (probe_options(arguments, &options, err) < 0)
        return -1;
    enum backend_id chosen =
        options.names_backend || !options.spec.image ? options.backend : BACKEND_DOCKER;
    bool prints = !own_flag_is_set(arguments, "json"), works = false;
    scoped_json report = describe_host(prints);
    for (enum backend_id id = 0; id < BACKEND_COUNT; id++) {
        if (options.names_backend && id != chosen)
            continue;
        json_t *finding = examine(arguments, id, options.spec.image, err);
        if (!finding)
            return -1;
        works |= id == chosen && json_is_true(json_object_get(finding, "ok"));
        json_object_set_new(json_object_get(report, "backends"), backend_get(id)->name, finding);
        if (prints)
            print_finding(backend_get(id)->name, finding);
    }
    json_object_set_new(report, "ok", json_boolean(works));
    if (!prints)
        print_json(report);
    return !works;
}

static const struct option flags[] = {
    PROBE_FLAGS,
    {"dockerfile", "dockerfile", OPTION_SWITCH,
     .help = "only print the default image's Dockerfile"},
    {0},
};

const struct command command_doctor = {
    .name = "doctor",
    .summary = "say what this host can do, and the fix for what it cannot",
    .usage = "Usage: cloche doctor [options]\n\n"
             "Starts a sandbox on each back end, and gives the smallest fix for what fails. It "
             "exits with 0\n"
             "if the back end that these options choose works, and else with 1.\n",
    .sets = {PROBE_FLAG_SETS(flags)},
    .run = examine_all,
};

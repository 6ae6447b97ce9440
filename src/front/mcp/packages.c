/* install_packages. */
#include "agent/transcript.h"
#include "front/install.h"
#include "front/mcp/catalog.h"
#include "json/read.h"

#define REPORT_BYTES 2000

static void on_installed(void *errand, struct span report, const struct error *failure)
{
    scoped_buffer text = {0};
    transcript_add_short(&text, report, REPORT_BYTES);
    if (failure)
        errand_fail(errand, failure);
    else
        errand_say(errand, buffer_span(&text));
}

static int begin(struct errand *errand, struct error *err)
{
    scoped_strings names = {0};
    if (read_strings(json_object_get(errand->args, "packages"), &names, err) < 0)
        return fail_within(err, "packages");
    errand->work = install_start(errand->desk->sandbox, &names, on_installed, errand, err);
    return errand->work ? 0 : -1;
}

static void cancel(struct errand *errand)
{
    install_cancel(errand->work);
}

const struct offer install_packages_offer = {
    .name = "install_packages",
    .description = "Installs Python packages in the sandbox, by names such as rich or rich>=13.",
    .parameters = "\"packages\": {\"type\": \"array\", \"items\": {\"type\": \"string\"}, "
                  "\"maxItems\": 100}",
    .required = "\"packages\"",
    .in_sandbox = true,
    .takes_turns = true,
    .begin = begin,
    .cancel = cancel,
};

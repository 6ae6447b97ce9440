/* What a sandbox says of a run, with bars between: its runner's text, the paths that it changed,
 * and its output. Its words cannot overrule what the host saw. */
#include "harness.h"

#include "agent/answer.h"
#include "base/path.h"

static void check_files(const json_t *files)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        scoped_string name = value_to_name(json_array_get(files, i));
        require(name && name[0] != '/');
        scoped_string joined = path_join("/workspace", name);
        scoped_string path = path_normalise(joined);
        require(path_within(path, "/workspace"));
    }
}

static void check(struct span input, enum stop_reason stop)
{
    static const struct gate_findings no_findings;
    scoped(options_free) struct options options;
    scoped(run_facts_free) struct run_facts facts;
    options_init(&options);
    options.output_bytes = 64;
    run_facts_init(&facts, &options, string_copy("main.py"));
    facts.stop = stop;
    capture_add(&facts.runner_text, take_until(&input, '|'));
    buffer_add(&facts.changes, take_until(&input, '|'));
    capture_add(&facts.output[0], input);
    bool is_done = run_facts_read_runner(&facts);

    struct result result = result_build(&facts, &options, NULL, &no_findings);
    scoped_json fields = result.fields;
    require_writable(fields);
    require(result.exit_code >= 0 && result.exit_code <= 255);
    if (stop == STOP_TIMEOUT)
        require(result.exit_code == 124 && strcmp(result.status, "timeout") == 0);
    else
        require(strcmp(result.status, is_done && !result.exit_code ? "ok" : "error") == 0);
    check_files(json_object_get(fields, "files"));

    scoped_buffer text = {0};
    scoped_json answer = answer_read(&result, &text);
    require(json_is_null(answer) || holds(result.output[0], "RESULT:"));
    require(!answer_is_missing(&result) || !input.length);
}

void fuzz(struct span input)
{
    check(input, STOP_NONE);
    check(input, STOP_TIMEOUT);
}

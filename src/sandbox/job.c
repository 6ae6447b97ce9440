#include "sandbox/job.h"

#include "backend/kit.h"
#include "base/path.h"
#include "wire/protocol.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

void job_add_upload(struct job *job, const char *path, struct span content)
{
    job->uploads = memory_resize(job->uploads, job->upload_count + 1, sizeof *job->uploads);
    struct upload *upload = &job->uploads[job->upload_count++];
    *upload = (struct upload){.path = string_copy(path)};
    buffer_add(&upload->content, content);
}

void job_init(struct job *job)
{
    *job = (struct job){0};
    gate_settings_init(&job->gate);
}

void job_set_code(struct job *job, const struct language *language, struct span code)
{
    job->language = language;
    job_add_upload(job, language->source_path, code);
}

int job_add_file(struct job *job, const char *name, struct span content, struct error *err)
{
    if (strlen(name) >= PATH_MAX)
        return fail_config(err, 0, "'%.100s...' is too long for a path", name);
    scoped_string joined = path_join(GUEST_WORKSPACE, name);
    scoped_string path = path_normalise(joined);
    if (!path_within(path, GUEST_WORKSPACE) || strcmp(path, GUEST_WORKSPACE) == 0)
        return fail_config(err, 0, "'%s' is not a file within the workspace", name);
    job_add_upload(job, path, content);
    return 0;
}

struct span job_code(const struct job *job)
{
    return job->language ? buffer_span(&job->uploads[0].content) : span_of("");
}

char *job_source_name(const struct job *job)
{
    if (job->turn)
        return string_format("<turn %" PRIu64 ">", job->turn);
    return string_copy(job->language ? job->language->source_path : "");
}

bool job_uses_runner(const struct job *job)
{
    return job->language && !job->language->command[0];
}

static void add_strings(struct buffer *out, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        buffer_add(out, (struct span){list->items[i], strlen(list->items[i]) + 1});
}

static int write_command(uint32_t flags, const struct strings *argv,
                         const struct environment *environment, const struct instance *instance,
                         struct buffer *command, struct error *err)
{
    scoped_strings env = {0};
    environment_build(environment, instance, &env);
    buffer_add_u32(command, flags);
    buffer_add_u32(command, (uint32_t)argv->count);
    add_strings(command, argv);
    add_strings(command, &env);
    if (command->length > FRAME_PAYLOAD_MAX)
        return fail_config(err, 0, "the command and env take %zu bytes, over the limit of %zu",
                           command->length, FRAME_PAYLOAD_MAX);
    return 0;
}

/* A runner is told its arguments once it has connected. */
int job_runner_command(uint32_t flags, bool for_turns, const struct environment *environment,
                       const struct instance *instance, struct buffer *command, struct error *err)
{
    if (!instance->python)
        return fail_config(err, 0, "%s", instance->why_no_python);
    scoped_strings argv = {0};
    strings_add(&argv, string_copy(instance->python));
    strings_add(&argv, string_copy(for_turns ? KIT_PYTHON "/_cloche_turns.py"
                                             : KIT_PYTHON "/_cloche_runner.py"));
    return write_command(flags | START_RUNNER, &argv, environment, instance, command, err);
}

int job_command(const struct job *job, const struct options *options,
                const struct instance *instance, struct buffer *command, struct error *err)
{
    scoped(environment_free) struct environment environment;
    environment_init(&environment, options);
    uint32_t flags = job->turn ? START_TURN : 0;
    if (job_uses_runner(job))
        return job_runner_command(flags, job->turn, &environment, instance, command, err);
    scoped_strings argv = {0};
    if (job->language) {
        for (const char *const *word = job->language->command; *word; word++)
            strings_add(&argv, string_copy(*word));
        strings_add(&argv, string_copy(job->language->source_path));
    }
    for (size_t i = 0; i < job->argv.count; i++)
        strings_add(&argv, string_copy(job->argv.items[i]));
    return write_command(flags, &argv, &environment, instance, command, err);
}

void job_brief_runner(const struct job *job, struct buffer *brief)
{
    scoped_json tools = toolset_describe(&job->gate.tools);
    scoped_string name = job_source_name(job);
    value_dump(tools, brief);
    buffer_add_byte(brief, 0);
    buffer_add(brief, (struct span){name, strlen(name) + 1});
    if (job->turn)
        buffer_add(brief, job_code(job));
    else
        add_strings(brief, &job->argv);
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < job->upload_count; i++) {
        free(job->uploads[i].path);
        buffer_free(&job->uploads[i].content);
    }
    free(job->uploads);
    strings_free(&job->argv);
    buffer_free(&job->input);
    gate_settings_free(&job->gate);
    journal_free(&job->journal);
    *job = (struct job){0};
}

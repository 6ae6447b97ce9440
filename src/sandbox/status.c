#include "sandbox/status.h"

#include "sandbox/run/state.h"

struct run_status run_status_of(const struct run *run)
{
    return (struct run_status){
        .id = run->facts.id.text,
        .sandbox = run->sandbox,
        .labels = run->options.labels,
        .gate = run->gate,
        .wall_ms = run->started_ns ? (uv_hrtime() - run->started_ns) / 1000000 : 0,
        .has_started = run->started_ns != 0,
    };
}

const struct usage *sandbox_usage(struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_READY ? guest_measure(sandbox->guest) : NULL;
}

json_t *sandbox_describe_usage(struct sandbox *sandbox)
{
    const struct usage *usage = sandbox_usage(sandbox);
    if (!usage)
        return json_null();
    // clang-format off
    return json_pack("{sI sI sI sI sI sI}",
        "memory_bytes", (json_int_t)usage->memory_bytes,
        "memory_limit_bytes", (json_int_t)sandbox->options.spec.memory_bytes,
        "peak_memory_bytes", (json_int_t)usage->peak_memory_bytes,
        "disk_bytes", (json_int_t)usage->disk_bytes,
        "cpu_ms", (json_int_t)(usage->cpu_us / 1000),
        "processes", (json_int_t)usage->processes);
    // clang-format on
}

bool sandbox_is_busy(const struct sandbox *sandbox)
{
    return !TAILQ_EMPTY(&sandbox->queues[QUEUE_RUNS]) ||
           !TAILQ_EMPTY(&sandbox->queues[QUEUE_FILES]);
}

size_t sandbox_count_tasks(const struct sandbox *sandbox, enum task_queue queue)
{
    size_t count = 0;
    const struct task *each;
    TAILQ_FOREACH (each, &sandbox->queues[queue], link)
        count++;
    return count;
}

bool sandbox_ask_for_jobs(struct sandbox *sandbox, const struct channel_ops *ops, void *owner)
{
    if (sandbox->state == SANDBOX_READY)
        channel_open(&sandbox->guest->mux, CHANNEL_JOBS, (struct span){0}, ops, owner);
    return sandbox->state == SANDBOX_READY;
}

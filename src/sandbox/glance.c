#include "sandbox/glance.h"

#include "sandbox/run_state.h"

struct glance glance_at_run(const struct run *run)
{
    return (struct glance){
        .id = run->evidence.id.text,
        .session = run->session,
        .labels = run->options.labels,
        .gate = run->gate,
        .wall_ms = run->started_ns ? (uv_hrtime() - run->started_ns) / 1000000 : 0,
        .has_started = run->started_ns != 0,
    };
}

const struct usage *glance_at_usage(struct session *session)
{
    return session->state == SESSION_READY ? sandbox_measure(session->sandbox) : NULL;
}

json_t *glance_describe_usage(struct session *session)
{
    const struct usage *usage = glance_at_usage(session);
    if (!usage)
        return json_null();
    // clang-format off
    return json_pack("{sI sI sI sI sI sI}",
        "memory_bytes", (json_int_t)usage->memory_bytes,
        "memory_limit_bytes", (json_int_t)session->options.spec.memory_bytes,
        "peak_memory_bytes", (json_int_t)usage->peak_memory_bytes,
        "disk_bytes", (json_int_t)usage->disk_bytes,
        "cpu_ms", (json_int_t)(usage->cpu_us / 1000),
        "processes", (json_int_t)usage->processes);
    // clang-format on
}

bool glance_is_busy(const struct session *session)
{
    return !TAILQ_EMPTY(&session->lanes[LANE_RUNS]) || !TAILQ_EMPTY(&session->lanes[LANE_FILES]);
}

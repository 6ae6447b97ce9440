/* A u32 offset and a u32 length, and then the bytes that replace those of a genuine log. */
#include "harness.h"

#include "audit/file.h"
#include "audit/verify.h"
#include "base/fd.h"
#include "base/timestamp.h"

#include <fcntl.h>
#include <unistd.h>

#define RECORD "{\"v\":1,\"event\":\"call\"\n"

static const struct audit_keyring keyring = {.secret = "key"};
static struct buffer genuine, genuine_head;

/* Chance and the clock would make each run a different one. */
struct id __wrap_id_new(const char *prefix)
{
    return genuine.length ? (struct id){"log-2222222222222222"}
                          : (struct id){"log-1111111111111111"};
}

struct timestamp __wrap_timestamp_now(void)
{
    return (struct timestamp){"2030-06-15T12:00:00.000Z"};
}

static int append(const char *path)
{
    struct error err;
    scoped(audit_file_close) struct audit_file file = {.path = path, .keyring = &keyring, .fd = -1};
    return audit_file_append(&file, span_of(RECORD RECORD), true, &(struct lock_wait){0}, &err);
}

static void write_genuine(void)
{
    scoped_string path = scratch_path("genuine");
    scoped_string head = checkpoint_path_beside(path);
    require(append(path) == 0 && file_read(AT_FDCWD, path, &genuine, MIB) == 0);
    require(file_read(AT_FDCWD, head, &genuine_head, MIB) == 0);
}

static bool is_sound(const char *path)
{
    struct audit_findings findings;
    struct error err;
    require(audit_verify(path, &keyring, &findings, &err) == 0);
    require(findings.is_sound || findings.fault.message[0]);
    return findings.is_sound;
}

/* Only an unfinished line at its end is no sign of tampering. */
static bool is_intact(struct span log)
{
    return same(span_take(&log, genuine.length), buffer_span(&genuine)) && !holds(log, "\n");
}

void fuzz(struct span input)
{
    uint32_t offset, length;
    if (!genuine.length)
        write_genuine();
    if (!span_take_u32(&input, &offset) || !span_take_u32(&input, &length))
        return;
    scoped_buffer log = {0};
    struct span rest = buffer_span(&genuine);
    buffer_add(&log, span_take(&rest, offset));
    span_take(&rest, length);
    buffer_add(&log, input);
    buffer_add(&log, rest);
    scoped_string path = scratch_file("log", buffer_span(&log));
    scoped_string head = scratch_file("log.head", buffer_span(&genuine_head));
    bool intact = is_intact(buffer_span(&log));
    require(is_sound(path) == intact);
    /* A writer wipes out no evidence. In an empty file it starts a log that names the last one. */
    require(append(path) == 0 || !intact);
    require(is_sound(path) == (intact || !log.length));
}

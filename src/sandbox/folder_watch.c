#include "sandbox/folder_watch.h"

#include "base/path.h"
#include "base/units.h"
#include "loop/clock.h"
#include "loop/defer.h"
#include "loop/thread.h"
#include "loop/timer.h"
#include "os/process_tree.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A look at the free space is cheap, and says when a scan is due. */
#define TICK_IN_RUN_MS 20
#define TICK_MS 100
/* A scan is also due after this long, or after so many times as long as the last one took. */
#define PERIOD_MS 1000
#define PERIOD_SCANS 20
#define SETTLE_MS 20                  /* for a runner to fall asleep after its turn */
#define UPLOAD_SLACK_BYTES (12 * KIB) /* for a file's last block, and for folders */
#define RESERVE_BYTES_MAX GIB
#define RESERVE_SHARE 20

enum check {
    CHECK_NONE,
    CHECK_BEFORE_RUN,
    CHECK_IN_RUN,
    CHECK_AFTER_RUN,
    CHECK_BETWEEN_RUNS,
};

/* The guest's own writes since the last scan that enforced the rules. */
struct uploads {
    bool has_any;
    struct timespec first;
};

/* While a check is under way, all of this belongs to its thread. */
struct checker {
    enum check check;
    struct shared_folder *folders;
    pid_t pid;
    uint64_t allowed_bytes;
    struct uploads uploads;
    bool has_run;
    bool was_asleep; /* before the last scan, as `sleep` describes */
    struct buffer sleep;
    struct timespec scanned;
    int64_t grown_bytes;
    uint64_t used_bytes;    /* with the deleted files that are still open */
    uint64_t carried_bytes; /* from earlier runs, which may be over the limit already */
    uint64_t free_bytes, first_free_bytes;
    bool must_stop;
    struct folder_findings findings;
};

struct folder_watch {
    LIST_ENTRY(folder_watch) link;
    uv_loop_t *loop;
    struct timer *timer;
    struct deferred skipped;
    uv_work_t work;
    struct checker checker;
    uint64_t limit_bytes, used_bytes, used_before_upload_bytes;
    size_t sharers; /* the sandboxes that have had one of its folders during its life */
    struct uploads uploads;
    bool is_fresh, is_checking, is_in_run, is_uploading, has_partial_upload;
    bool needs_last_scan;
    uint64_t checked_ms, took_ms; /* of the last check */
    enum check wanted;
    void (*done)(void *run), (*stop_run)(void *run);
    void *run;
    void (*stop)(void *owner, const char *reason);
    void (*closed)(void *owner);
    void *owner;
};

/* Checking, on another thread */

static uint64_t free_bytes(const struct shared_folder *folders, bool *is_nearly_full)
{
    uint64_t total = 0;
    for (const struct shared_folder *folder = folders; folder; folder = folder->next) {
        struct statvfs disk = {0};
        fstatvfs(folder->fd, &disk);
        uint64_t bytes = disk.f_bavail * disk.f_frsize, size = disk.f_blocks * disk.f_frsize;
        *is_nearly_full |= bytes < MIN(size / RESERVE_SHARE, RESERVE_BYTES_MAX);
        total += bytes;
    }
    return total;
}

static bool has_slept(void *context)
{
    const struct checker *checker = context;
    scoped_buffer now = {0};
    return !checker->has_run ||
           (checker->was_asleep && process_tree_describe_sleep(checker->pid, &now) &&
            strcmp(buffer_data(&now), buffer_data(&checker->sleep)) == 0);
}

static void note_sleep(struct checker *checker)
{
    checker->was_asleep = false;
    for (int tries = 0; checker->pid && !checker->was_asleep && tries < SETTLE_MS; tries++) {
        usleep(tries ? 1000 : 0);
        buffer_free(&checker->sleep);
        checker->was_asleep = process_tree_describe_sleep(checker->pid, &checker->sleep);
    }
}

/* Returns whether all that has changed since the last scan is the host's doing. */
static bool accept_hosts_changes(struct checker *checker)
{
    const struct timespec before_uploads[] = {checker->scanned, checker->uploads.first};
    bool has_uploads = checker->uploads.has_any;
    if (!has_slept(checker))
        return false;
    for (struct shared_folder *folder = checker->folders; folder; folder = folder->next) {
        uint64_t before = folder->bytes;
        shared_folder_accept(folder, has_uploads ? before_uploads : NULL, has_slept, checker,
                             &checker->findings.report);
        int64_t change = (int64_t)(folder->bytes - before);
        if (has_uploads || !has_slept(checker))
            checker->grown_bytes += change;
        else if (change < 0 && checker->grown_bytes > 0) /* the host has taken the output away */
            checker->grown_bytes = MAX(checker->grown_bytes + change, 0);
    }
    return !has_uploads && has_slept(checker);
}

static void scan_folders(struct checker *checker)
{
    if (checker->check != CHECK_IN_RUN) {
        note_sleep(checker);
        clock_gettime(CLOCK_REALTIME, &checker->scanned); /* no earlier than any file's time */
    }
    for (struct shared_folder *folder = checker->folders; folder; folder = folder->next) {
        uint64_t before = folder->bytes;
        if (checker->check == CHECK_IN_RUN)
            shared_folder_measure(folder, &checker->findings.report);
        else
            shared_folder_enforce(folder, checker->check == CHECK_BEFORE_RUN,
                                  &checker->findings.report);
        checker->grown_bytes += (int64_t)(folder->bytes - before);
    }
}

static uint64_t deleted_bytes(const struct checker *checker)
{
    uint64_t most = 0;
    for (const struct shared_folder *folder = checker->folders; folder; folder = folder->next) {
        struct stat status;
        if (checker->pid && fstat(folder->fd, &status) == 0) {
            uint64_t bytes = process_tree_deleted_bytes(checker->pid, status.st_dev);
            most = MAX(most, bytes);
        }
    }
    return most;
}

/* A program can hide a deleted file from us. So when a disk is nearly full, all that it has lost
 * counts, whoever took it. */
static void judge_growth(struct checker *checker, bool is_nearly_full)
{
    uint64_t hidden = deleted_bytes(checker);
    uint64_t used = (uint64_t)MAX(checker->grown_bytes + (int64_t)hidden, 0);
    uint64_t lost = checker->first_free_bytes - MIN(checker->free_bytes, checker->first_free_bytes);
    checker->used_bytes = used;
    checker->carried_bytes = MIN(checker->carried_bytes, used);
    if (used > MAX(checker->allowed_bytes, checker->carried_bytes) ||
        (is_nearly_full && lost > checker->allowed_bytes)) {
        checker->findings.excess_bytes = MAX(used, is_nearly_full ? lost : 0);
        checker->findings.allowed_bytes = checker->allowed_bytes;
        checker->first_free_bytes = checker->free_bytes;
        checker->must_stop = true;
    }
    if (checker->check != CHECK_IN_RUN)
        checker->carried_bytes = used;
}

static void check(struct checker *checker)
{
    const struct folder_report *report = &checker->findings.report;
    size_t failures = report->failures.count;
    bool is_nearly_full = false;
    bool is_outside_run =
        checker->check == CHECK_BEFORE_RUN || checker->check == CHECK_BETWEEN_RUNS;
    checker->free_bytes = free_bytes(checker->folders, &is_nearly_full);
    checker->must_stop = false;
    if (is_outside_run && accept_hosts_changes(checker)) {
        checker->first_free_bytes = checker->free_bytes;
    } else {
        scan_folders(checker);
        checker->must_stop |= checker->check != CHECK_BEFORE_RUN && report->is_too_deep;
    }
    judge_growth(checker, is_nearly_full);
    checker->must_stop |= report->failures.count > failures;
}

static void check_in_background(uv_work_t *work)
{
    check(&((struct folder_watch *)work->data)->checker);
}

/* Deciding when to check, on the loop */

static void start_check(struct folder_watch *watch, enum check kind);

/* Whether nothing of the sandbox's can have changed the folders since their last scan. */
static bool is_idle(struct folder_watch *watch)
{
    return !watch->is_checking && !watch->is_in_run && !watch->uploads.has_any &&
           has_slept(&watch->checker);
}

static void tick(void *owner)
{
    struct folder_watch *watch = owner;
    struct checker *checker = &watch->checker;
    bool unused = false;
    uint64_t now_free = free_bytes(checker->folders, &unused);
    uint64_t room = checker->allowed_bytes - MIN(checker->used_bytes, checker->allowed_bytes);
    uint64_t took_ms = watch->took_ms, waited_ms = clock_now_us() / 1000 - watch->checked_ms;
    bool is_urgent = now_free + room < checker->free_bytes ||
                     (watch->uploads.has_any && !watch->is_uploading && !watch->is_in_run);
    if (waited_ms >= (is_urgent ? took_ms : MAX(PERIOD_MS, PERIOD_SCANS * took_ms))) {
        bool only_uploads = watch->is_uploading && !watch->is_in_run && has_slept(checker);
        if (!only_uploads && !is_idle(watch)) {
            start_check(watch, watch->is_in_run ? CHECK_IN_RUN : CHECK_BETWEEN_RUNS);
            return;
        }
        checker->free_bytes = now_free;
        watch->checked_ms = clock_now_us() / 1000;
    }
    timer_set(watch->timer, watch->is_in_run ? TICK_IN_RUN_MS : TICK_MS, tick);
}

static void tell_of_stop(const struct folder_watch *watch)
{
    scoped_string reason =
        watch->checker.findings.excess_bytes
            ? string_format("it wrote more than its disk_limit of %s to host folders",
                            units_format_bytes(watch->limit_bytes).text)
            : string_copy("its host folders could not be checked");
    watch->stop(watch->owner, reason);
}

static void on_checked(uv_work_t *work, int status)
{
    struct folder_watch *watch = work->data;
    enum check kind = watch->checker.check;
    watch->is_checking = false;
    watch->took_ms = clock_now_us() / 1000 - watch->checked_ms;
    watch->checked_ms = clock_now_us() / 1000;
    watch->used_bytes = watch->checker.used_bytes;
    if (watch->closed) {
        watch->closed(watch->owner);
        return;
    }
    if (watch->checker.must_stop && watch->is_in_run)
        watch->stop_run(watch->run);
    else if (watch->checker.must_stop && kind == CHECK_BETWEEN_RUNS)
        tell_of_stop(watch);
    if (watch->wanted) {
        start_check(watch, watch->wanted);
        return;
    }
    timer_set(watch->timer, TICK_IN_RUN_MS, tick);
    if (kind == CHECK_BEFORE_RUN || kind == CHECK_AFTER_RUN)
        watch->done(watch->run);
}

static void hand_over(struct folder_watch *watch, enum check kind)
{
    struct checker *checker = &watch->checker;
    checker->check = kind;
    checker->allowed_bytes = watch->limit_bytes * watch->sharers;
    checker->has_run |= kind == CHECK_IN_RUN || kind == CHECK_AFTER_RUN;
    checker->uploads = watch->uploads;
    if (kind != CHECK_IN_RUN)
        watch->uploads.has_any = watch->is_uploading;
}

static void start_check(struct folder_watch *watch, enum check kind)
{
    watch->wanted = watch->is_checking ? kind : CHECK_NONE;
    if (watch->is_checking)
        return;
    timer_stop(watch->timer);
    hand_over(watch, kind);
    watch->is_checking = true;
    watch->is_fresh = false;
    watch->checked_ms = clock_now_us() / 1000;
    thread_queue_work(watch->loop, &watch->work, true, check_in_background, on_checked);
}

void folder_watch_begin_run(struct folder_watch *watch, void (*done)(void *run),
                            void (*stop)(void *run), void *run)
{
    watch->stop_run = stop;
    watch->done = done;
    watch->run = run;
    watch->is_in_run = true;
    if (watch->is_fresh)
        defer(watch->loop, &watch->skipped, done, run);
    else
        start_check(watch, CHECK_BEFORE_RUN);
}

void folder_watch_end_run(struct folder_watch *watch, void (*done)(void *run), void *run)
{
    defer_cancel(&watch->skipped);
    watch->done = done;
    watch->run = run;
    watch->is_in_run = false;
    start_check(watch, CHECK_AFTER_RUN);
}

struct folder_findings *folder_watch_findings(struct folder_watch *watch)
{
    return &watch->checker.findings;
}

void folder_findings_clear(struct folder_findings *findings)
{
    folder_report_free(&findings->report);
    findings->excess_bytes = 0;
}

void folder_watch_list_read_only(const struct folder_watch *watch, struct strings *paths)
{
    for (const struct shared_folder *each = watch->checker.folders; each; each = each->next)
        strings_extend(paths, &each->read_only_paths);
}

bool folder_watch_protects(const struct folder_watch *watch, const char *path)
{
    const struct shared_folder *innermost = watch ? watch->checker.folders : NULL;
    while (innermost && !path_within(path, innermost->guest))
        innermost = innermost->next;
    return innermost && shared_folder_protects(innermost, path);
}

void folder_watch_begin_upload(struct folder_watch *watch)
{
    if (!watch)
        return;
    if (!watch->uploads.has_any)
        clock_gettime(CLOCK_REALTIME_COARSE, &watch->uploads.first);
    watch->uploads.has_any = watch->is_uploading = true;
    watch->used_before_upload_bytes = watch->used_bytes;
}

void folder_watch_end_upload(struct folder_watch *watch, bool is_whole)
{
    if (!watch)
        return;
    watch->is_uploading = false;
    watch->has_partial_upload |= !is_whole;
}

bool folder_watch_has_room(const struct folder_watch *watch, const char *path, uint64_t bytes)
{
    for (const struct shared_folder *each = watch ? watch->checker.folders : NULL; each;
         each = each->next) {
        if (path_within(path, each->guest))
            return watch->used_before_upload_bytes + bytes + UPLOAD_SLACK_BYTES <=
                   watch->limit_bytes * watch->sharers;
    }
    return true;
}

/* Opening and closing */

static bool overlap(const struct shared_folder *ours, const struct shared_folder *theirs)
{
    for (; ours; ours = ours->next) {
        for (const struct shared_folder *other = theirs; other; other = other->next) {
            if (path_within(ours->host, other->host) || path_within(other->host, ours->host))
                return true;
        }
    }
    return false;
}

struct folder_watch *folder_watch_new(struct engine *engine, struct instance *instance,
                                      uint64_t limit_bytes, bool is_fresh,
                                      void (*stop)(void *owner, const char *reason), void *owner)
{
    if (!instance->folders)
        return NULL;
    struct folder_watch *watch = memory_new(sizeof *watch), *other;
    bool unused = false;
    uint64_t now_free = free_bytes(instance->folders, &unused);
    *watch = (struct folder_watch){
        .loop = &engine->loop,
        .timer = timer_new(&engine->loop, watch),
        .work.data = watch,
        .checker = {.folders = instance->folders,
                    .pid = instance->host_pid,
                    .allowed_bytes = limit_bytes,
                    .scanned = instance->folders->opened,
                    .free_bytes = now_free,
                    .first_free_bytes = now_free},
        .limit_bytes = limit_bytes,
        .sharers = 1,
        .is_fresh = is_fresh,
        .checked_ms = clock_now_us() / 1000,
        .stop = stop,
        .owner = owner,
    };
    instance->folders = NULL;
    LIST_FOREACH (other, &engine->folder_watches, link) {
        bool shares = overlap(watch->checker.folders, other->checker.folders);
        watch->sharers += shares;
        other->sharers += shares;
    }
    LIST_INSERT_HEAD(&engine->folder_watches, watch, link);
    timer_set(watch->timer, TICK_IN_RUN_MS, tick);
    return watch;
}

void folder_watch_before_kill(struct folder_watch *watch)
{
    watch->needs_last_scan = !is_idle(watch);
}

void folder_watch_close(struct folder_watch *watch, void (*closed)(void *owner))
{
    LIST_REMOVE(watch, link);
    timer_free(watch->timer);
    watch->closed = closed;
    if (!watch->is_checking)
        defer(watch->loop, &watch->skipped, closed, watch->owner);
}

void folder_watch_finish(struct folder_watch *watch)
{
    if (!watch)
        return;
    struct checker *checker = &watch->checker;
    for (struct shared_folder *folder = checker->folders; folder; folder = folder->next) {
        if (watch->has_partial_upload)
            shared_folder_remove_partial_uploads(folder);
        if (watch->needs_last_scan)
            shared_folder_enforce(folder, false, &checker->findings.report);
    }
    shared_folders_free(checker->folders);
    buffer_free(&checker->sleep);
    folder_findings_clear(&checker->findings);
    free(watch);
}

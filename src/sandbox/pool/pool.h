/* A line makes sandboxes of one recipe ahead of need, and keeps its template fresh. Nothing that it
 * has handed out ever comes back. */
#pragma once

#include "sandbox/pool/config.h"

struct line;

/* `changed` is called whenever a sandbox has been made ahead, or has failed to be. */
struct line *line_new(uv_loop_t *loop, const struct options *options, const void *host,
                      void (*changed)(void *owner, const struct error *failure), void *owner);
/* How many to keep ready from now on. */
void line_keep(struct line *line, enum warm_mode warm_mode, size_t count);
size_t line_count(const struct line *line, enum warm_mode warm_mode);
/* Removes all that it has. Then calls `closed`, unless that is NULL, and never `changed` again. */
void line_close(struct line *line, void (*closed)(void *owner), void *owner);

/* One sandbox from a line: a ready one, or else the means to make it. */
struct order {
    struct instance *instance;
    /* Private. */
    struct line *line;
    struct mould *mould;
    const struct template *template;
    enum warm_mode warm_mode;
};

struct order line_order(struct line *line, enum warm_mode warm_mode);
/* Blocks, on any thread, unless the order has its instance. */
void order_fill(struct order *order, struct error *err);
/* On the loop, whether it was filled or not. The instance is then the caller's. */
void order_close(struct order *order);

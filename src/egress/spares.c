#include "egress/spares.h"

struct http_link *spares_take(struct spares *spares, uv_loop_t *loop, struct error *err)
{
    return spares->count ? spares->links[--spares->count] : http_link_new(loop, err);
}

void spares_keep(struct spares *spares, struct http_link *link)
{
    if (link && spares->count < SPARES_MAX)
        spares->links[spares->count++] = link;
    else
        http_link_free(link);
}

void spares_free(struct spares *spares)
{
    while (spares->count)
        http_link_free(spares->links[--spares->count]);
}

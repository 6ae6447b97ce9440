/* The sandbox's name server. It asks the engine which ports of a name can be reached, opens doors
 * for those, and answers with their address. */
#pragma once

#include "guest/doors.h"

struct names {
    int socket; /* -1 until it starts */
    struct doors doors;
    /* Private. */
    size_t pending;
};

/* Returns -1 with errno set. */
int names_start(struct names *names);
/* The descriptor to wait on for a query, or -1 while no more can be taken. */
int names_interest(const struct names *names);
void names_take_query(struct names *names, struct mux *mux);

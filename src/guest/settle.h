/* The errands of wire/greeting.h. */
#pragma once

#include "guest/meter.h"

/* Does each, and sends the greeting, which tells of any failure too. */
int settle(char **errands, struct meter *meter, struct error *err);

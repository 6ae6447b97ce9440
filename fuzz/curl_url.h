/* How libcurl reads a URL, since that decides where a request goes. Nothing here connects. */
#pragma once

#include "egress/host.h"

#include <curl/curl.h>

/* For free(). NULL if libcurl refuses the URL. */
char *curl_part(const char *url, CURLUPart part);
/* Unless it refuses the URL, it finds that host, and that port if the URL has one. */
void require_curl_finds(const char *url, const struct host_port *server);

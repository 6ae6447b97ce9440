/* The tools that Cloche offers to an MCP client. */
#pragma once

#include "front/mcp/errand.h"

/* Each is in the file that does its work. */
extern const struct offer run_code_offer, run_shell_offer;
extern const struct offer read_file_offer, write_file_offer, list_files_offer;
extern const struct offer install_packages_offer, search_tools_offer;

const struct offer *catalog_find(const json_t *name, struct error *err);
int catalog_check(const struct offer *offer, const json_t *args, struct error *err);
/* As tools/list gives them, with what the service's settings let a program do. */
json_t *catalog_list(const struct mcp_service *service);

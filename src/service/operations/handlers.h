/* The handlers of operation_table.c. Each begins an operation, as operation.h describes. */
#pragma once

#include "service/params.h"

typedef int operation_handler(struct operation *operation, struct error *err);

/* In this folder, each in the file that its name starts with. */
operation_handler run_begin, run_describe;
operation_handler sandboxes_open, sandboxes_list, sandboxes_show, sandboxes_stats;
operation_handler sandboxes_interrupt, sandboxes_reset, sandboxes_close;
operation_handler files_read, files_write, files_list;
operation_handler pools_open, pools_count, pools_close;
operation_handler tools_check, tools_stubs, tools_search;
operation_handler remote_gate_begin;
operation_handler agent_ask, agent_check, agent_carry, agent_extract;

/* Beside the state that they read. */
operation_handler packages_install;                  /* packages/install.c */
operation_handler approvals_list, approvals_decide;  /* approval_queue.c */
operation_handler runs_list, runs_show, runs_cancel; /* monitor/run_registry.c */
operation_handler event_log_read;                    /* monitor/event_log.c */
operation_handler metrics_read;                      /* monitor/metrics.c */

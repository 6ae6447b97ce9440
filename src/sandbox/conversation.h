/* Carries effects from one turn of an open sandbox to the next. See `conversation` in job.h. */
#pragma once

#include "sandbox/job.h"
#include "sandbox/result.h"
#include "sandbox/session.h"

/* When the job's turn has come. */
void conversation_begin_turn(const struct session *session, struct job *job);
/* Only for a turn that began. It leaves the job's journal good only for journal_free. */
void conversation_end_turn(struct session *session, struct job *job, const struct result *result);

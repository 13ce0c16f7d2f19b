/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What xgather doctor has found. */
#ifndef XG_FINDINGS_H
#define XG_FINDINGS_H

#include <json-c/json.h>

#include "common/fabric/fabric.h"

enum severity {
	FINE,
	WARNING, /* it works, but slowly or not in every case */
	FAILURE,
};

struct findings {
	struct json_object *rows;
	const char *subject; /* of those to come */
	bool failed;
};

/* A problem is followed by the command that fixes it, if one on this box does. */
__attribute__((format(printf, 4, 5))) void report(struct findings *findings, enum severity severity,
						  const char *check, const char *format, ...);
__attribute__((format(printf, 2, 3))) void prescribe(struct findings *findings, const char *format,
						     ...);
void findings_print(const struct findings *findings);

/* Text as one word of a shell command, for the caller to free. */
char *shell_word(const char *text);

#endif

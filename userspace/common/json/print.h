/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One object serves both forms of output: the text is the JSON, laid out by its shape. */
#ifndef XG_PRINT_H
#define XG_PRINT_H

#include <json-c/json.h>
#include <stdbool.h>

/* Puts the object.  Fails if the output does. */
int print_answer(struct json_object *answer, bool json);

#endif

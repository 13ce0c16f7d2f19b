/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One object serves both forms of output: the text is the JSON, laid out by its shape. */
#ifndef XG_PRINT_H
#define XG_PRINT_H

#include <json-c/json.h>
#include <stdbool.h>

/* Prints one line, and frees the object. */
void print_json(struct json_object *object);

/* Prints it as JSON or as text, frees it, and fails if standard output does. */
int print_answer(struct json_object *answer, bool json);

#endif

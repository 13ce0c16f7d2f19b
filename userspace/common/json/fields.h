/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Building and reading the JSON objects that daemons and commands answer with. */
#ifndef XG_JSON_FIELDS_H
#define XG_JSON_FIELDS_H

#include <json-c/json.h>
#include <stdint.h>

/* Returns the child. */
struct json_object *put(struct json_object *object, const char *key, struct json_object *child);
void put_text(struct json_object *object, const char *key, const char *text);
void put_number(struct json_object *object, const char *key, uint64_t number);
/* To three decimals; null if the divisor is 0. */
void put_ratio(struct json_object *object, const char *key, double dividend, double divisor);

/* Appends an object with one field to an array. */
struct json_object *add_row(struct json_object *rows, const char *key, const char *text);

/* A missing field reads as "", 0 or no rows. */
const char *get_text(struct json_object *object, const char *key);
uint64_t get_number(struct json_object *object, const char *key);
/* Row index of the array under key, or NULL past its end. */
struct json_object *get_row(struct json_object *object, const char *key, size_t index);
/* The row of that array whose field has this text, or NULL. */
struct json_object *find_row(struct json_object *object, const char *key, const char *field,
			     const char *text);

#endif

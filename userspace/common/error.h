/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The one convention for errors. A function that fails returns a negative errno, or NULL with errno
 * set, and leaves one line of text for its thread. xg_error() reads that text.
 */
#ifndef XG_ERROR_H
#define XG_ERROR_H

#include <errno.h>
#include <stddef.h>

#include "xgather.h"

#define ERROR_SIZE 1024 /* the longest text, with its NUL */

/* Sets this thread's text. An argument may be the present text. Leaves errno as it is. */
__attribute__((format(printf, 1, 2))) void error_describe(const char *format, ...);

/* Appends ": " and the system's words for a negative errno to this thread's text. */
void error_append_reason(int code);

/* Sets the text, and gives code. These are macros so that static analysis can follow the code. */
#define error_set(code, ...) (error_describe(__VA_ARGS__), code)

/* The same, with the system's words for code at the end: "PATH: Permission denied". */
#define error_system(code, ...)              \
	({                                   \
		int code_ = (code);          \
		error_describe(__VA_ARGS__); \
		error_append_reason(code_);  \
		code_;                       \
	})

#define error_no_memory() error_set(-ENOMEM, "out of memory")

/* Turns a negative errno into the result of a function that returns a pointer. */
static inline void *error_null(int code)
{
	errno = -code;
	return NULL;
}

/* The negative errno of a call that has just failed. It is never 0. */
static inline int error_from_errno(void)
{
	int code = -errno;

	return code < 0 ? code : -EIO;
}

#endif

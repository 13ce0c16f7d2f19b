/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The text behind xg_error(). */
#ifndef XG_ERROR_H
#define XG_ERROR_H

#include "common/files/io.h" /* ERROR_SIZE */

__attribute__((format(printf, 1, 2))) void error_describe(const char *format, ...);

/* Sets this thread's text, and gives code. As a macro, it lets static analysis follow the code. */
#define error_set(code, ...) (error_describe(__VA_ARGS__), code)

#endif

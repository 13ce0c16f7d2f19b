/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The text behind xg_error(). */
#ifndef XG_ERROR_H
#define XG_ERROR_H

#include "files/io.h" /* ERROR_SIZE */

/* Sets this thread's text, and returns code. */
__attribute__((format(printf, 2, 3))) int error_set(int code, const char *format, ...);

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The names of interfaces and files are any bytes, but JSON and Prometheus take only UTF-8. */
#ifndef XG_JSON_TEXT_H
#define XG_JSON_TEXT_H

/* A copy in which each byte that isn't UTF-8 is written as \xNN, or NULL. The caller frees it. */
char *text_as_utf8(const char *text);

#endif

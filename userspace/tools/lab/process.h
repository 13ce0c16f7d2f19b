/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The lab's children, and how it fails. */
#ifndef XG_LAB_PROCESS_H
#define XG_LAB_PROCESS_H

#include <json-c/json.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* As in the shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_BY_SIGNAL 128

#define LAB_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* The first complaint is the lab's one line of error, and gives its exit status. */
void lab_complain(int status, const char *format, ...) LAB_PRINTF(2);
void lab_complain_of_exit(const char *kind, const char *name, int wait_status);
void lab_exit(void) __attribute__((noreturn));
#define lab_die(...) (lab_complain(1, __VA_ARGS__), lab_exit())

/* Dies if memory has run out. */
void *lab_need(void *allocation);
void lab_setenv(const char *name, const char *format, ...) LAB_PRINTF(2);
const char *lab_program(void);
uint64_t lab_now_ns(void);

/* The child dies with the lab. */
pid_t process_fork(void);
void process_exec(char *const *argv) __attribute__((noreturn));

/* Runs a tool in a node's namespace, and dies if it fails. */
void tool_run(const char *node, const char *const *argv);
FILE *tool_read(const char *node, const char *const *argv);
struct json_object *tool_query(const char *node, const char *const *argv);

/* A list of commands for `TOOL -batch`. Running it closes it. */
FILE *script_open(void);
void script_run(FILE *script, const char *node, const char *tool);

#endif

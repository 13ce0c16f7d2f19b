/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The commands of xgather. argv[0] is the command's name, and the result is the exit status. */
#ifndef XG_COMMANDS_H
#define XG_COMMANDS_H

#define EXIT_USAGE 2

int cmd_bench(int argc, char **argv);
int cmd_doctor(int argc, char **argv);
int cmd_estimate(int argc, char **argv);
int cmd_flush(int argc, char **argv);
int cmd_reload(int argc, char **argv);
int cmd_detach(int argc, char **argv);
int cmd_generate(int argc, char **argv);
int cmd_lab(int argc, char **argv);
int cmd_lookup(int argc, char **argv);
int cmd_metrics(int argc, char **argv);
int cmd_show(int argc, char **argv);
int cmd_sort(int argc, char **argv);
int cmd_top(int argc, char **argv);

#endif

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Counts the CPU time of the hosts and of the switches, and tells it to whoever asks. */
#include "cpu_time.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/json/fields.h"
#include "cpu_time.skel.h"
#include "lab.h"
#include "namespaces.h"
#include "process.h"
#include "tools/commands.h"

static int add_user(struct cpu_time_bpf *bpf, const char *node, uint32_t user)
{
	uint32_t inode = namespace_inode(node);

	return bpf_map__update_elem(bpf->maps.users, &inode, sizeof(inode), &user, sizeof(user), 0);
}

static int load(struct cpu_time_bpf *bpf, const struct fabric *fabric)
{
	int nodes = fabric->host_count + fabric->switch_count;
	int err = bpf_map__set_max_entries(bpf->maps.users, nodes) ?: cpu_time_bpf__load(bpf);

	for (int i = 0; !err && i < fabric->host_count; i++)
		err = add_user(bpf, fabric->hosts[i].name, CPU_HOST);
	for (int i = 0; !err && i < fabric->switch_count; i++)
		err = add_user(bpf, fabric->switches[i].name, CPU_SWITCH);
	return err ?: cpu_time_bpf__attach(bpf);
}

void cpu_time_start(struct lab *lab)
{
	struct cpu_time_bpf *bpf = lab_need(cpu_time_bpf__open());
	int err = load(bpf, lab->fabric);

	/* The rest of the report is still worth having on a kernel without BTF. */
	if (err) {
		warnx("CPU time will not be counted: %s", strerror(-err));
		cpu_time_bpf__destroy(bpf);
		return;
	}
	lab->cpu_time = bpf;
}

static void put_seconds(struct json_object *object, const char *key, double ns)
{
	char text[32];

	snprintf(text, sizeof(text), "%.6f", ns / 1e9);
	put(object, key, json_object_new_double_s(ns / 1e9, text));
}

void cpu_time_put(const struct lab *lab, struct json_object *object)
{
	int cpus = libbpf_num_possible_cpus();
	double ns[CPU_USERS] = {}, now = lab_now_ns();
	struct cpu_account *accounts;

	if (!lab->cpu_time)
		return;
	accounts = lab_need(calloc(cpus, sizeof(*accounts)));
	if (bpf_map__lookup_elem(lab->cpu_time->maps.accounts, &(uint32_t){ 0 }, sizeof(uint32_t),
				 accounts, cpus * sizeof(*accounts), 0))
		lab_die("cannot read the CPU time: %m");
	for (const struct cpu_account *account = accounts; account < accounts + cpus; account++) {
		for (int user = 0; user < CPU_USERS; user++)
			ns[user] += account->ns[user];
		ns[account->user] += now - account->since_ns;
	}
	free(accounts);
	put_seconds(object, "switch_cpu_seconds", ns[CPU_SWITCH]);
	put_seconds(object, "host_cpu_seconds", ns[CPU_HOST]);
}

void cpu_time_serve(const struct lab *lab, int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct json_object *answer = lab_need(json_object_new_object());
	const char *text;

	cpu_time_put(lab, answer);
	text = lab_need((char *)json_object_to_json_string(answer));
	if (fd >= 0) {
		send(fd, text, strlen(text), MSG_NOSIGNAL);
		close(fd);
	}
	json_object_put(answer);
}

int lab_cpu(int argc, char **argv)
{
	char text[256] = "";
	int fd;

	if (argc != 1)
		return EXIT_USAGE;
	need_lab(argv[0]);
	if (access(LAB_CPU_SOCKET, F_OK))
		lab_die("this lab counts no CPU time: start it with --report");
	fd = lab_connect(LAB_CPU_SOCKET, SOCK_STREAM);
	if (recv(fd, text, sizeof(text) - 1, MSG_WAITALL) <= 0)
		lab_die("the lab ended before it answered");
	close(fd);
	return puts(text) == EOF;
}

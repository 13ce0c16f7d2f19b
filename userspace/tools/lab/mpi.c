// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Open MPI across the hosts. mpirun stays in the hub, and reaches its ranks over a management
 * network that is neither shaped nor counted.
 */
#include <stdlib.h>
#include <string.h>

#include "lab.h"
#include "process.h"

#define MANAGEMENT "mgmt0"
#define FIRST_IFINDEX 1000000 /* above the cables', and unlike any in a host */

static const char *const settings[][2] = {
	{ "OMPI_ALLOW_RUN_AS_ROOT", "1" },
	{ "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1" },
	{ "OMPI_MCA_btl", "tcp,self" },
	{ "OMPI_MCA_btl_tcp_if_include", LAB_HOST_INTERFACE },
	{ "OMPI_MCA_hwloc_base_binding_policy", "none" },
	{ "OMPI_MCA_mpi_yield_when_idle", "1" },
	{ "OMPI_MCA_orte_tmpdir_base", LAB_RUN_DIR },
	{ "OMPI_MCA_osc", "pt2pt" }, /* the others would go through shared memory */
	{ "OMPI_MCA_pml", "ob1" },
	{ "OMPI_MCA_rmaps_base_oversubscribe", "1" },
	{ "PMIX_MCA_ptl_tcp_if_include", MANAGEMENT },
	{ "PMIX_MCA_ptl_tcp_remote_connections", "1" },
};

static void build_management_network(const struct fabric *fabric)
{
	FILE *script = script_open();

	fputs("link set lo up\n"
	      "link add name " MANAGEMENT " up type bridge mcast_snooping 0\n"
	      "address add 10.2.255.254/16 dev " MANAGEMENT "\n",
	      script);
	for (int host = 0; host < fabric->host_count; host++)
		fprintf(script,
			"link add name m%d index %d up master " MANAGEMENT
			" type veth peer name " MANAGEMENT " netns %s\n",
			host, FIRST_IFINDEX + host, fabric->hosts[host].name);
	script_run(script, LAB_HUB, "ip");
	for (int host = 0; host < fabric->host_count; host++) {
		script = script_open();
		fprintf(script,
			"address add 10.2.%d.%d/16 dev " MANAGEMENT "\nlink set " MANAGEMENT
			" up\n",
			(host + 1) / 256, (host + 1) % 256);
		script_run(script, fabric->hosts[host].name, "ip");
	}
}

static void exec_mpirun(const struct lab *lab)
{
	char ranks[16];
	const char *prefix[] = { "mpirun", "-np", ranks, lab_program(), "lab", "mpi-rank" };
	size_t first = sizeof(prefix) / sizeof(*prefix), words = 0;
	char **argv;

	snprintf(ranks, sizeof(ranks), "%d", rank_processes(lab->fabric));
	while (lab->options.command[words])
		words++;
	argv = lab_need(calloc(first + words + 1, sizeof(*argv)));
	memcpy(argv, prefix, sizeof(prefix));
	/* mpirun would take a lone ":" among the words for the start of a second program. */
	for (size_t i = 0; i < words; i++)
		if (asprintf(&argv[first + i], "=%s", lab->options.command[i]) < 0)
			lab_die("out of memory");
	/* The caller's own settings win. */
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++)
		if (!getenv(settings[i][0]))
			lab_setenv(settings[i][0], "%s", settings[i][1]);
	process_exec(argv);
}

pid_t mpi_launch(const struct lab *lab)
{
	pid_t pid;

	build_management_network(lab->fabric);
	pid = process_fork();
	if (!pid)
		exec_mpirun(lab);
	return pid;
}

/* What mpirun starts: it moves into its host, and becomes the command. */
int lab_mpi_rank(int argc, char **argv)
{
	const char *text = getenv("OMPI_COMM_WORLD_RANK");
	struct fabric *fabric = fabric_load(LAB_FABRIC_FILE);
	int rank = text ? atoi(text) : -1;

	if (!fabric || argc < 2 || rank < 0 || rank >= rank_processes(fabric))
		lab_die("mpi-rank is for the mpirun of 'xgather lab run --mpi' alone");
	for (int i = 1; i < argc; i++)
		argv[i] += argv[i][0] == '=';
	rank_become(fabric, rank, argv + 1);
}

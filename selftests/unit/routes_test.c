// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Routes, checked by walking every path of random graphs and of the lab's shapes. */
#include "common/fabric/routes.h"
#include "common/files/io.h"
#include "common/topology/topology.h"
#include "kselftest_harness.h"

#define MAX_SWITCHES 64
#define GRAPHS 400

struct path {
	int length;
	int switches[MAX_SWITCHES];
	int entries[MAX_SWITCHES]; /* the port by which it reaches each */
};

static const struct fabric *fabric;
static struct routes *routes;

static void adopt(char *text)
{
	routes_free(routes);
	fabric_free((struct fabric *)fabric);
	fabric = fabric_from_text(text, "graph");
	if (!fabric)
		ksft_exit_fail_msg("%s\n", xg_error());
	routes = routes_compute(fabric);
	free(text);
}

static void adopt_shape(const char *shape)
{
	struct topology topology = { .name = shape, .mtu = 1500, .jobs = 1, .plain = "" };
	char *text;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	if (topology_parse(&topology))
		ksft_exit_fail_msg("%s\n", xg_error());
	topology_write(&topology, file);
	fclose(file);
	adopt(text);
}

/* A random tree plus random links, some parallel. Some switches have no hosts; some are plain. */
static void adopt_random(int seed)
{
	int count = 1 + seed % 14, links[14][14] = {}, hosts = 0;
	size_t size;
	char *text;
	FILE *file = open_memstream(&text, &size);

	srand(seed);
	for (int a = 1; a < count; a++)
		for (int extra = rand() % 4; extra >= 0; extra--)
			links[a][rand() % a]++;
	for (int a = 0; a < count; a++) {
		fprintf(file, "[switch s%d]\nmode = %s\n", a,
			seed % 3 && rand() % 3 == 0 ? "plain" : "full");
		for (int i = 0, b = rand() % count; i < count; i++, b = (b + 1) % count)
			for (int copy = 0; copy < links[a][b] + links[b][a]; copy++)
				fprintf(file, "port = s%d.%d s%d\n", b, copy, b);
		for (int own = a ? rand() % 4 - 1 : 1; own > 0; own--, hosts++)
			fprintf(file, "port = h%d h%d\n", hosts, hosts);
	}
	while (hosts--)
		fprintf(file, "[host h%d]\naddress = 10.0.0.%d\n", hosts, hosts + 1);
	fclose(file);
	adopt(text);
}

/* Follows a request, or a response, from a switch. The length is 0 if it goes astray. */
static struct path walk_from(int sw, int entry, int to, bool response)
{
	struct path path = {};

	while (path.length < MAX_SWITCHES) {
		int port = routes_back_port(routes, sw, to);
		const struct fabric_port *link;

		if (!response || port < 0 || fabric->switches[sw].mode == FABRIC_MODE_PLAIN)
			port = routes_out_port(routes, sw, to);
		path.switches[path.length] = sw;
		path.entries[path.length++] = entry;
		link = &fabric->switches[sw].ports[port];
		if (link->to_host)
			return link->peer == to ? path : (struct path){};
		sw = link->peer;
		entry = link->peer_port;
	}
	return (struct path){};
}

static struct path walk(int from, int to, bool response)
{
	return walk_from(fabric->hosts[from].switch_index, fabric->hosts[from].port, to, response);
}

static int place_on(const struct path *path, int sw)
{
	for (int i = 0; i < path->length; i++)
		if (path->switches[i] == sw)
			return i;
	return -1;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare */
#define FOR_EACH_PAIR(from, to)                               \
	for (int from = 0; from < fabric->host_count; from++) \
		for (int to = 0; to < fabric->host_count; to++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Floyd and Warshall's method, which shares nothing with the product's search. */
static void all_distances(int distance[MAX_SWITCHES][MAX_SWITCHES])
{
	int count = fabric->switch_count;

	for (int a = 0; a < count; a++) {
		for (int b = 0; b < count; b++)
			distance[a][b] = a == b ? 0 : count;
		for (int i = 0; i < fabric->switches[a].port_count; i++)
			if (!fabric->switches[a].ports[i].to_host)
				distance[a][fabric->switches[a].ports[i].peer] = 1;
	}
	for (int via = 0; via < count; via++)
		for (int a = 0; a < count; a++)
			for (int b = 0; b < count; b++)
				distance[a][b] =
					MIN(distance[a][b], distance[a][via] + distance[via][b]);
}

/* NOLINTBEGIN(bugprone-suspicious-semicolon): it misreads the harness in nested loops */
TEST(paths_are_shortest_and_admitted)
{
	int distance[MAX_SWITCHES][MAX_SWITCHES];

	for (int seed = 0; seed < GRAPHS; seed++) {
		adopt_random(seed);
		all_distances(distance);
		FOR_EACH_PAIR(from, to) {
			int shortest = 1 + distance[fabric->hosts[from].switch_index]
						   [fabric->hosts[to].switch_index];

			ASSERT_EQ(from == to ? 0 : shortest + 1, routes_hops(routes, from, to));
			for (int response = 0; response < 2; response++) {
				struct path path = walk(from, to, response);

				ASSERT_EQ(shortest, path.length) TH_LOG("seed %d", seed);
				for (int i = 0; i < path.length; i++)
					ASSERT_TRUE(routes_may_enter(routes, path.switches[i],
								     path.entries[i], from));
			}
		}
	}
}

TEST(a_host_port_admits_only_its_host)
{
	for (int seed = 0; seed < GRAPHS; seed++) {
		adopt_random(seed);
		FOR_EACH_PAIR(owner, claimed) {
			const struct fabric_host *host = &fabric->hosts[owner];

			ASSERT_EQ(owner == claimed, routes_may_enter(routes, host->switch_index,
								     host->port, claimed));
		}
	}
}

TEST(requests_of_a_host_form_a_tree_of_back_ports)
{
	for (int seed = 0; seed < GRAPHS; seed++) {
		bool reached[MAX_SWITCHES][MAX_SWITCHES] = {};

		adopt_random(seed);
		FOR_EACH_PAIR(from, to) {
			struct path path = walk(from, to, false);

			for (int i = 0; i < path.length; i++) {
				ASSERT_EQ(path.entries[i],
					  routes_back_port(routes, path.switches[i], from))
				TH_LOG("seed %d", seed);
				reached[from][path.switches[i]] = true;
			}
		}
		for (int host = 0; host < fabric->host_count; host++)
			for (int sw = 0; sw < fabric->switch_count; sw++)
				ASSERT_EQ(reached[host][sw],
					  routes_back_port(routes, sw, host) >= 0);
	}
}

/* Tries every request of the host, answered at the owner's leaf or at any cache before it. */
static bool sees_its_responses(int sw, int host)
{
	bool used = false;

	for (int owner = 0; owner < fabric->host_count; owner++) {
		struct path out = walk(host, owner, false);
		int place = place_on(&out, sw);

		used |= place >= 0;
		for (int turn = 0; turn < out.length; turn++) {
			struct path back = walk_from(out.switches[turn], 0, host, true);
			bool answers =
				turn == out.length - 1 ||
				fabric->switches[out.switches[turn]].mode != FABRIC_MODE_PLAIN;

			if (answers && (place >= 0 && place <= turn) != (place_on(&back, sw) >= 0))
				return false;
		}
	}
	return used;
}

TEST(retraced_tells_when_plain_routers_lead_responses_astray)
{
	int astray = 0;

	for (int seed = 0; seed < GRAPHS; seed++) {
		adopt_random(seed);
		for (int host = 0; host < fabric->host_count; host++) {
			for (int sw = 0; sw < fabric->switch_count; sw++) {
				bool retraced = routes_retraced(routes, sw, host);

				ASSERT_EQ(sees_its_responses(sw, host), retraced)
				TH_LOG("seed %d", seed);
				if (!retraced && routes_back_port(routes, sw, host) >= 0) {
					ASSERT_NE(0,
						  seed % 3); /* the others have no plain switch */
					astray++;
				}
			}
		}
	}
	EXPECT_GT(astray, 0);
}

TEST(the_spine_follows_the_owners_leaf)
{
	adopt_shape("fattree:8x4x3");
	FOR_EACH_PAIR(from, to) {
		struct path out = walk(from, to, false), back = walk(to, from, true);

		ASSERT_EQ(from / 4 == to / 4 ? 1 : 3, out.length);
		if (out.length == 3) {
			ASSERT_EQ(8 + to / 4 % 3, out.switches[1]);
			ASSERT_EQ(out.switches[1], back.switches[1]);
		}
	}
}

TEST(a_mesh_goes_xyz_out_and_zyx_back)
{
	adopt_shape("mesh:4x3x5");
	FOR_EACH_PAIR(from, to) {
		struct path out = walk(from, to, false), back = walk(to, from, true);
		int stride = 1;

		ASSERT_EQ(1 + abs(from % 4 - to % 4) + abs(from / 4 % 3 - to / 4 % 3) +
				  abs(from / 12 - to / 12),
			  out.length);
		for (int i = 1; i < out.length; i++) {
			ASSERT_GE(abs(out.switches[i] - out.switches[i - 1]), stride);
			stride = abs(out.switches[i] - out.switches[i - 1]);
			ASSERT_EQ(out.switches[i], back.switches[out.length - 1 - i]);
		}
	}
}

/* NOLINTEND(bugprone-suspicious-semicolon) */

TEST_HARNESS_MAIN

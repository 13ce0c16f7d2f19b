// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The fabric file's parser. */
#include <arpa/inet.h>

#include "common/fabric/fabric.h"
#include "kselftest_harness.h"
#include "xg_maps.h"

/* Seven lines, to which a case adds its mistake. */
#define BASE                                     \
	"[switch s]\nport = p0 a\nport = p1 b\n" \
	"[host a]\naddress = 10.0.0.1\n"         \
	"[host b]\naddress = 10.0.0.2\n"

static struct fabric *read_bytes(const char *text, size_t size)
{
	FILE *file = fmemopen((void *)text, size, "r");
	struct fabric *fabric = fabric_read(file, "f");

	fclose(file);
	return fabric;
}

static struct fabric *read_text(const char *text)
{
	return read_bytes(text, strlen(text));
}

static const char *refusal(const char *text)
{
	struct fabric *fabric = read_text(text);

	if (!fabric)
		return xg_error();
	fabric_free(fabric);
	return "accepted";
}

TEST(defaults)
{
	struct fabric *fabric = read_text(BASE "[job j]\nkey = 7\nhosts = b a\n");

	ASSERT_NE(NULL, fabric) TH_LOG("%s", xg_error());
	EXPECT_EQ(1500, fabric->mtu);
	EXPECT_EQ(FABRIC_MODE_FULL, fabric->switches[0].mode);
	EXPECT_EQ(1 << 22, fabric->switches[0].cache_lines);
	EXPECT_FALSE(fabric->switches[0].cache_lines_given);
	EXPECT_EQ(XG_SLOTS, fabric->switches[0].slots);
	EXPECT_EQ(256, fabric->switches[0].transit_slots);
	EXPECT_EQ(XG_DEFAULT_UDP_PORT, fabric->jobs[0].udp_port);
	EXPECT_EQ(1, fabric->jobs[0].share);
	EXPECT_EQ(0, fabric_find_job(fabric, "j"));
	EXPECT_EQ(-1, fabric_find_job(fabric, "s"));
	EXPECT_EQ(-1, fabric_find_switch(fabric, "a"));
	fabric_free(fabric);
}

extern const char file_of_0_2_0[];
asm(".pushsection .rodata\n"
    "file_of_0_2_0: .incbin \"selftests/fixtures/0.2.0/fabric.ini\"\n"
    ".byte 0\n"
    ".popsection");

TEST(a_file_of_release_0_2_0_opens_whole)
{
	struct fabric *fabric = read_text(file_of_0_2_0);
	const struct fabric_switch *leaf;
	const struct fabric_job *jobs;

	ASSERT_NE(NULL, fabric) TH_LOG("%s", xg_error());
	ASSERT_TRUE(fabric->switch_count == 2 && fabric->host_count == 3 && fabric->job_count == 2);
	leaf = fabric->switches;
	jobs = fabric->jobs;
	EXPECT_EQ(9000, fabric->mtu);
	EXPECT_TRUE(leaf->mode == FABRIC_MODE_CACHE && leaf[1].mode == FABRIC_MODE_PLAIN);
	EXPECT_TRUE(leaf->cache_lines == 4096 && leaf->slots == 512 && !leaf->transit_slots);
	ASSERT_TRUE(leaf->port_count == 3 && leaf[1].port_count == 2);
	EXPECT_STREQ("eth9", leaf->ports[2].interface);
	EXPECT_TRUE(leaf->ports[0].vlan == 10 && !leaf->ports[1].vlan);
	EXPECT_TRUE(!leaf->ports[2].to_host && leaf->ports[2].peer == 1);
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(0x0a000001 + i, ntohl(fabric->hosts[i].address.s_addr));
		EXPECT_EQ(i / 2, fabric->hosts[i].switch_index);
	}
	ASSERT_TRUE(jobs[0].rank_count == 3 && jobs[1].rank_count == 2);
	EXPECT_EQ(0, memcmp(jobs[0].hosts, (int[]){ 2, 0, 1 }, 3 * sizeof(int)));
	EXPECT_EQ(0, memcmp(jobs[1].hosts, (int[]){ 1, 0 }, 2 * sizeof(int)));
	EXPECT_TRUE(jobs[0].key == 1 && jobs[0].udp_port == 4792 && jobs[0].share == 1);
	EXPECT_TRUE(jobs[1].key == 65535 && jobs[1].udp_port == 4793 && jobs[1].share == 3);
	fabric_free(fabric);
}

/* Files that name no channels may have their jobs' ports as close as they like. */
TEST(default_channels_fit_below_the_next_job)
{
	struct fabric *fabric = read_text(BASE "[job j]\nkey = 1\nhosts = a b\n"
					       "[job k]\nkey = 2\nudp_port = 4793\nhosts = a a\n"
					       "[job l]\nkey = 3\nudp_port = 4798\nhosts = a\n"
					       "[job m]\nkey = 4\nudp_port = 4799\nhosts = b\n"
					       "[job n]\nkey = 5\nudp_port = 65535\nhosts = a b\n");
	static const uint32_t channels[] = { 1, 2, 4, 4, 1 };

	ASSERT_NE(NULL, fabric) TH_LOG("%s", xg_error());
	for (size_t i = 0; i < ARRAY_SIZE(channels); i++)
		EXPECT_EQ(channels[i], fabric->jobs[i].channels);
	EXPECT_EQ(4792, fabric_rank_port(fabric, &fabric->jobs[0], 1, 0));
	EXPECT_EQ(4796, fabric_rank_port(fabric, &fabric->jobs[1], 1, 1));
	fabric_free(fabric);
}

static const char every_key[] =
	"[job j]\nkey = 0xffff\nudp_port = 05000\nshare = 3\nchannels = 8\nhosts = b\nhosts = c, a\n"
	"[fabric]\nmtu = 9000\nrate = 2.5Gbit\n"
	"[switch s]\ncores = 3\nmode = reduce\ncache_lines = 0\nslots = 4\ntransit_slots = 2\n"
	"port = x t\nport = p0 a\nport = y t\nport = p1 b\n"
	"[switch t]\nmode = plain\nport = p0 c\nport = x s\nport = y s\n"
	"[host a]\naddress = 10.0.0.1\n[host b]\naddress = 10.0.0.2\n[host c]\naddress = 10.0.0.3\n";

static void expect_every_key(struct __test_metadata *_metadata, const char *text)
{
	struct fabric *fabric = read_text(text);
	const struct fabric_switch *s, *t;
	const struct fabric_job *job;

	ASSERT_NE(NULL, fabric) TH_LOG("%s", xg_error());
	ASSERT_TRUE(fabric->switch_count == 2 && fabric->host_count == 3 && fabric->job_count == 1);
	s = &fabric->switches[fabric_find_switch(fabric, "s")];
	t = &fabric->switches[fabric_find_switch(fabric, "t")];
	job = fabric->jobs;
	EXPECT_EQ(9000, fabric->mtu);
	EXPECT_TRUE(fabric->rate == 2500000000 && job->channels == 8 && s->cores == 3 &&
		    t->cores == 8);
	EXPECT_TRUE(s->mode == FABRIC_MODE_REDUCE && t->mode == FABRIC_MODE_PLAIN);
	EXPECT_TRUE(s->cache_lines_given && s->cache_lines == 0 && s->slots == 4 &&
		    s->transit_slots == 2);
	ASSERT_TRUE(s->port_count == 4 && t->port_count == 3);
	EXPECT_STREQ("y", s->ports[2].interface);
	EXPECT_TRUE(s->ports[0].peer_port == 1 && s->ports[2].peer_port == 2);
	EXPECT_TRUE(t->ports[1].peer_port == 0 && t->ports[2].peer_port == 2);
	EXPECT_TRUE(s->ports[3].to_host && s->ports[3].peer == 1);
	EXPECT_TRUE(fabric->hosts[1].switch_index == 0 && fabric->hosts[1].port == 3);
	EXPECT_STREQ("10.0.0.3", inet_ntoa(fabric->hosts[2].address));
	EXPECT_TRUE(job->key == 0xffff && job->udp_port == 5000 && job->share == 3);
	ASSERT_EQ(3, job->rank_count);
	EXPECT_TRUE(job->hosts[0] == 1 && job->hosts[1] == 2 && job->hosts[2] == 0);
	fabric_free(fabric);
}

TEST(every_key_is_read)
{
	expect_every_key(_metadata, every_key);
}

#define PICK(...)                                                                             \
	((const char *[]){ __VA_ARGS__ })[rand() % (sizeof((const char *[]){ __VA_ARGS__ }) / \
						    sizeof(char *))]

TEST(layout_changes_nothing)
{
	for (int seed = 0; seed < 300; seed++) {
		char *text;
		size_t size;
		FILE *file = open_memstream(&text, &size);

		srand(seed);
		fputs(PICK("", "\xef\xbb\xbf", "\xef\xbb\xbf\t", "# a = b\n"), file);
		for (const char *at = every_key; at[1]; at++) {
			if (*at == '\n')
				fprintf(file, "%s%s%s", PICK("", " ", " # [job k]", "\t; é", "#"),
					PICK("\n", "\r\n", "\n\n", "\n  ; note\r\n"),
					PICK("", "\t", "    "));
			else if (*at == ' ')
				fprintf(file, "%*s", rand() % 8 ? 1 : 300, PICK(" ", "\t"));
			else
				fputc(*at, file);
		}
		fclose(file);
		expect_every_key(_metadata, text);
		free(text);
	}
}

static const char *const mistakes[][2] = {
	{ "\n", "f: no [switch NAME] section" },
	{ "[switch s]\nport = p t\n[switch t]\nport = p s", "f: no [host NAME] section" },
	{ "mtu = 1500", "f:1: \"mtu\" is outside any section" },
	{ BASE "address", "f:8: expected KEY = VALUE" },
	{ BASE "\n# c\nwhat\n[bad", "f:10: expected KEY = VALUE" },
	{ BASE "= 1", "f:8: unknown key \"\" in a host section" },
	{ BASE "mtu = 1500", "f:8: unknown key \"mtu\" in a host section" },
	{ BASE "address = 10.0.0.3", "f:8: address is given twice" },
	{ BASE "\x1f\x8b", "f:8: byte 0x1f is not text" },
	{ BASE "[host c", "f:8: expected [SECTION] alone on its line" },
	{ BASE "[fabric] mtu = 1", "f:8: expected [SECTION] alone on its line" },
	{ BASE "[]", "f:8: expected [fabric]" },
	{ BASE "[rack r]", "f:8: expected [fabric]" },
	{ BASE "[host]", "f:8: expected [fabric]" },
	{ BASE "[host c d]", "f:8: expected [fabric]" },
	{ BASE "[fabric f]", "f:8: expected [fabric]" },
	{ BASE "[switch ../t]", "f:8: \"../t\" is not a name" },
	{ BASE "[ switch a123456789012345678901234567890123456789xx ]",
	  "f:8: the name \"a1234567890123456789...\" is longer than 40" },
	{ BASE "[fabric]\n[fabric]", "f:9: [fabric] is already defined on line 8" },
	{ BASE "[host s]\naddress = 10.0.0.3", "f:8: s is already defined on line 1" },
	{ BASE "[fabric]\nmtu = 575", "f:9: mtu must be a whole number from 576 to 65535" },
	{ BASE "[fabric]\nmtu = 65536", "f:9: mtu must be" },
	{ BASE "[fabric]\nmtu = 1500.0", "f:9: mtu must be" },
	{ BASE "[fabric]\nmtu = -18446744073709550116", "f:9: mtu must be" },
	{ BASE "[fabric]\nmtu =", "f:9: mtu has no value" },
	{ BASE "[switch t]\nslots = 1025", "f:9: slots must be" },
	{ BASE "[switch t]\nmode = fast", "f:9: mode \"fast\" is not" },
	{ BASE "[switch t]\n[fabric]", "f:8: switch t has no port" },
	{ BASE "[switch t]\nport = p0", "f:9: expected port = INTERFACE PEER [vlan ID]" },
	{ BASE "[switch t]\nport = p0 s a", "f:9: expected port = INTERFACE PEER [vlan ID]" },
	{ BASE "[switch t]\nport = sixteen_letters_ s",
	  "f:9: \"sixteen_letters_\" is not an interface" },
	{ BASE "[switch t]\nport = p s\nport = p s", "f:10: switch t has port p twice" },
	{ BASE "[switch t]\nport = p u", "f:9: no host or switch is named u" },
	{ BASE "[switch t]\nport = p t", "f:9: switch t is linked to itself" },
	{ BASE "[switch t]\nport = p s", "f:9: switch s lists no port for this link from t" },
	{ BASE "[switch t]\nport = p a", "f:9: host a is already on a port of switch s" },
	{ BASE "[switch t]\nport = p c\n[host c]\naddress = 10.0.0.3",
	  "f:8: no path joins switch t to switch s" },
	{ BASE "[host c]", "f:8: host c has no address" },
	{ BASE "[host c]\naddress = 10.0.0", "f:9: \"10.0.0\" is not an IPv4 address" },
	{ BASE "[host c]\naddress = fd00:::1", "f:9: \"fd00:::1\" is not an IPv6 address" },
	{ BASE "[host c]\naddress = ff02::1", "f:9: ff02::1 is not a unicast address" },
	{ BASE "[host c]\naddress = fd00::1",
	  "f:9: a fabric is all IPv4 or all IPv6, and host a has the other" },
	{ "[fabric]\nmtu = 1000\n[switch s]\nport = p a\n[host a]\naddress = fd00::1",
	  "f:5: IPv6 needs an mtu of at least 1280" },
	{ "[switch s]\nport = p a vlan 4095",
	  "f:2: vlan must be a whole number from 1 to 4094, not \"4095\"" },
	{ BASE "[host c]\naddress = 224.0.0.1", "f:9: 224.0.0.1 is not a unicast address" },
	{ BASE "[host c]\naddress = 10.0.0.3", "f:8: host c is on no switch's port" },
	{ "[switch s]\nport = p a\nport = q b\n[host a]\naddress = 10.0.0.1\n[host b]\naddress = 10.0.0.1",
	  "f:6: hosts a and b have the same address" },
	{ BASE "[job j]\nhosts = a", "f:8: job j has no key" },
	{ BASE "[job j]\nkey = 1", "f:8: job j has no hosts" },
	{ BASE "[job j]\nkey = 1\nhosts = ,", "f:10: hosts has no value" },
	{ BASE "[job j]\nkey = 1\nshare = 0", "f:10: share must be" },
	{ BASE "[job j]\nkey = 1\nhosts = s", "f:10: no host is named s" },
	{ BASE "[job j]\nkey = 1\nudp_port = 65535\nhosts = a b a",
	  "f:8: job j needs 2 UDP ports from 65535 on host a, but only 1 are free" },
	{ BASE
	  "[job j]\nkey = 1\nchannels = 3\nhosts = a b\n[job k]\nkey = 2\nudp_port = 4794\nhosts = b",
	  "f:8: job j needs 3 UDP ports from 4792 on host b, but only 2 are free" },
	{ BASE "[fabric]\nrate = 25",
	  "f:9: rate must be from 100kbit to 10000gbit, as in 25gbit, not \"25\"" },
	{ BASE "[job j]\nkey = 1\nhosts = a\n[job k]\nkey = 1\nhosts = b",
	  "f:11: jobs j and k have the same key" },
	{ BASE "[job j]\nkey = 1\nhosts = a\n[job k]\nkey = 2\nhosts = b a",
	  "f:13: jobs j and k share host a" },
	{ BASE "[job j]\nkey = 1\nhosts = a\n[job a]\nkey = 2\nhosts = b a\nudp_port = 1",
	  "accepted" },
	{ BASE "[job j]\nkey =\u00a01", "f:9: a no-break space (U+00A0) doesn't belong" },
	{ BASE "[job j]\nk\u0435y = 1", "f:9: the character '\u0435' (U+0435) doesn't belong" },
	{ BASE "[job j]\xa0", "f:8: a byte that is not UTF-8 (0xa0) doesn't belong" },
	{ "[switch s]\nport = eth1\u200b a", "f:2: an invisible character (U+200B)" },
	{ "[switch s]\rport=r\u00e9seau a # caf\xe9\r[host a]\raddress = 10.0.0.1", "accepted" },
};

TEST(mistakes_get_their_line_and_cause)
{
	for (size_t i = 0; i < sizeof(mistakes) / sizeof(*mistakes); i++) {
		const char *message = refusal(mistakes[i][0]);

		EXPECT_EQ(0, strncmp(mistakes[i][1], message, strlen(mistakes[i][1])))
		TH_LOG("expected '%s', got '%s'", mistakes[i][1], message);
	}
}

TEST(files_that_are_not_fabrics)
{
	EXPECT_EQ(NULL, read_bytes("\xff\xfe[\0s\0", 6));
	EXPECT_STREQ("f:1: byte 0x00 is not text; save the file as UTF-8", xg_error());
	EXPECT_EQ(NULL, fabric_load("/no/such/file"));
	EXPECT_STREQ("/no/such/file: No such file or directory", xg_error());
	EXPECT_EQ(NULL, fabric_load("/"));
	EXPECT_STREQ("/: Is a directory", xg_error());
}

/* A chain of switches, with one line that lists the hosts of a job backwards. */
static char *large_fabric(int switches, int hosts_each, int ranks)
{
	size_t size;
	char *text;
	FILE *file = open_memstream(&text, &size);

	fputs("[job j]\nkey = 1\nhosts =", file);
	while (ranks--)
		fprintf(file, " a-host-with-quite-a-long-name-%d", ranks);
	for (int s = 0; s < switches; s++) {
		fprintf(file, "\n[switch s%d]", s);
		for (int peer = s - 1; peer <= s + 1; peer += 2)
			if (peer >= 0 && peer < switches)
				fprintf(file, "\nport = to%d s%d", peer, peer);
		for (int h = s * hosts_each; h < (s + 1) * hosts_each; h++)
			fprintf(file, "\nport = p%d a-host-with-quite-a-long-name-%d", h, h);
	}
	for (int h = 0; h < switches * hosts_each; h++)
		fprintf(file, "\n[host a-host-with-quite-a-long-name-%d]\naddress = 10.0.%d.%d", h,
			h / 256, h % 256);
	fclose(file);
	return text;
}

TEST(the_largest_job_fits_on_one_line)
{
	char *text = large_fabric(FABRIC_MAX_SWITCHES, 1, XG_MAX_RANKS);
	struct fabric *fabric = read_text(text);

	ASSERT_NE(NULL, fabric) TH_LOG("%s", xg_error());
	ASSERT_EQ(XG_MAX_RANKS, fabric->jobs[0].rank_count);
	for (int rank = 0; rank < XG_MAX_RANKS; rank++)
		ASSERT_EQ(XG_MAX_RANKS - 1 - rank, fabric->jobs[0].hosts[rank]);
	fabric_free(fabric);
	free(text);
}

TEST(limits)
{
	static const struct {
		int switches, hosts_each, ranks;
		const char *cause;
	} cases[] = {
		{ 1, XG_MAX_PORTS, 1, "accepted" },
		{ 1, XG_MAX_PORTS + 1, 1, "more than 256 ports on one switch" },
		{ 8, 200, XG_MAX_RANKS + 1, "f:3: more than 1024 ranks in one job" },
		{ FABRIC_MAX_SWITCHES + 1, 1, 1, "more than 1024 switches" },
		{ 129, 128, 1, "more than 16384 hosts" },
		{ 1, 1, 3000, "f:3: longer than 65536 bytes" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		char *text = large_fabric(cases[i].switches, cases[i].hosts_each, cases[i].ranks);

		EXPECT_NE(NULL, strstr(refusal(text), cases[i].cause)) TH_LOG("%s", xg_error());
		free(text);
	}
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pins.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/admin/client.h"

#define ENTRY "entry"
#define CURRENT_SWITCH "current_switch"
#define LINK_PREFIX "link-" /* then its id */
#define MANIFEST "manifest"
#define DIRECTORY_PREFIX "switch-" /* tells ours from whatever else a root holds */

struct path {
	char text[PATH_MAX];
};

static struct path join(const char *directory, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%.*s/%s", PATH_MAX - NAME_MAX - 2, directory, name);
	return path;
}

/* bpffs forbids dots in names, so they become colons. */
static struct path directory_of(const char *root, const char *switch_name)
{
	char name[NAME_MAX];

	snprintf(name, sizeof(name), DIRECTORY_PREFIX "%s", switch_name);
	for (char *dot = name; (dot = strchr(dot, '.'));)
		*dot = ':';
	return join(root, name);
}

static bool is_in_bpffs(const char *path)
{
	struct path parent = join(path, "");
	struct statfs status;

	return (!statfs(path, &status) || !statfs(dirname(parent.text), &status)) &&
	       status.f_type == BPF_FS_MAGIC;
}

static int open_pin(const struct path *directory, const char *name)
{
	return bpf_obj_get(join(directory->text, name).text);
}

/* Returns the name of the next entry with this prefix, or NULL. */
static const char *next_named(DIR *entries, const char *prefix)
{
	const struct dirent *entry;

	while (entries && (entry = readdir(entries)))
		if (!strncmp(entry->d_name, prefix, strlen(prefix)) && entry->d_name[0] != '.')
			return entry->d_name;
	return NULL;
}

static void read_manifest(const struct path *directory, struct manifest *manifest)
{
	int fd = open_pin(directory, MANIFEST);
	struct bpf_map_info info = {};
	uint32_t size = sizeof(info), key = 0;

	if (fd < 0)
		return;
	if (!bpf_obj_get_info_by_fd(fd, &info, &size) && info.type == BPF_MAP_TYPE_ARRAY &&
	    info.value_size == sizeof(*manifest))
		bpf_map_lookup_elem(fd, &key, manifest);
	close(fd);
}

int pins_read(const char *root, const char *switch_name, struct pinned_switch *pinned)
{
	const struct path directory = directory_of(root, switch_name);
	const char *name;
	DIR *entries;

	memset(pinned, -1, sizeof(*pinned));
	pinned->tables.manifest = (struct manifest){};
	if (!is_in_bpffs(root))
		return error_set(
			-ENOENT,
			"%s is not in a BPF file system; try: mount -t bpf bpf /sys/fs/bpf", root);
	entries = opendir(directory.text);
	if (!entries)
		return errno == ENOENT ? 0 : error_system(-errno, "%s", root);
	for (int i = 0; i < XG_MAX_PORTS && (name = next_named(entries, LINK_PREFIX)); i++)
		pinned->attachment.links[i] = open_pin(&directory, name);
	closedir(entries);
	pinned->attachment.entry = open_pin(&directory, ENTRY);
	pinned->attachment.current_switch = open_pin(&directory, CURRENT_SWITCH);
	read_manifest(&directory, &pinned->tables.manifest);
	for (int map = 0; map < MAP_COUNT; map++)
		pinned->tables.maps[map] = open_pin(&directory, table_map_names[map]);
	return 0;
}

void pins_release(struct pinned_switch *pinned)
{
	attachment_close(&pinned->attachment);
	close_all(pinned->tables.maps, MAP_COUNT);
}

static void name_link(int link, char name[NAME_MAX])
{
	struct bpf_link_info info = {};
	uint32_t size = sizeof(info);

	bpf_obj_get_info_by_fd(link, &info, &size);
	snprintf(name, NAME_MAX, LINK_PREFIX "%u", info.id);
}

static bool holds_link(const struct xdp_switch *sw, const char *pin)
{
	char name[NAME_MAX];

	for (int port = 0; sw && port < sw->config->port_count; port++) {
		name_link(sw->attachment.links[port], name);
		if (!strcmp(name, pin))
			return true;
	}
	return false;
}

/* Unpinning alone would detach a link only later, and not at all while a daemon has it open. */
static int unpin(const struct path *directory, const char *name)
{
	int link = strncmp(name, LINK_PREFIX, strlen(LINK_PREFIX)) ? -1 : open_pin(directory, name);
	int err = link < 0 ? 0 : bpf_link_detach(link);

	close_all(&link, 1);
	if (!err && unlink(join(directory->text, name).text) && errno != ENOENT)
		return -errno;
	return err;
}

/* The manifest is removed first and pinned last, so that it never describes the wrong maps. */
static int unpin_all_but_links_of(const struct path *directory, const struct xdp_switch *sw)
{
	DIR *entries = opendir(directory->text);
	const char *name;
	int err;

	if (!entries)
		return -errno;
	err = unpin(directory, MANIFEST);
	while (!err && (name = next_named(entries, "")))
		if (!holds_link(sw, name))
			err = unpin(directory, name);
	closedir(entries);
	return err;
}

static int pin(const struct path *directory, const char *name, int fd)
{
	int err = bpf_obj_pin(fd, join(directory->text, name).text);

	return err == -EEXIST ? 0 : err;
}

static int pin_tables(const struct path *directory, const struct xdp_switch *sw)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, MANIFEST, sizeof(uint32_t),
				sizeof(struct manifest), 1, NULL);
	struct tables tables;
	uint32_t key = 0;
	int err;

	if (fd < 0)
		return fd;
	tables_of(sw, &tables);
	err = bpf_map_update_elem(fd, &key, &tables.manifest, BPF_ANY);
	for (int map = 0; map < MAP_COUNT && !err; map++)
		err = pin(directory, table_map_names[map], tables.maps[map]);
	err = err ?: pin(directory, MANIFEST, fd);
	close(fd);
	return err;
}

static int make_directory(const char *path)
{
	return mkdir(path, 0700) && errno != EEXIST ? -errno : 0;
}

int pins_write(const char *root, const struct xdp_switch *sw)
{
	const struct path directory = directory_of(root, sw->config->name);
	int err = make_directory(root) ?: make_directory(directory.text);
	char name[NAME_MAX];

	err = err ?: unpin_all_but_links_of(&directory, sw);
	err = err ?: pin(&directory, ENTRY, sw->attachment.entry);
	err = err ?: pin(&directory, CURRENT_SWITCH, sw->attachment.current_switch);
	for (int port = 0; port < sw->config->port_count && !err; port++) {
		if (sw->attachment.links[port] < 0)
			continue;
		name_link(sw->attachment.links[port], name);
		err = pin(&directory, name, sw->attachment.links[port]);
	}
	err = err ?: pin_tables(&directory, sw);
	return err ? error_system(err, "cannot pin the switch in %s", root) : 0;
}

/* Returns 1 if it removed the directory, 0 if there was none, or a negative errno. */
static int remove_directory(struct path directory)
{
	int err = unpin_all_but_links_of(&directory, NULL);

	if (err)
		return err == -ENOENT ? 0 : err;
	return rmdir(directory.text) ? -errno : 1;
}

static bool is_on_a_port(const struct path *directory, const struct fabric_switch *config)
{
	DIR *entries = opendir(directory->text);
	bool found = false;
	const char *name;

	while (!found && (name = next_named(entries, LINK_PREFIX))) {
		int link = open_pin(directory, name);

		for (int port = 0; port < config->port_count && !found; port++)
			found = link_is_on(link,
					   (int)if_nametoindex(config->ports[port].interface));
		close_all(&link, 1);
	}
	if (entries)
		closedir(entries);
	return found;
}

static bool has_a_daemon(const char *directory_name, const char *run_dir)
{
	char *name = strdupa(directory_name + strlen(DIRECTORY_PREFIX));

	for (char *colon = name; (colon = strchr(colon, ':'));)
		*colon = '.';
	return json_object_put(admin_query(run_dir, name, "jobs")) || !admin_found_no_daemon();
}

/* A switch that has a directory already keeps its own tables, and gains only the links. */
static void move_directory(const struct path *from, const struct path *to)
{
	const char *name;
	DIR *entries;

	if (!rename(from->text, to->text) || !(entries = opendir(from->text)))
		return;
	while ((name = next_named(entries, LINK_PREFIX)))
		rename(join(from->text, name).text, join(to->text, name).text);
	closedir(entries);
	remove_directory(*from);
}

void pins_adopt(const char *root, const struct fabric_switch *config, const char *run_dir)
{
	const struct path ours = directory_of(root, config->name);
	DIR *entries = opendir(root);
	const char *name;

	while ((name = next_named(entries, DIRECTORY_PREFIX))) {
		const struct path other = join(root, name);

		if (strcmp(other.text, ours.text) && is_on_a_port(&other, config) &&
		    !has_a_daemon(name, run_dir))
			move_directory(&other, &ours);
	}
	if (entries)
		closedir(entries);
}

int pins_remove(const char *root, const char *switch_name)
{
	DIR *entries = opendir(root);
	int count = 0, found = 0;
	const char *name;

	if (!entries)
		return errno == ENOENT ? 0 : error_system(-errno, "%s", root);
	if (is_in_bpffs(root)) {
		if (switch_name)
			count = found = remove_directory(directory_of(root, switch_name));
		while (!switch_name && found >= 0 && (name = next_named(entries, DIRECTORY_PREFIX)))
			count += found = remove_directory(join(root, name));
		rmdir(root); /* unless other switches remain */
	}
	closedir(entries);
	return found < 0 ? error_system(found, "cannot remove the pins in %s", root) : count;
}

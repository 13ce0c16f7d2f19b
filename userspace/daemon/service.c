// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "service.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/json/fields.h"
#include "common/netlink/netlink.h"
#include "common/switch/pins.h"
#include "common/switch/topics.h"
#include "drops.h"
#include "neighbours.h"
#include "server.h"

struct service {
	struct service_options options;
	char name[FABRIC_NAME_SIZE];
	struct fabric *fabric;
	struct xdp_switch *sw;
	struct drops_bpf *drops;
	struct server *server;
	struct mnl_socket *news;
	int signals;
	bool links_changed;
	bool neighbours_changed;
	bool stopping;
};

static void report_port(const struct xdp_switch *sw, int port)
{
	const struct interface *interface = &sw->interfaces[port];
	const char *name = sw->config->ports[port].interface;

	if (!interface->ifindex)
		warnx("no interface is named %s; waiting for it", name);
	else if (interface->mtu < sw->fabric->mtu)
		warnx("%s has MTU %u, below the fabric's %u", name, interface->mtu,
		      sw->fabric->mtu);
}

/* The switch works without its pins, so this is no reason to give it up. */
static void update_pins(const struct service *service)
{
	if (service->options.pin_root && pins_write(service->options.pin_root, service->sw))
		warnx("%s", xg_error());
}

/* Builds a switch beside the running one, which it touches only once nothing else can fail. */
static int replace_switch(struct service *service, struct fabric *fabric, int index,
			  const struct tables *old_tables, const int *old_links)
{
	struct xdp_switch *sw = switch_load_heir(fabric, index, old_tables);
	int err;

	if (!sw)
		return error_from_errno();
	err = switch_hold_ports(sw, old_links) ?: switch_take_over(sw);
	if (err) {
		const char *cause = strdupa(xg_error());

		if (service->sw)
			switch_take_over(service->sw);
		switch_close(sw);
		return error_set(err, "%s", cause);
	}
	drops_unwatch(service->drops);
	switch_close(service->sw);
	service->sw = sw;
	service->drops = drops_watch(sw);
	sw->counts_driver_drops = service->drops;
	update_pins(service);
	for (int port = 0; port < sw->config->port_count; port++)
		report_port(sw, port);
	neighbours_resolve(sw);
	return 0;
}

/* Returns the switch's index in the file. Free the fabric either way. */
static int read_file(const struct service_options *options, struct fabric **fabric)
{
	*fabric = fabric_load(options->config);
	if (!*fabric)
		return error_from_errno();
	return fabric_choose_switch(*fabric, options->config, options->switch_name);
}

static int reload_file(struct service *service)
{
	struct fabric *fabric;
	int index = read_file(&service->options, &fabric), err;
	struct tables tables;

	tables_of(service->sw, &tables);
	err = index < 0 ? index
			: replace_switch(service, fabric, index, &tables, service->sw->links);
	if (err) {
		fabric_free(fabric);
		return err;
	}
	fabric_free(service->fabric);
	service->fabric = fabric;
	return 0;
}

static int reload(struct service *service)
{
	int status;

	sd_notify(false, "RELOADING=1");
	status = reload_file(service);
	if (status)
		warnx("not reloaded: %s", xg_error());
	else
		warnx("reloaded %s", service->options.config);
	sd_notifyf(false, "READY=1\nSTATUS=%s%s", status ? "Not reloaded: " : "",
		   status ? xg_error() : "");
	return status;
}

static int detach(struct service *service)
{
	const char *root = service->options.pin_root;
	int removed = root ? pins_remove(root, service->name) : 0;

	if (removed < 0)
		return removed;
	close_all(service->sw->links, XG_MAX_PORTS);
	service->stopping = true;
	return 0;
}

static struct json_object *answer(void *context, const char *topic)
{
	struct service *service = context;
	bool reloading = !strcmp(topic, "reload");
	struct json_object *outcome;

	if (!reloading && strcmp(topic, "detach") != 0)
		return topics_answer(service->sw, topic);
	outcome = json_object_new_object();
	put_text(outcome, "switch", service->name);
	if (reloading ? reload(service) : detach(service))
		put_text(outcome, "error", xg_error());
	else
		put(outcome, reloading ? "reloaded" : "detached", json_object_new_boolean(true));
	return outcome;
}

/* A port that can't be attached doesn't hold the others up. */
static void follow_links(struct service *service)
{
	struct interface found[XG_MAX_PORTS], before[XG_MAX_PORTS];
	struct xdp_switch *sw = service->sw;
	int old_links[XG_MAX_PORTS];

	memcpy(before, sw->interfaces, sizeof(before));
	if (interfaces_find(sw->config, found) ||
	    (!memcmp(found, before, sw->config->port_count * sizeof(*found)) &&
	     !switch_lost_a_link(sw)))
		return;
	if (switch_set_ports(sw, found, SWITCH_LIVE))
		warnx("%s", xg_error());
	memcpy(old_links, sw->links, sizeof(old_links));
	memset(sw->links, -1, sizeof(sw->links));
	if (switch_hold_ports(sw, old_links))
		warnx("%s", xg_error());
	close_all(old_links, XG_MAX_PORTS);
	update_pins(service);
	for (int port = 0; port < sw->config->port_count; port++)
		if (found[port].mtu != before[port].mtu)
			report_port(sw, port);
}

static int take_news(const struct nlmsghdr *news, void *context)
{
	struct service *service = context;

	service->links_changed |=
		news->nlmsg_type == RTM_NEWLINK || news->nlmsg_type == RTM_DELLINK;
	service->neighbours_changed |= neighbours_affected(service->sw, news);
	return MNL_CB_OK;
}

/* News only says when to look: what counts is how things are by then. */
static void follow_kernel(struct service *service)
{
	bool complete = netlink_read_news(service->news, take_news, service);

	if (service->links_changed || !complete)
		follow_links(service);
	if (service->neighbours_changed || !complete)
		neighbours_resolve(service->sw);
	service->links_changed = service->neighbours_changed = false;
}

static void take_signal(struct service *service)
{
	struct signalfd_siginfo signal;

	if (read(service->signals, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGHUP)
		reload(service);
	else
		service->stopping = true;
}

/* From here on a signal waits its turn, so that everything is undone in order. */
static int listen_to_kernel(struct service *service)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	service->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (service->signals >= 0)
		service->news = netlink_subscribe();
	return service->news ? 0 : error_system(-errno, "cannot listen to the kernel");
}

static int start_switch(struct service *service, int index)
{
	const char *root = service->options.pin_root;
	struct legacy legacy;
	int status;

	if (!root)
		return replace_switch(service, service->fabric, index, NULL, NULL);
	status = pins_read(root, service->name, &legacy)
			 ?: replace_switch(service, service->fabric, index, &legacy.tables,
					   legacy.links);
	pins_release(&legacy);
	return status;
}

static int start(struct service *service)
{
	struct service_options *options = &service->options;
	int index = read_file(options, &service->fabric);
	int err;

	if (index < 0)
		return index;
	memcpy(service->name, service->fabric->switches[index].name, sizeof(service->name));
	options->switch_name = service->name;
	service->server = server_open(options->run_dir, service->name, options->group);
	if (!service->server)
		return error_from_errno();
	err = listen_to_kernel(service) ?: start_switch(service, index);
	err = err ?: server_listen(service->server, answer, service);
	if (err)
		return err;
	sd_notify(false, "READY=1");
	return 0;
}

static int serve(struct service *service)
{
	struct pollfd others[SERVER_OTHERS] = {
		{ .fd = service->signals, .events = POLLIN },
		{ .fd = mnl_socket_get_fd(service->news), .events = POLLIN },
	};
	int err;

	while (!service->stopping) {
		err = server_wait(service->server, others);
		if (err)
			return err;
		if (others[0].revents && !service->stopping)
			take_signal(service);
		if (others[1].revents && !service->stopping)
			follow_kernel(service);
	}
	sd_notify(false, "STOPPING=1");
	return 0;
}

int service_run(const struct service_options *options)
{
	struct service service = { .options = *options, .signals = -1 };
	int status = start(&service) ?: serve(&service);

	drops_unwatch(service.drops);
	switch_close(service.sw);
	if (service.server)
		server_close(service.server);
	if (service.news)
		mnl_socket_close(service.news);
	close_all(&service.signals, 1);
	fabric_free(service.fabric);
	return status;
}

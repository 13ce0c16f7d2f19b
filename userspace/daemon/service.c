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

#include "common/control/answer.h"
#include "drops.h"
#include "neighbours.h"
#include "netlink.h"
#include "pins.h"
#include "server.h"
#include "topics.h"

_Static_assert(FABRIC_ERROR_SIZE >= CONTROL_ERROR_SIZE, "one buffer takes both kinds of error");

struct service {
	struct service_options options;
	char name[FABRIC_NAME_SIZE];
	struct fabric *fabric;
	struct xdp_switch *sw;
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
	char error[FABRIC_ERROR_SIZE];

	if (service->options.pin_root && pins_write(service->options.pin_root, service->sw, error))
		warnx("%s", error);
}

/* Builds a switch beside the running one, which it touches only once nothing else can fail. */
static int replace_switch(struct service *service, struct fabric *fabric, int index,
			  const struct tables *old_tables, const int *old_links, char *error)
{
	struct xdp_switch *sw = switch_load_heir(fabric, index, old_tables, error);
	char ignored[FABRIC_ERROR_SIZE];

	if (!sw || switch_hold_ports(sw, old_links, error) || switch_take_over(sw, error)) {
		if (service->sw)
			switch_take_over(service->sw, ignored);
		switch_close(sw);
		return -1;
	}
	switch_close(service->sw);
	service->sw = sw;
	drops_watch(sw);
	update_pins(service);
	for (int port = 0; port < sw->config->port_count; port++)
		report_port(sw, port);
	neighbours_resolve(sw);
	return 0;
}

/* Returns the switch's index in the file, or -1. Free the fabric either way. */
static int read_file(const struct service_options *options, struct fabric **fabric, char *error)
{
	*fabric = fabric_load(options->config, error);
	if (!*fabric)
		return -1;
	return fabric_choose_switch(*fabric, options->config, options->switch_name, error);
}

static int reload_file(struct service *service, char *error)
{
	struct fabric *fabric;
	int index = read_file(&service->options, &fabric, error);
	struct tables tables;

	tables_of(service->sw, &tables);
	if (index < 0 ||
	    replace_switch(service, fabric, index, &tables, service->sw->links, error)) {
		fabric_free(fabric);
		return -1;
	}
	fabric_free(service->fabric);
	service->fabric = fabric;
	return 0;
}

static int reload(struct service *service, char *error)
{
	int status;

	sd_notify(false, "RELOADING=1");
	status = reload_file(service, error);
	if (status)
		warnx("not reloaded: %s", error);
	else
		warnx("reloaded %s", service->options.config);
	sd_notifyf(false, "READY=1\nSTATUS=%s%s", status ? "Not reloaded: " : "",
		   status ? error : "");
	return status;
}

static int detach(struct service *service, char *error)
{
	const char *root = service->options.pin_root;

	if (root && pins_remove(root, service->name, error) < 0)
		return -1;
	close_all(service->sw->links, XG_MAX_PORTS);
	service->stopping = true;
	return 0;
}

static struct json_object *answer(void *context, const char *topic)
{
	struct service *service = context;
	bool reloading = !strcmp(topic, "reload");
	char error[FABRIC_ERROR_SIZE];
	struct json_object *outcome;

	if (!reloading && strcmp(topic, "detach") != 0)
		return topics_answer(service->sw, topic);
	outcome = json_object_new_object();
	put_text(outcome, "switch", service->name);
	if (reloading ? reload(service, error) : detach(service, error))
		put_text(outcome, "error", error);
	else
		put(outcome, reloading ? "reloaded" : "detached", json_object_new_boolean(true));
	return outcome;
}

/* A port that can't be attached doesn't hold the others up. */
static void follow_links(struct service *service)
{
	struct interface found[XG_MAX_PORTS], before[XG_MAX_PORTS];
	struct xdp_switch *sw = service->sw;
	char error[FABRIC_ERROR_SIZE];
	int old_links[XG_MAX_PORTS];

	memcpy(before, sw->interfaces, sizeof(before));
	if (interfaces_find(sw->config, found) ||
	    (!memcmp(found, before, sw->config->port_count * sizeof(*found)) &&
	     !switch_lost_a_link(sw)))
		return;
	if (switch_set_ports(sw, found, SWITCH_LIVE, error))
		warnx("%s", error);
	memcpy(old_links, sw->links, sizeof(old_links));
	memset(sw->links, -1, sizeof(sw->links));
	if (switch_hold_ports(sw, old_links, error))
		warnx("%s", error);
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
	char error[FABRIC_ERROR_SIZE];
	struct signalfd_siginfo signal;

	if (read(service->signals, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGHUP)
		reload(service, error);
	else
		service->stopping = true;
}

/* From here on a signal waits its turn, so that everything is undone in order. */
static int listen_to_kernel(struct service *service, char *error)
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
	return service->news ? 0 : switch_fail(error, -errno, "cannot listen to the kernel");
}

static int start_switch(struct service *service, int index, char *error)
{
	const char *root = service->options.pin_root;
	struct legacy legacy;
	int status;

	if (!root)
		return replace_switch(service, service->fabric, index, NULL, NULL, error);
	status = pins_read(root, service->name, &legacy, error)
			 ?: replace_switch(service, service->fabric, index, &legacy.tables,
					   legacy.links, error);
	pins_release(&legacy);
	return status;
}

static int start(struct service *service, char *error)
{
	struct service_options *options = &service->options;
	int index = read_file(options, &service->fabric, error);

	if (index < 0)
		return -1;
	memcpy(service->name, service->fabric->switches[index].name, sizeof(service->name));
	options->switch_name = service->name;
	service->server = server_open(options->run_dir, service->name, options->group, error);
	if (!service->server || listen_to_kernel(service, error) ||
	    start_switch(service, index, error) ||
	    server_listen(service->server, answer, service, error))
		return -1;
	sd_notify(false, "READY=1");
	return 0;
}

static int serve(struct service *service, char *error)
{
	struct pollfd others[SERVER_OTHERS] = {
		{ .fd = service->signals, .events = POLLIN },
		{ .fd = mnl_socket_get_fd(service->news), .events = POLLIN },
	};

	while (!service->stopping) {
		if (server_wait(service->server, others, error))
			return -1;
		if (others[0].revents && !service->stopping)
			take_signal(service);
		if (others[1].revents && !service->stopping)
			follow_kernel(service);
	}
	sd_notify(false, "STOPPING=1");
	return 0;
}

int service_run(const struct service_options *options, char error[FABRIC_ERROR_SIZE])
{
	struct service service = { .options = *options, .signals = -1 };
	int status = start(&service, error) ?: serve(&service, error);

	switch_close(service.sw);
	if (service.server)
		server_close(service.server);
	if (service.news)
		mnl_socket_close(service.news);
	close_all(&service.signals, 1);
	fabric_free(service.fabric);
	return status;
}

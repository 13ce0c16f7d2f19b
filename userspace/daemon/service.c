// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "service.h"

#include <err.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/json/fields.h"
#include "common/netlink/netlink.h"
#include "common/switch/pins.h"
#include "common/switch/topics.h"
#include "drops.h"
#include "neighbours.h"
#include "privilege.h"
#include "server.h"

enum {
	ON_SIGHUP,
	ON_SIGINT,
	ON_SIGTERM,
	ON_NETLINK,
	HANDLER_COUNT
};

struct service {
	struct service_options options;
	char name[FABRIC_NAME_SIZE];
	struct fabric *fabric;
	struct xdp_switch *sw;
	struct drops_bpf *drops;
	struct server *server;
	struct mnl_socket *netlink;
	struct event_base *events;
	struct event *handlers[HANDLER_COUNT];
	char refusal[ERROR_SIZE]; /* why the switch stands aside, if it does */
	bool links_changed;
	bool neighbours_changed;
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

/* The switch works without its pins, so a failure is only a warning. */
static void update_pins(const struct service *service)
{
	if (service->options.pin_root && pins_write(service->options.pin_root, service->sw))
		warnx("%s", xg_error());
}

/* A signal makes the kernel's BPF verifier give up, so signals are blocked during a load. */
static struct xdp_switch *load_switch(const struct fabric *fabric, int index,
				      const struct tables *old_tables)
{
	struct xdp_switch *sw;
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	privilege_for_module(true);
	sw = switch_load_replacement(fabric, index, old_tables);
	privilege_for_module(false);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return sw;
}

/*
 * The watcher tells a driver's drops from the spare carriers that its own switch discards, so it
 * must not see the work of another. The barrier waits for the CPUs that are still in the old one.
 */
static int take_over(struct service *service, struct xdp_switch *sw)
{
	int err;

	drops_unwatch(service->drops);
	err = switch_take_over(sw);
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
	service->drops = drops_watch(sw);
	sw->counts_driver_drops = service->drops;
	*service->refusal = '\0';
	return err;
}

/* Frames redirected to a port that refuses the switch could vanish, so none may be redirected. */
static void stand_aside(struct service *service)
{
	switch_stand_aside(service->sw);
	snprintf(service->refusal, sizeof(service->refusal), "%s", xg_error());
	warnx("%s; the kernel forwards all frames until that is mended", service->refusal);
}

/* Loads the new switch beside the running one, and swaps them only if every step succeeded. */
static int replace_switch(struct service *service, struct fabric *fabric, int index,
			  const struct tables *old_tables, const struct attachment *old)
{
	struct xdp_switch *sw = load_switch(fabric, index, old_tables);
	bool aside = *service->refusal;
	int err;

	if (!sw)
		return error_from_errno();
	if (aside)
		switch_drop_guards(service->sw);
	err = switch_hold_ports(sw, old);
	if (!err) {
		err = take_over(service, sw);
		if (err && service->sw)
			take_over(service, service->sw);
	}
	if (err) {
		switch_close(sw);
		if (aside)
			stand_aside(service);
		return err;
	}
	switch_close(service->sw);
	service->sw = sw;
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
			: replace_switch(service, fabric, index, &tables, &service->sw->attachment);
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
	attachment_close(&service->sw->attachment);
	event_base_loopbreak(service->events);
	return 0;
}

static struct json_object *answer(void *context, const char *topic)
{
	struct service *service = context;
	bool reloading = !strcmp(topic, "reload");
	struct json_object *outcome;

	if (!reloading && strcmp(topic, "detach") != 0) {
		outcome = topics_answer(service->sw, topic);
		if (*service->refusal)
			put_text(outcome, "refusal", service->refusal);
		return outcome;
	}
	outcome = json_object_new_object();
	put_text(outcome, "switch", service->name);
	if (reloading ? reload(service) : detach(service))
		put_text(outcome, "error", xg_error());
	else
		put(outcome, reloading ? "reloaded" : "detached", json_object_new_boolean(true));
	return outcome;
}

/* Attaches to the interfaces that have appeared. */
static void update_ports(struct service *service)
{
	struct interface found[XG_MAX_PORTS], before[XG_MAX_PORTS];
	struct xdp_switch *sw = service->sw;
	struct attachment old;
	int err;

	memcpy(before, sw->interfaces, sizeof(before));
	if (interfaces_find(sw->config, found) ||
	    (!memcmp(found, before, sw->config->port_count * sizeof(*found)) &&
	     !switch_lost_a_link(sw)))
		return;
	err = switch_set_ports(sw, found, SWITCH_LIVE);
	switch_drop_guards(sw);
	old = sw->attachment;
	attachment_init(&sw->attachment);
	err = switch_hold_ports(sw, &old) ?: err;
	attachment_close(&old);
	if (err || (*service->refusal && take_over(service, sw)))
		stand_aside(service);
	sd_notifyf(false, "STATUS=%s", service->refusal);
	update_pins(service);
	for (int port = 0; port < sw->config->port_count; port++)
		if (found[port].mtu != before[port].mtu)
			report_port(sw, port);
}

static int note_change(const struct nlmsghdr *message, void *context)
{
	struct service *service = context;

	service->links_changed |=
		message->nlmsg_type == RTM_NEWLINK || message->nlmsg_type == RTM_DELLINK;
	service->neighbours_changed |= neighbours_affected(service->sw, message);
	return MNL_CB_OK;
}

/* A notification only tells us to look: we act on the kernel's present state. */
static void on_netlink(evutil_socket_t fd __attribute__((unused)),
		       short what __attribute__((unused)), void *context)
{
	struct service *service = context;
	bool complete = netlink_read_notifications(service->netlink, note_change, service);

	if (service->links_changed || !complete)
		update_ports(service);
	if (service->neighbours_changed || !complete)
		neighbours_resolve(service->sw);
	service->links_changed = service->neighbours_changed = false;
}

static void on_signal(evutil_socket_t number, short what __attribute__((unused)), void *context)
{
	struct service *service = context;

	if (number == SIGHUP)
		reload(service);
	else
		event_base_loopbreak(service->events);
}

/* From here on a signal waits for the event loop, so that the daemon always cleans up. */
static int add_handlers(struct service *service)
{
	struct event **handlers = service->handlers;

	service->netlink = netlink_subscribe();
	service->events = service->netlink ? event_base_new() : NULL;
	if (!service->events)
		return error_system(error_from_errno(), "cannot listen to the kernel");
	handlers[ON_SIGHUP] = evsignal_new(service->events, SIGHUP, on_signal, service);
	handlers[ON_SIGINT] = evsignal_new(service->events, SIGINT, on_signal, service);
	handlers[ON_SIGTERM] = evsignal_new(service->events, SIGTERM, on_signal, service);
	handlers[ON_NETLINK] = event_new(service->events, mnl_socket_get_fd(service->netlink),
					 EV_READ | EV_PERSIST, on_netlink, service);
	for (int i = 0; i < HANDLER_COUNT; i++)
		if (!handlers[i] || event_add(handlers[i], NULL))
			return error_no_memory();
	return 0;
}

static int start_switch(struct service *service, int index)
{
	const char *root = service->options.pin_root;
	struct pinned_switch pinned;
	int status;

	if (!root)
		return replace_switch(service, service->fabric, index, NULL, NULL);
	pins_adopt(root, &service->fabric->switches[index], service->options.run_dir);
	status = pins_read(root, service->name, &pinned)
			 ?: replace_switch(service, service->fabric, index, &pinned.tables,
					   &pinned.attachment);
	pins_release(&pinned);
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
	err = add_handlers(service) ?: start_switch(service, index);
	err = err ?: server_listen(service->server, service->events, answer, service);
	if (err)
		return err;
	sd_notify(false, "READY=1");
	return 0;
}

static int serve(struct service *service)
{
	if (event_base_dispatch(service->events) < 0)
		return error_system(error_from_errno(), "the event loop failed");
	sd_notify(false, "STOPPING=1");
	return 0;
}

int service_run(const struct service_options *options)
{
	struct service service = { .options = *options };
	int err;

	privilege_shed();
	err = start(&service) ?: serve(&service);
	if (err)
		sd_notifyf(false, "STATUS=%s", xg_error());
	drops_unwatch(service.drops);
	switch_close(service.sw);
	if (service.server)
		server_close(service.server);
	for (int i = 0; i < HANDLER_COUNT; i++)
		if (service.handlers[i])
			event_free(service.handlers[i]);
	if (service.events)
		event_base_free(service.events);
	if (service.netlink)
		mnl_socket_close(service.netlink);
	fabric_free(service.fabric);
	return err;
}

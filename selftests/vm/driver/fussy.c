// SPDX-License-Identifier: GPL-2.0-only
/*
 * Interfaces that treat XDP as NICs do which QEMU doesn't emulate. They carry no frames. fussy0 to
 * fussy2 refuse a jumbo MTU and count the resets that igc would make; fussy3 is like mlx4.
 */
#include <linux/bpf.h>
#include <linux/etherdevice.h>
#include <linux/module.h>

#define PORTS 4

static struct net_device *devices[PORTS];
static unsigned int resets;
module_param(resets, uint, 0644);

static netdev_tx_t transmit(struct sk_buff *skb, struct net_device *device)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static int transmit_redirected(struct net_device *device, int count, struct xdp_frame **frames,
			       u32 flags)
{
	return 0;
}

static int set_program(struct net_device *device, struct netdev_bpf *request)
{
	if (request->command != XDP_SETUP_PROG)
		return -EINVAL;
	if (request->prog && device->mtu > ETH_DATA_LEN) {
		NL_SET_ERR_MSG_MOD(request->extack, "no jumbo frames with XDP");
		return -EOPNOTSUPP;
	}
	if (request->prog)
		bpf_prog_put(request->prog);
	resets++;
	return 0;
}

static const struct net_device_ops redirecting = { .ndo_start_xmit = transmit,
						   .ndo_bpf = set_program,
						   .ndo_xdp_xmit = transmit_redirected };
static const struct net_device_ops mute = { .ndo_start_xmit = transmit, .ndo_bpf = set_program };

/* It has no exit function, so it stays until the guest ends. */
static int __init fussy_init(void)
{
	for (int i = 0; i < PORTS; i++) {
		devices[i] = alloc_netdev(0, "fussy%d", NET_NAME_ENUM, ether_setup);
		if (!devices[i])
			return -ENOMEM;
		devices[i]->netdev_ops = i < PORTS - 1 ? &redirecting : &mute;
		devices[i]->max_mtu = ETH_MAX_MTU;
		eth_hw_addr_random(devices[i]);
		if (WARN_ON(register_netdev(devices[i])))
			break;
	}
	return 0;
}

module_init(fussy_init);
MODULE_DESCRIPTION("Interfaces with the XDP faults of real NICs, for tests");
MODULE_LICENSE("GPL");

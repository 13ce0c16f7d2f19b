#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=dash
# The guest's first process: puts a scratch layer over the host's files and runs /command there.
set -e

/bin/busybox --install -s /bin
export PATH=/bin
while read -r module; do
	insmod "/modules/$module"
done </modules/order

mkdir -p /dev /host /scratch /guest
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t devtmpfs devtmpfs /dev
if [ -b /dev/vda ]; then
	mount -t ext4 /dev/vda /scratch
else
	mount -t tmpfs tmpfs /scratch
fi
mkdir -p /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work overlay /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs devtmpfs /guest/dev
mount -t tmpfs tmpfs /guest/run
ln -s /proc/self/fd /guest/dev/fd
ln -s fd/0 /guest/dev/stdin
ln -s fd/1 /guest/dev/stdout
ln -s fd/2 /guest/dev/stderr
mkdir -p /guest/usr/lib/modules
mount --bind "/host$(readlink /host-modules)" /guest/usr/lib/modules
cp /command /guest/run/command
ip link set lo up
stty -F /guest/dev/ttyS1 raw

# Closing a serial port waits until its output has left.
cat >/guest/run/main <<'END'
bash /run/command </dev/null >/dev/ttyS1 2>&1
echo $? >/dev/ttyS2
stty -F /dev/ttyS1 raw
exec /bin/busybox poweroff -f
END
[ -b /dev/vda ] || exec switch_root /guest /bin/bash /run/main

# systemd starts none of the host's own services, and doesn't take the guest for a container.
cd /guest
if [ ! -e etc/guest ]; then
	rm -rf etc/systemd/system etc/fstab etc/modules-load.d .dockerenv usr/sbin/policy-rc.d \
		usr/lib/systemd/system/*.target.wants usr/lib/systemd/system-generators
	mkdir -p etc/systemd/system/multi-user.target.wants etc/modprobe.d
	printf '%s\n' '[Unit]' 'Wants=systemd-journald.service' '[Service]' \
		'ExecStart=/bin/bash /run/main' >etc/systemd/system/test.service
	ln -s ../test.service etc/systemd/system/multi-user.target.wants
	touch etc/guest
fi
exec switch_root /guest /lib/systemd/systemd --unit=multi-user.target --show-status=no

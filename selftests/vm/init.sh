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

mkdir /host /scratch /guest
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs tmpfs /scratch
mkdir /scratch/upper /scratch/work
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
exec switch_root /guest /bin/bash -c '
	bash /run/command </dev/null >/dev/ttyS1 2>&1
	echo $? >/dev/ttyS2
	stty -F /dev/ttyS1 raw
	exec /bin/busybox poweroff -f'

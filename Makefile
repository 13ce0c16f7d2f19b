# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

O ?= build
CLANG ?= clang-19
BPFTOOL ?= /usr/sbin/bpftool
OBJCOPY ?= objcopy
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Werror

# A command that starts with $(call short,TAG[,SUBJECT]) prints one short line in place of itself,
# and one that starts with $(Q) prints nothing. V=1 prints both in full.
ifneq ($(V),1)
Q := @
SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
short = @$(if $(SILENT),,printf '  %-8s%s\n' '$(1)' '$(or $(2),$@)';)
endif

# Builds goals in parallel, and prints only what goes wrong.
SUBMAKE = $(MAKE) $(if $(Q),-s) --no-print-directory \
	$(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(shell nproc))

ifdef SANITIZE
SANITIZERS := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

XG_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Iuserspace -isystem $(O)/skel
XG_CFLAGS = -std=gnu11 -pthread -fno-strict-aliasing -fPIC -fvisibility=hidden $(WARNINGS) $(SANITIZERS) $(CFLAGS)
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -fno-strict-aliasing $(WARNINGS) -Iinclude \
	-D__TARGET_ARCH_$(shell uname -m | sed 's/x86_64/x86/; s/aarch64/arm64/') \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu
SONAME := libxgather.so.0
LIB_LDLIBS := -linih -ljson-c -lzip -lm
LDLIBS := -lbpf -lmnl -lsystemd -levent_extra -levent_core $(LIB_LDLIBS)
LINK = $(call short,LD)$(CC) $(XG_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) \
	-Wl,--as-needed $(LDLIBS)
ARCHIVE = $(call short,AR)mkdir -p $(@D) && $(RM) $@ && $(AR) qcs $@ $^

# The objects of some directories of userspace/.
objects = $(patsubst %.c,$(O)/%.o,$(filter-out %.bpf.c,$(wildcard $(1:%=userspace/%/*.c))))

LIB_OBJECTS := $(call objects,lib/* exchanger common common/collective common/fabric) \
	$(patsubst %,$(O)/userspace/common/json/%.o,fields text) \
	$(patsubst %,$(O)/userspace/common/files/%.o,array formats io npy npz output pair safetensors \
		table_file)
BPF_SOURCES := $(wildcard bpf/*.bpf.c userspace/*/*.bpf.c userspace/*/*/*.bpf.c)
SKELETONS := $(patsubst %.bpf.c,$(O)/skel/%.skel.h,$(notdir $(BPF_SOURCES)))

vpath %.bpf.c $(dir $(BPF_SOURCES))
MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean deps help

# In `make deps test`, each goal must finish before the next one starts.
ifneq ($(and $(word 2,$(MAKECMDGOALS)),$(filter clean deps test test-vm fuzz,$(MAKECMDGOALS))),)
.NOTPARALLEL:
endif

all: $(O)/xgather $(O)/xgatherd $(O)/libxgather.a $(O)/libxgather.so

# Each program takes from this archive only what it uses.
$(O)/common.a: $(call objects,common common/*)
	$(ARCHIVE)

$(O)/xgather: $(call objects,tools tools/*) $(LIB_OBJECTS) $(O)/common.a
	$(LINK)

$(O)/xgatherd: $(call objects,daemon) $(O)/common.a
	$(LINK)

# As one object, the library can keep its inner names from clashing with a program's.
$(O)/libxgather.o: $(LIB_OBJECTS)
	$(call short,LD)$(LD) -r --force-group-allocation -o $@ $^
	$(Q)$(OBJCOPY) --localize-hidden --wildcard --keep-global-symbol='xg_*' $@

$(O)/libxgather.a: $(O)/libxgather.o
	$(ARCHIVE)

$(O)/libxgather.so: LDLIBS := $(LIB_LDLIBS)
$(O)/libxgather.so: $(LIB_OBJECTS) userspace/lib/libxgather.map
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,$(filter %.map,$^)
	$(Q)ln -sf $(@F) $(O)/$(SONAME)

# The loops over lanes are written for the vectoriser. Fused multiplies would differ between CPUs.
$(O)/userspace/lib/%.o: XG_CFLAGS += -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math
# clang warns of each hint to unroll that a sanitizer defeats.
$(O)/userspace/exchanger/%.o: XG_CFLAGS += -O3 $(if $(findstring clang,$(CC)),-Wno-pass-failed)
# The network works in registers. With a sanitizer it would take minutes to compile.
$(O)/userspace/exchanger/network.o: SANITIZERS :=

$(O)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(call short,CC)$(CC) $(XG_CPPFLAGS) $(CPPFLAGS) $(XG_CFLAGS) -MD -MP -c -o $@ $<

$(O)/skel/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(call short,BPF)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

$(O)/skel/%.skel.h: $(O)/skel/%.bpf.o
	$(call short,SKEL)$(BPFTOOL) gen skeleton $< name $*_bpf > $@

clean:
	$(call short,CLEAN,$(O))$(RM) -r $(O)

PACKAGE_LIST := selftests/tools/debian-packages.txt
APT := DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 $(if $(Q),>/dev/null)
deps:
	@[ "$$(id -u)" = 0 ] || { echo "make deps installs packages: run it as root, or with sudo" >&2; exit 1; }
	$(call short,APT,update)$(APT) update
	$(call short,APT,install $(PACKAGE_LIST) (this can take minutes))$(APT) install -y \
		--no-install-recommends $$(sed 's/#.*//' $(PACKAGE_LIST))

define HELP
Building:
  all             the command, the daemon and the library, in $(O)/ (the default)
  deps            install the Debian packages that all targets need (root)
  kmod            the optional kernel module; takes KDIR=DIR
  clean           remove $(O)/
Installing:
  install         into PREFIX (default /usr/local); takes DESTDIR=DIR
  install-dkms    the module's sources, for DKMS
  deb             the Debian packages, in $(O)/deb/
Trying and testing:
  demo            64 hosts and a switch in network namespaces (root)
  test            all tests, or those that match TESTS='a b' (root for most)
  test-vm         only the tests in guest kernels
  test-torch      the PyTorch tests on a current PyTorch, with TorchRec (needs micromamba)
  test-kernels    every case of the switch, the module and pktgen on both guest kernels
  test-virtio     every case of a guest as the switch; also test-igb; they take CASES='a b'
  test-newest-kernel  build the module for the kernel of Debian unstable
  fuzz            each fuzzer, for FUZZ_SECONDS (default 60)
  lint            all linters; lint-format, lint-kmod, lint-python and lint-shell run one each
Measuring (root; BENCH='--help' lists a benchmark's options):
  bench           lookups or training steps, against Open MPI; takes TRACES=DIR
  bench-torch     the same from PyTorch, against TorchRec
  torch-env       a current PyTorch with TorchRec, in .deps/torch/ (needs micromamba)
  bench-fabric    loss, incast, large fabrics and memory; takes TRACES=DIR
  bench-calls     making, loading, changing and saving a table
  bench-exchange  the sort and the collectives
  bench-switch    the switch's cost per frame and per row
  performance     measure lookups and training for docs/performance.md; PARTS='a b' picks others

V=1 prints every command in full. O=DIR builds in another directory.
endef

help:
	@:$(info $(HELP))

include kmod/kmod.mk userspace/package/package.mk $(wildcard selftests/*.mk selftests/*/*.mk)
-include $(wildcard $(O)/skel/*.d $(O)/*/*.d $(O)/*/*/*.d $(O)/userspace/*/*/*.d)

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

O ?= build
CLANG ?= clang-19
BPFTOOL ?= /usr/sbin/bpftool
OBJCOPY ?= objcopy
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Werror

ifdef SANITIZE
SANITIZERS := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

XG_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Iuserspace -isystem $(O)/skel
XG_CFLAGS = -std=gnu11 -pthread -fno-strict-aliasing -fPIC -fvisibility=hidden $(WARNINGS) $(SANITIZERS) $(CFLAGS)
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -fno-strict-aliasing $(WARNINGS) -Iinclude \
	-D__TARGET_ARCH_$(shell uname -m | sed 's/x86_64/x86/; s/aarch64/arm64/') \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu
SONAME := libxgather.so.0
LIB_LDLIBS := -linih -lm
LDLIBS := -lbpf -ljson-c -lmnl -lsystemd -levent_extra -levent_core $(LIB_LDLIBS)
LINK = $(CC) $(XG_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) -Wl,--as-needed $(LDLIBS)

# The objects of some directories of userspace/.
objects = $(patsubst %.c,$(O)/%.o,$(filter-out %.bpf.c,$(wildcard $(1:%=userspace/%/*.c))))

LIB_OBJECTS := $(call objects,lib/* exchanger common common/fabric) \
	$(patsubst %,$(O)/userspace/common/files/%.o,io npy output pair shard)
DAEMON_OBJECTS := $(call objects,daemon common common/control common/fabric)
CLI_OBJECTS := $(call objects,tools/* common/*) \
	$(filter-out %/main.o %/server.o %/service.o,$(call objects,daemon))
BPF_SOURCES := $(wildcard bpf/*.bpf.c userspace/*/*.bpf.c userspace/*/*/*.bpf.c)
SKELETONS := $(patsubst %.bpf.c,$(O)/skel/%.skel.h,$(notdir $(BPF_SOURCES)))

vpath %.bpf.c $(dir $(BPF_SOURCES))
MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean deps

# In `make deps test`, each goal must finish before the next one starts.
ifneq ($(and $(word 2,$(MAKECMDGOALS)),$(filter clean deps test test-vm fuzz,$(MAKECMDGOALS))),)
.NOTPARALLEL:
endif

all: $(O)/xgather $(O)/xgatherd $(O)/libxgather.a $(O)/libxgather.so

$(O)/xgather: $(CLI_OBJECTS) $(LIB_OBJECTS)
	$(LINK)

$(O)/xgatherd: $(DAEMON_OBJECTS)
	$(LINK)

# As one object, the library can keep its inner names from clashing with a program's.
$(O)/libxgather.o: $(LIB_OBJECTS)
	$(LD) -r --force-group-allocation -o $@ $^
	$(OBJCOPY) --localize-hidden --wildcard --keep-global-symbol='xg_*' $@

$(O)/libxgather.a: $(O)/libxgather.o
	$(RM) $@
	$(AR) rcs $@ $^

$(O)/libxgather.so: LDLIBS := $(LIB_LDLIBS)
$(O)/libxgather.so: $(LIB_OBJECTS) userspace/lib/libxgather.map
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,$(filter %.map,$^)
	ln -sf $(@F) $(O)/$(SONAME)

# The loops over lanes are written for the vectoriser.
$(O)/userspace/lib/%.o: XG_CFLAGS += -O3 -fno-math-errno -fno-trapping-math
# clang warns of each hint to unroll that a sanitizer defeats.
$(O)/userspace/exchanger/%.o: XG_CFLAGS += -O3 $(if $(findstring clang,$(CC)),-Wno-pass-failed)

$(O)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(XG_CPPFLAGS) $(CPPFLAGS) $(XG_CFLAGS) -MD -MP -c -o $@ $<

$(O)/skel/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

$(O)/skel/%.skel.h: $(O)/skel/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

clean:
	$(RM) -r $(O)

APT := DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300
deps:
	$(APT) update
	$(APT) install -y --no-install-recommends $$(sed 's/#.*//' selftests/tools/debian-packages.txt)

include kmod/kmod.mk userspace/package/package.mk $(wildcard selftests/*.mk selftests/*/*.mk)
-include $(wildcard $(O)/skel/*.d $(O)/*/*.d $(O)/*/*/*.d $(O)/userspace/*/*/*.d)

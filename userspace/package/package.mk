# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# docs/install.md describes these targets.

PREFIX ?= /usr/local
BINDIR = $(PREFIX)/bin
SBINDIR = $(PREFIX)/sbin
LIBDIR ?= $(PREFIX)/lib
DATADIR = $(PREFIX)/share
PACKAGE := userspace/package
# The first line of the changelog is the only place where the release is written.
VERSION := $(shell sed -n '1s/.*(\(.*\)).*/\1/p' $(PACKAGE)/debian/changelog)

.PHONY: install deb

MAIN_OBJECTS := $(O)/userspace/tools/main.o $(O)/userspace/daemon/main.o
$(MAIN_OBJECTS): $(PACKAGE)/debian/changelog
$(MAIN_OBJECTS) $(MAIN_OBJECTS:$(O)/%.o=$(O)/tidy/%.c.ok): XG_CPPFLAGS += -DXG_RELEASE='"$(VERSION)"'

$(O)/man/xgather.1: $(O)/xgather $(O)/xgatherd $(wildcard $(PACKAGE)/man*)
	$(call short,MAN,$(@D))$(PACKAGE)/manuals.sh $(O) $(VERSION) $(@D)

# $(call install_filled,TEMPLATE,TARGET). The units name the programs by Debian's paths.
install_filled = sed -e 's|=/usr/bin/|=$(BINDIR)/|; s|=/usr/sbin/|=$(SBINDIR)/|' \
	-e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' $(1) | \
	install -D -m 644 /dev/stdin "$(DESTDIR)$(2)"

install: all $(O)/man/xgather.1
	$(call short,INSTALL,$(DESTDIR)$(PREFIX))install -D -t "$(DESTDIR)$(BINDIR)" $(O)/xgather
	$(Q)install -D -t "$(DESTDIR)$(SBINDIR)" $(O)/xgatherd
	$(Q)install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" $(wildcard include/xgather*.h)
	$(Q)install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(O)/libxgather.a
	$(Q)install -m 644 $(O)/libxgather.so "$(DESTDIR)$(LIBDIR)/libxgather.so.$(VERSION)"
	$(Q)ln -sf libxgather.so.$(VERSION) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	$(Q)ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libxgather.so"
	$(Q)$(call install_filled,$(PACKAGE)/xgather.pc.in,$(LIBDIR)/pkgconfig/xgather.pc)
	$(Q)$(call install_filled,userspace/daemon/xgatherd.service,$(PREFIX)/lib/systemd/system/xgatherd.service)
	$(Q)$(call install_filled,userspace/tools/monitor/xgather-metrics.service,$(PREFIX)/lib/systemd/system/xgather-metrics.service)
	$(Q)install -D -m 644 userspace/daemon/xgather.sysusers "$(DESTDIR)$(PREFIX)/lib/sysusers.d/xgather.conf"
	$(Q)for section in 1 3 8; do \
		install -D -m 644 -t "$(DESTDIR)$(DATADIR)/man/man$$section" $(O)/man/*.$$section || exit; \
	done
	$(Q)install -D -m 644 $(PACKAGE)/completion.sh "$(DESTDIR)$(DATADIR)/bash-completion/completions/xgather"
	$(Q)ln -sf xgather "$(DESTDIR)$(DATADIR)/bash-completion/completions/xgatherd"
	$(Q)install -D -m 644 -t "$(DESTDIR)$(DATADIR)/xgather" userspace/tools/wireshark/xgather.lua
	$(Q)install -D -t "$(DESTDIR)$(DATADIR)/xgather" userspace/tools/bench/plot-pktgen.py
	$(Q)install -D -m 644 -t "$(DESTDIR)$(DATADIR)/doc/xgather" README.md
	$(Q)install -D -m 644 -t "$(DESTDIR)$(DATADIR)/doc/xgather/docs" $(shell find docs -type f)
	$(Q)if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then /sbin/ldconfig; fi

# The packages take the programs that `make` has built.
deb: all $(O)/man/xgather.1
	$(call short,DEB,$(O)/deb)$(RM) -r $(O)/deb
	$(Q)mkdir -p $(O)/deb/source
	$(Q)cp -r $(PACKAGE)/debian $(O)/deb/source
	$(Q)cat LICENSE LICENSES/BSD-2-Clause.txt >$(O)/deb/source/debian/copyright
	$(Q)cd $(O)/deb/source && env -u MAKEFLAGS -u MFLAGS XG_SOURCE="$(CURDIR)" XG_BUILD="$(O)" \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean

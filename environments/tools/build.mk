TARGETS += $(PREFIX)/tools/capture $(PREFIX)/etc/ciphers

# Compiled now, since the toolbox is read-only when it runs.
$(PREFIX)/tools/capture: $(wildcard tools/capture/*.py) | $(PREFIX)/tools
	mkdir -p $@
	cp $^ $@
	python3 -m compileall -q --invalidation-mode unchecked-hash $@

$(PREFIX)/etc/ciphers: | $(PREFIX)/etc
	tshark -G values | grep -P '^V\ttls\.handshake\.ciphersuite\t' >$@

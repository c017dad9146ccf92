TARGETS += $(PREFIX)/bin/pqlab-probe

$(PREFIX)/bin/pqlab-probe: $(wildcard probe/*.c) probe/probe.h | $(PREFIX)/bin
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -lssl -lcrypto

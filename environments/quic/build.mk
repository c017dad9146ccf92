TARGETS += $(PREFIX)/bin/pqlab-quic
PROBE_PARTS = $(filter-out $(addprefix probe/,main.c client.c server.c memory.c),$(wildcard probe/*.c)) probe/probe.h

$(PREFIX)/bin/pqlab-quic: $(wildcard quic/*.[ch]) $(PROBE_PARTS) | $(PREFIX)/bin
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -lssl -lcrypto

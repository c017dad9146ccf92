TARGETS += $(PREFIX)/bin/pqlab-fetch
FETCH_PARTS = $(filter-out $(addprefix probe/,main.c client.c server.c memory.c),$(wildcard probe/*.[ch])) \
              $(addprefix quic/,alarm.c attempts.c dial.c flow.c quic.h)

$(PREFIX)/bin/pqlab-fetch: $(wildcard fetch/*.[ch]) $(FETCH_PARTS) | $(PREFIX)/bin
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -lssl -lcrypto -lnghttp2 -lnghttp3

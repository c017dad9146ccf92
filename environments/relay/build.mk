TARGETS += $(PREFIX)/bin/pqlab-relay $(PREFIX)/bin/pqlab-meter

$(PREFIX)/bin/pqlab-relay $(PREFIX)/bin/pqlab-meter: $(PREFIX)/bin/pqlab-%: relay/%.c relay/punctual.h | $(PREFIX)/bin
	$(CC) $(CFLAGS) -o $@ $<
